"""Combinations whose linear members weigh numbers, against the source's own predictor."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.preprocessing import PowerTransformer

import sloped_zoo
import whyproof as wp
from sloped_zoo import DOMAIN, named, points, soft, training_rows


def others_than(table, place, tolerance):
    return ~(abs(table - table[place]) <= (tolerance or 0))


def sets_of(answers):
    return {frozenset(each.features) for each in answers}


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("name", sloped_zoo.NAMES)
def test_every_answer_is_that_of_a_brute_force(name, seed):
    source, tolerance = sloped_zoo.source(name, seed), sloped_zoo.tolerance(name)
    table, X = sloped_zoo.table(source), training_rows()[0]
    explainer = wp.Explainer(source, X, domain=DOMAIN, tolerance=tolerance, time_limit=None)
    np.testing.assert_allclose(explainer.model.predict(X), source.predict(X), rtol=1e-6)
    for at in np.random.default_rng(seed).choice(table.size, 2).tolist():
        row, place = points().iloc[[at]], np.unravel_index(at, table.shape)
        is_other = others_than(table, place, tolerance)
        reasons, contrasts = sloped_zoo.minimal_sets(is_other, place)
        assert sets_of(explainer.reasons(row)) == reasons
        assert set(explainer.relevance(row).relevant) == set().union(*reasons)
        found = list(explainer.contrasts(row))
        assert sets_of(found) == contrasts
        for contrast in found:
            assert is_other.ravel()[points().reset_index().merge(contrast.example)["index"].item()]
        rule = explainer.why(row).rule
        assert rule.matches(row).all()
        assert not is_other.ravel()[rule.matches(points())].any()


@pytest.mark.parametrize("name", ["default folds", "soft vote of all", "stack", "mean"])
@pytest.mark.parametrize("seed", [1])
@pytest.mark.parametrize("bounded", [True, False])
def test_proofs_hold_between_the_whole_numbers_and_far_beyond(name, bounded, seed):
    source, tolerance = sloped_zoo.source(name, seed), sloped_zoo.tolerance(name)
    X, random = training_rows()[0].astype({"a": float, "b": float}), np.random.default_rng(seed)
    domain = DOMAIN if bounded else {"a": (0, np.inf), "c": (0, 2)}
    explainer = wp.Explainer(source, X, domain=domain, tolerance=tolerance)
    others = pd.DataFrame({name: random.uniform(*ends, 20_000) for name, ends in DOMAIN.items()})
    others["c"] = random.integers(3, size=len(others))
    if not bounded:
        others[["a", "b"]] *= 10.0 ** random.integers(0, 12, (len(others), 2)).clip(3) / 1000
    for at in range(2, 4):
        row, own = X.iloc[[at]], source.predict(X.iloc[[at]])[0]
        reason = explainer.why(row)
        assert reason.minimal
        mixed = others.assign(**{name: row[name].item() for name in reason.features})
        covered = pd.concat([mixed, others[reason.rule.matches(others)]])
        assert (abs(source.predict(covered) - own) <= (tolerance or 0)).all()
        for contrast in explainer.contrasts(row):
            assert not abs(source.predict(contrast.example)[0] - own) <= (tolerance or 0)


def peaked(lead):
    """A vote whose mean probability is above a half only near x = 0.3, and only if `lead` > 0."""
    X = pd.DataFrame({"x": [0.0, 1.0], "z": [0.0, 1.0]})
    vote = soft(LogisticRegression(), LogisticRegression(), LogisticRegression()).fit(X, [0, 1])
    half = np.log(3) + lead  # two members at 3/4 and one at 0 are a tie
    settings = ([40, 0], half - 12), ([-40, 0], half + 12), ([0, 1], -60)
    for member, (weights, intercept) in zip(vote.estimators_, settings, strict=True):
        member.coef_, member.intercept_ = np.array([weights], float), np.array([intercept])
    return vote


@pytest.mark.parametrize("domain", [{"x": (0, 1), "z": (0, 1)}, {"z": (0, 1)}])
def test_a_narrow_peak_between_the_ends_is_found_or_ruled_out(domain):
    row = pd.DataFrame({"x": [0.9], "z": [0.5]})
    above, below = (wp.Explainer(peaked(lead), domain=domain) for lead in (1e-4, -1e-3))
    assert above.why(row).features == ("x",)
    assert peaked(1e-4).predict(above.why_not(row).example)[0] == 1
    assert above.why(row).rule["x"].low > 0.3
    assert below.why(row).features == ()
    assert below.why_not(row) is None


def test_recourse_does_not_deny_a_change_between_its_steps():
    data = pd.DataFrame({"x": [0.0, 0.9, 1.0], "z": [0.0, 0.5, 1.0]})
    assert list(wp.Explainer(peaked(-1e-3), data).recourse(data[1:2], order=())) == []
    shifted = peaked(1e-4)
    shifted.estimators_[0].intercept_ -= 0.1
    shifted.estimators_[1].intercept_ += 0.1
    explainer = wp.Explainer(shifted, data)
    with pytest.raises(wp.Undecided, match="between the steps"):
        explainer.recourse(data[1:2], order=())
    assert list(explainer.recourse(data[1:2], order=(), limits={"x": 0.5})) == []


@pytest.mark.parametrize("name", ["default folds", "soft vote of all"])
def test_recourse_is_the_nearest_change_that_the_source_has(name):
    source, X = sloped_zoo.source(name), training_rows()[0]
    predictions, explainer = sloped_zoo.table(source).ravel(), wp.Explainer(source, X)
    for at in range(2, 5):
        distances = (abs(points() - X.iloc[at]) / (X.max() - X.min())).sum(axis=1)
        nearest = sorted(distances[predictions != source.predict(X.iloc[[at]])[0]])[:1]
        found = explainer.recourse(X.iloc[[at]], distance="range", order=())
        assert [each.distance for each in found] == pytest.approx(nearest)


@pytest.mark.parametrize("name", ["folds of curves", "soft vote with trees", "bag", "mean"])
def test_attribution_and_strength_are_those_of_the_definitions(name):
    source, X = sloped_zoo.source(name), training_rows()[0]
    explainer = wp.Explainer(source, X, tolerance=sloped_zoo.tolerance(name))
    outputs = {"score": explainer.model.score}
    if name in sloped_zoo.CLASSIFIERS:
        outputs["probability"] = lambda frame: source.predict_proba(frame)[:, 1]
    for output, function in outputs.items():
        for reference in wp.Background(X[:6]), wp.Independent(X[:4]):
            ours = explainer.attribute(X[4:7], reference=reference, output=output)
            theirs = wp.Explainer(function, X).attribute(X[4:7], reference=reference)
            np.testing.assert_allclose(ours.values, theirs.values, atol=1e-6)
            np.testing.assert_allclose(ours.base_values, theirs.base_values, atol=1e-6)
    pairs = explainer.interactions(X[:2])
    np.testing.assert_allclose(
        pairs.values.sum(axis=2), explainer.attribute(X[:2]).values, atol=1e-9
    )
    changes = source.predict(X.assign(a=X.a[3])) - source.predict(X[3:4])
    agreeing = (abs(changes) <= (sloped_zoo.tolerance(name) or 0)).sum()
    assert explainer.strength(X.iloc[3], ["a"]).agreeing == agreeing


def hyperbolic():
    return TransformedTargetRegressor(Ridge(), func=np.arcsinh, inverse_func=np.sinh)


OVERFLOWING = {
    "power": (TransformedTargetRegressor(Ridge(), transformer=PowerTransformer("box-cox")), -1e5),
    "vote": (VotingRegressor(named(hyperbolic(), Ridge())), -1e5),
    "vote in any order": (VotingRegressor(named(*[PoissonRegressor()] * 8)), 1e5),
    "stack": (StackingRegressor(named(PoissonRegressor(alpha=0), Ridge()), cv=2), 1e5),
}


@pytest.mark.parametrize("name", OVERFLOWING)
def test_a_prediction_that_is_infinite_at_the_far_end_hides_no_change(name):
    (source, far), X = OVERFLOWING[name], pd.DataFrame({"x": np.linspace(0, 1, 50)})
    source.fit(X, 1 + 9 * X.x + np.sin(40 * X.x) / 10)
    row = pd.DataFrame({"x": [0.5]})
    explainer = wp.Explainer(source, X, domain={"x": tuple(sorted([far, 0.5]))}, tolerance=1)
    assert explainer.why(row).features == ("x",)
    assert 1 < abs(source.predict(explainer.why_not(row).example) - source.predict(row))[0] < 1.1


def test_a_row_on_the_boundary_is_undecided():
    vote = peaked(0.0)
    explainer = wp.Explainer(vote, domain={"x": (0, 1), "z": (0, 1)})
    with pytest.raises(wp.Undecided, match="within rounding error"):
        explainer.why(pd.DataFrame({"x": [0.3], "z": [0.5]}))


@pytest.mark.parametrize("form", [sparse.csr_matrix, np.float32])
def test_sparse_rows_and_float32_weights(form):
    X, signal = training_rows()
    X = form(X.to_numpy(float) / 10)
    source = CalibratedClassifierCV(LogisticRegression(), cv=3).fit(X, signal > 0.5)
    explainer = wp.Explainer(source, X, domain="data")
    assert (explainer.model.predict(X) == source.predict(X)).all()
    example = explainer.why_not(X[3:4]).example.to_numpy()
    assert source.predict(form(example))[0] != source.predict(X[3:4])[0]


def test_the_adversarial_table_lists_every_number():
    source = sloped_zoo.source("soft vote of all")
    explainer = wp.Explainer(source, training_rows()[0], domain=DOMAIN | {"b": [0, 30]})
    table = explainer.adversarial_table(points()[points().b == 0].iloc[40])
    assert len(table) == 90 * 2 * 3
    assert (table["prediction"] == source.predict(table.index.to_frame(index=False))).all()
