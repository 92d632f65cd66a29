"""Proved answers of linear models, against a brute force on the source's own predictor."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import brute
import linear_zoo
import printed
import whyproof as wp
from whyproof.batch import Batch

#: The first has a special code, and the second a missing value, in the tables that have those.
ROWS = (1, 2)


def explainer_of(name, **options):
    source, X, tolerance = linear_zoo.case(name)
    return wp.Explainer(source, X, tolerance=tolerance, **{"domain": "data"} | options)


def truth_of(name, row, values=None, target=None):
    """A linear term's extremes are at the ends, which are among the values that are tried."""
    source, X, tolerance = linear_zoo.case(name)
    space = brute.Space(source.predict, values or tried_values(name, row), X)
    return space, space.at(0, tolerance, target)


def tried_values(name, row):
    X = linear_zoo.case(name)[1]
    values = linear_zoo.tried_values(X, row, inner=6 if "score" in name or "binned" in name else 2)
    if "binned and" in name:  # both sides of each edge
        values["age"] += [age for age in (34, 35, 51, 52) if age not in values["age"]]
    if name == "curves" and 0 not in values["debt"]:  # where its square turns
        values["debt"].append(0.0)
    if (X.age == linear_zoo.NO_FILE).any():  # the range of the data holds these too
        values["age"].append(linear_zoo.NO_FILE + 1)
    return values


def as_names(space, sets):
    return {space.named(each) for each in sets}


@pytest.mark.parametrize("name", linear_zoo.SPECS)
def test_answers_match_a_brute_force(name):
    explainer, (source, X, _) = explainer_of(name), linear_zoo.case(name)
    reader = printed.Reader(source, X, {})
    for row in (X.iloc[[at]] for at in ROWS):
        space, truth = truth_of(name, row)
        reasons, contrasts = list(explainer.reasons(row)), list(explainer.contrasts(row))
        assert {each.features for each in reasons} == as_names(space, truth.reasons)
        assert {each.features for each in contrasts} == as_names(space, truth.contrasts)
        relevance = explainer.relevance(row)
        assert relevance.relevant == space.named(truth.relevant)
        assert relevance.necessary == space.named(truth.necessary)
        smallest = explainer.why(row, smallest=True)
        assert len(smallest.features) == min(map(len, truth.reasons))
        assert smallest.prediction == explainer.model.predict(row)[0]
        assert_rule_holds(name, smallest.rule, row)
        for contrast in contrasts[:2]:
            reader.check_change(str(contrast), row)
            assert contrast.prediction == pytest.approx(source.predict(contrast.example)[0])
            for column, (_, new) in contrast.changes.items():
                assert pd.isna(new) or X[column].dropna().min() <= new <= X[column].dropna().max()


def assert_rule_holds(name, rule, row):
    """At every combination of tried values and exact bounds that meets it."""
    values = tried_values(name, row)
    for column, condition in rule.items():
        bounds = [getattr(condition, end, np.inf) for end in ("low", "high")]
        values[column] += [bound for bound in bounds if np.isfinite(bound) and "32" not in name]
        assert values[column][0] in condition
        values[column] = [value for value in values[column] if value in condition]
    assert not truth_of(name, row, values)[1].changes


@pytest.mark.parametrize("name", ["bare", "bare three", "bare regressor", "imputed", "scaled"])
def test_no_bound_can_grow_and_no_example_can_come_nearer(name):
    explainer, (source, X, tolerance) = explainer_of(name), linear_zoo.case(name)
    steps, grown = {"age": 1, "income": X.income.std() / 100, "debt": 0.01}, 0
    for row in (X.iloc[[at]] for at in ROWS):
        rule, values = explainer.why(row).rule, tried_values(name, row)
        for column, condition in rule.items():
            bounds = [getattr(condition, end, np.inf) for end in ("low", "high")]
            values[column] += [bound for bound in bounds if np.isfinite(bound)]
            values[column] = [value for value in values[column] if value in condition]
        for column in rule.keys() & steps.keys():
            for beyond in rule[column].low - steps[column], rule[column].high + steps[column]:
                if X[column].min() <= beyond <= X[column].max():
                    wider = values | {column: [*values[column], beyond]}
                    assert truth_of(name, row, wider)[1].changes
                    grown += 1
        contrast, own = explainer.why_not(row, keep=["purpose", "owner"]), source.predict(row)[0]
        for column, (old, new) in contrast.changes.items() if contrast else ():
            if abs(new - old) > 5 * steps[column]:
                nearer = new + np.sign(old - new) * max(steps[column], abs(new - old) / 50)
                other = source.predict(contrast.example.assign(**{column: nearer}))[0]
                assert other == own if tolerance is None else abs(other - own) <= tolerance
    assert grown


@pytest.mark.parametrize("name", ["bare", "bare three", "bare float32", "poisson", "imputed"])
def test_without_bounds_every_weighted_number_is_in_the_reason(name):
    explainer, (source, X, _) = explainer_of(name, domain=None), linear_zoo.case(name)
    assert {*linear_zoo.NUMBERS} <= {*explainer.domain.unbounded}
    for row in (X.iloc[[at]] for at in ROWS):
        reason = explainer.why(row)
        assert {*explainer.domain.unbounded} <= {*reason.features}
        assert "The domain has no bounds for 'income', " in str(reason)
        far = X.iloc[[0, 0]].assign(income=[-1e9, 1e9], age=[-(10**9), 10**9], debt=[-1e9, 1e9])
        reader = printed.Reader(source, pd.concat([X, far.astype(X.dtypes)]), {})
        reader.check_rule(str(reason.rule), row)
        for contrast in explainer.contrasts(row):
            reader.check_change(str(contrast), row)
            assert all(
                not abs(new) > 1e6 for _, new in contrast.changes.values() if new != str(new)
            )
    assert "no bounds" in explainer.audit(X[:2]).summary()
    assert "no bounds" not in str(explainer_of(name).why(row))
    assert explainer_of("clipped", domain=None).domain.unbounded == ()


def test_a_missing_value_becomes_a_number_near_the_domain():
    source, X, _ = linear_zoo.case("imputed three")
    explainer = wp.Explainer(source, X, domain={"income": (45_000, np.inf)})
    changes = [explainer.why_not(row, keep=X.columns[1:]) for _, row in X[2:60:7].iterrows()]
    incomes = [each.changes["income"][1] for each in changes if each is not None]
    assert incomes
    assert all(45_000 <= income < 100_000 for income in incomes)


@pytest.mark.parametrize("name", ["lasso", "scaled three"])
def test_counterexamples_tables_and_importance(name):
    explainer, (source, X, tolerance) = explainer_of(name), linear_zoo.case(name)
    row = X.iloc[[1]]
    (space, truth), own = truth_of(name, row), source.predict(row)[0]
    for line in explainer.subset_table(row).itertuples():
        assert line.sufficient == truth.is_sufficient([*map(space.names.index, line.features)])
        example = explainer.counterexample(row, line.features)
        assert (example is None) == line.sufficient
        if example is not None:
            other, kept = source.predict(example)[0], list(line.features)
            assert other != own if tolerance is None else abs(other - own) > tolerance
            assert example[kept].values.tolist() == row[kept].values.tolist()
    shares = [np.mean([at in each for each in truth.reasons]) for at in range(len(X.columns))]
    assert list(explainer.importance(row, "frequency").values()) == pytest.approx(shares)
    assert len(explainer.audit(X[:0]).findings) == len(explainer.attribute(X[:0])) == 0


def test_groups_are_freed_as_one():
    explainer, X = explainer_of("scaled"), linear_zoo.case("scaled")[1]
    groups = {"money": ["income", "debt"], "person": ["age", "owner"], "purpose": ["purpose"]}
    unit_of = [0, 2, 1, 1, 0]
    for row in (X.iloc[[at]] for at in range(6)):
        changes = {
            frozenset(unit_of[f] for f in each) for each in truth_of("scaled", row)[1].changes
        }
        truth, names = brute.Truth(3, changes), list(groups)
        assert {*explainer.relevance(row, groups=groups).relevant} == {
            names[u] for u in truth.relevant
        }
        reason = explainer.why(row, groups=groups)
        assert frozenset(map(names.index, reason.features)) in truth.reasons
        assert_rule_holds("scaled", reason.rule, row)
        contrast = explainer.why_not(row, groups=groups)
        assert frozenset(map(names.index, contrast.features)) in truth.contrasts
        assert linear_zoo.case("scaled")[0].predict(contrast.example)[0] != reason.prediction


@pytest.mark.parametrize("name", ["scaled three", "binned three"])
def test_a_target_among_several_classes_over_listed_values(name):
    source, X, _ = linear_zoo.case(name)
    for row in (X.iloc[[at]] for at in ROWS):
        values = linear_zoo.tried_values(X, row) | {"age": [row.age.item(), *range(18, 70)]}
        domain = {"income": values["income"], "debt": values["debt"], "age": (18, 69)}
        explainer = explainer_of(name, domain=domain)
        for target in {*source.classes_} - {source.predict(row)[0]}:
            space, truth = truth_of(name, row, values, target)
            contrast = explainer.why_not(row, smallest=True, target=target)
            assert contrast.features in as_names(space, truth.contrasts)
            assert len(contrast.features) == min(map(len, truth.contrasts))
            assert source.predict(contrast.example)[0] == contrast.prediction == target
    table = explainer.adversarial_table(row, within=1)
    assert (table.prediction == source.predict(table.index.to_frame())).all()


def test_a_target_that_wins_only_between_the_ends():
    """Class 1 wins where 0.499 < x0 + x1 < 0.501, and class 3 nowhere."""
    weights, intercepts = [[-1.0, -1], [0, 0], [1, 1], [0, 0]], [0.499, 0, -0.501, -1e-3]
    source = hand_made(LogisticRegression, weights, intercepts, range(4))
    explainer = wp.Explainer(source, domain={"x0": (0, 0.3), "x1": (0, 3.1)})
    for keep, features in [((), ("x1",)), (["x0"], ("x1",)), (["x1"], None)]:
        contrast = explainer.why_not([0.0, 0.0], keep=keep, target=1, smallest=True)
        assert (contrast and contrast.features) == features
        assert contrast is None or source.predict(contrast.example.to_numpy())[0] == 1
    assert explainer.why_not([0.0, 0.0], target=3) is None
    narrow = wp.Explainer(source, domain={"x0": (0, 0.3), "x1": (0, 0.45)})
    assert narrow.why_not([0.0, 0.0], target=1).features == ("x0", "x1")


def test_a_target_over_ranges_matches_a_dense_brute_force():
    explainer, (source, X, _) = explainer_of("scaled three"), linear_zoo.case("scaled three")
    for row in (X.iloc[[at]] for at in range(6)):
        values = linear_zoo.tried_values(X, row, inner=14)
        for target in {*source.classes_} - {source.predict(row)[0]}:
            space, truth = truth_of("scaled three", row, values, target)
            contrast = explainer.why_not(row, smallest=True, target=target, keep=["income"])
            sizes = [len(each) for each in truth.contrasts if 0 not in each]
            assert (contrast and len(contrast.features)) == min(sizes, default=None)
            if contrast is not None:
                assert contrast.features in as_names(space, truth.contrasts)
                assert source.predict(contrast.example)[0] == contrast.prediction == target


def test_what_needs_a_narrower_domain_says_so():
    source, X, _ = linear_zoo.case("scaled three")
    other = next(each for each in source.classes_ if each != source.predict(X[:1])[0])
    with pytest.raises(wp.WhyproofError, match="needs bounds for each number"):
        wp.Explainer(source, X).why_not(X.iloc[0], target=other)
    explainer = explainer_of("scaled three")
    with pytest.raises(wp.WhyproofError, match="'income', 'debt' can take more; list their values"):
        explainer.adversarial_table(X.iloc[0])


def hand_made(kind, weights, intercept, classes=(0, 1)):
    source = kind()
    source.coef_, source.intercept_ = np.array(weights), np.array(intercept)
    source.n_features_in_ = source.coef_.shape[-1]
    if kind is LogisticRegression:
        source.classes_ = np.array(classes)
    return source


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_row_whose_class_depends_on_the_order_is_undecided(dtype, classes):
    """Rows lie ever nearer to the boundary, and are added up in many orders."""
    random = np.random.default_rng(classes)
    weights = random.normal(size=(1 if classes == 2 else 3, 12)).astype(dtype)
    intercepts = np.array([0.1, 0.1, -99][: len(weights)], dtype)
    source = hand_made(LogisticRegression, weights, intercepts, range(classes))
    X, across = random.normal(size=(60, 12)), weights[0] - (weights[1] if classes > 2 else 0)
    offsets = np.finfo(dtype).eps * 4.0 ** random.uniform(-2, 11, 60) * random.choice([-1, 1], 60)
    X[:, 0] -= (X @ across + (classes == 2) * intercepts[0] - offsets) / across[0]
    X = X.astype(dtype)
    seen = [source.predict(X), [source.predict(row[None])[0] for row in X]]
    for order in (random.permutation(12) for _ in range(30)):
        sums = sum(X[:, [at]] * weights[:, at] for at in order) + intercepts
        seen.append(sums.argmax(axis=1) if classes > 2 else sums[:, 0] > 0)
    explainer = wp.Explainer(source, X, domain="data")
    reasons = Batch(explainer, X).why().frame
    is_decided, varies = reasons.prediction.notna().to_numpy(), np.ptp(seen, axis=0) > 0
    assert varies.any()
    assert not (is_decided & varies).any()
    assert is_decided.sum() > 10
    np.testing.assert_array_equal(reasons.prediction[is_decided], seen[0][is_decided])
    assert (reasons.contrast_status[~is_decided] == "borderline").all()
    for call in explainer.why, explainer.why_not, explainer.relevance:
        with pytest.raises(wp.Undecided, match="within rounding error of the decision boundary"):
            call(X[varies][0])


def test_the_audit_counts_such_a_row_as_undecided(tmp_path):
    source = hand_made(LogisticRegression, [[0.1, 0.2, -0.3]], [0.0])
    X = np.array([[1.0, 1, 1], [3, 1, 0], [0, 1, 4]])
    explainer = wp.Explainer(source, X, domain="data")
    for audit in explainer.audit(X), explainer.audit(X, codes=[["x0"]] * 3):
        assert audit.findings.irrelevant_cited.isna().tolist() == [True, False, False]
        assert audit.findings.weak_cited.isna().tolist() == [True, False, False]
        assert audit.findings.undecided[0] == ("x0", "x1", "x2")
        assert "Decide 1 row by other means" in audit.summary()
        assert "Search longer" not in audit.summary()
        wp.Audit.from_plain(audit.to_plain(), explainer).to_html(tmp_path / "report.html")
        assert "within rounding error" in (tmp_path / "report.html").read_text()
    assert explainer.reason_codes(X).code_1.isna().tolist() == [True, False, False]


def points_card(points, intercept):
    X = brute.grid({"a": ["x", "y"], "b": ["x", "y"]})
    source = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, [0, 0, 1, 1])
    source[-1].coef_, source[-1].intercept_ = np.array([points]), np.array([intercept])
    return wp.Explainer(source), X


def test_whole_points_add_exactly_so_that_a_tie_is_decided():
    explainer, X = points_card([0.0, 10, 0, 20], -30.0)
    assert str(explainer.why(X.iloc[3])) == "ALWAYS 0"


def test_a_change_into_the_margin_is_neither_ruled_out_nor_shown():
    explainer, X = points_card([0.0, 0.1, 0, 0.2], -0.3)
    assert explainer.why(X.iloc[1]).features == ("a",)
    with pytest.raises(wp.Undecided, match="the change that was found"):
        explainer.why_not(X.iloc[1])
    assert Batch(explainer, X[1:2]).why().frame.contrast_status.tolist() == ["borderline"]


def test_a_tolerance_must_exceed_the_rounding_error():
    source = hand_made(LinearRegression, [0.1, 0.2], 0.0)
    with pytest.raises(wp.Undecided, match="raise the tolerance"):
        wp.Explainer(source, tolerance=0).why([1.0, 2.0])


def test_classes_that_share_a_weight_cannot_be_told_apart_far_away():
    source = hand_made(LogisticRegression, [[1.0, 1], [1, -1], [1, 0]], [0.0, 0, 0], range(3))
    assert source.predict([[1e30, -2]]) != source.predict([[0, -2]])
    assert wp.Explainer(source).why([0.0, -2.0]).features == ("x0", "x1")
    assert wp.Explainer(source, domain={"x0": (-1e6, 1e6)}).why([0.0, -2.0]).features == ("x1",)


def test_a_model_without_weights_needs_no_reason():
    explainer = wp.Explainer(hand_made(LogisticRegression, [[0.0, 0.0]], [1.0]), np.eye(2))
    assert str(explainer.why([1.0, 2.0])) == "ALWAYS 1"
    assert not explainer.audit(np.eye(2)).findings.irrelevant_cited.any()


@pytest.mark.parametrize("name", ["imputed", "scaled three", "lasso", "scorecard"])
def test_strength_and_codes_match_a_direct_count(name):
    explainer, (source, X, tolerance) = explainer_of(name), linear_zoo.case(name)

    def counted(row, features):
        mixed, own = X.assign(**{each: row[each].iloc[0] for each in features}), source.predict(row)
        theirs = source.predict(mixed)
        return np.mean(theirs == own if tolerance is None else abs(theirs - own) <= tolerance)

    codes, findings = explainer.reason_codes(X[:4], top=2), explainer.audit(X[:4], top=2).findings
    for at in range(4):
        row, cited = X.iloc[[at]], codes.iloc[at][["code_1", "code_2"]].dropna().tolist()
        assert explainer.strength(row, ["income", "age"]) == counted(row, ["income", "age"])
        assert codes.strength[at] == counted(row, cited)
        assert findings.best_strength[at] == counted(row, findings.stronger[at])
        space, truth = truth_of(name, row)
        assert {*cited} <= {*space.named(truth.relevant)}
        assert findings.irrelevant_cited[at] == bool(
            {*findings.cited[at]} - {*space.named(truth.relevant)}
        )
