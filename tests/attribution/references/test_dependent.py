"""`Conditional` and `Causal` against known conditionals, counts, and values derived by hand."""

import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm, poisson
from sklearn.linear_model import LinearRegression

import awkward
import brute
import known_distributions as known
import whyproof as wp
from whyproof import examples
from whyproof.attribution.references.dependent import fit, games, mixture
from whyproof.examples import exam
from whyproof.examples.ledger import Ledger

CONDITIONAL = wp.Conditional()


def total(frame):
    return frame.fillna(0).sum(axis=1)


def gaussian(covariance, count=5000, names="abc"):
    points = np.random.default_rng(0).multivariate_normal([0] * len(names), covariance, count)
    return pd.DataFrame(points, columns=list(names))


def values(explainer, row, reference=CONDITIONAL, **options):
    return explainer.attribute([row], reference=reference, **options).values[0]


@cache
def mixed():
    """Numbers, a spike, gaps and labels that all go together, and a model that ignores `hint`."""
    rng, X = np.random.default_rng(1), gaussian(known.banded(3, 0.8), 1500, ["hint", "x", "y"])
    X["kind"] = pd.Categorical(np.where(X.x + rng.normal(0, 0.5, len(X)) > 0, "upper", "lower"))
    X["amount"] = np.exp(X.y).where(X.y > 0, 0)
    X.loc[rng.random(len(X)) < 0.15, "y"] = np.nan
    signal = X.x + X.amount.clip(upper=2) + (X.kind == "upper")
    model = xgb.XGBClassifier(n_estimators=8, max_depth=3, enable_categorical=True, n_jobs=1)
    return model.fit(X.assign(hint=0.0), signal > 1.2), X


@cache
def mixed_explainer():
    return wp.Explainer(*mixed(), n_jobs=1)


@pytest.mark.parametrize("is_graded", [False, True])
def test_the_exam_gets_what_it_tells_and_nothing_after_the_x_ray(is_graded):
    X, diagnosis = exam.patients()
    if is_graded:
        X["x_ray"] = X["x_ray"] + np.random.default_rng(1).normal(0, 0.3, len(X))
    model = xgb.XGBClassifier(n_estimators=20, max_depth=2).fit(X.assign(exam=0), diagnosis)
    explainer, risk = wp.Explainer(model, X), model.predict_proba(X)[:, 1]
    for result in 0, 1:
        first, last = (
            values(explainer, [result, 1], output="probability", ordering=wp.Tiers(*order))[0]
            for order in (("exam", "x_ray"), ("x_ray", "exam"))
        )
        assert first == pytest.approx(risk[X.exam == result].mean() - risk.mean(), abs=0.02)
        assert last == 0


def test_the_reproduction_shows_the_exam():
    exam.trained_model(ledger := Ledger(None))
    lines = re.findall(r"^(\w+).* (\S+) +(-?\d\S*)$", ledger.text(), re.M)
    table = {name: [float(first), float(last)] for name, first, last in lines}
    assert table["counted"][0] > 0.35
    assert_allclose(table["Conditional"], table["counted"], atol=0.02)
    assert table["Background"] == table["Causal"] == [0, 0]


@pytest.mark.parametrize("name", known.CASES)
def test_the_error_is_under_a_quarter_of_the_backgrounds(name):
    case, rng = known.CASES[name], np.random.default_rng(0)
    X, points = case.frame(case.draw(5000, rng)), case.draw(8, rng)
    truth, explainer = known.true_values(case, case.model, points), wp.Explainer(case.model, X)
    ours, background = (
        abs(explainer.attribute(case.frame(points), reference=each).values - truth).mean()
        for each in (CONDITIONAL, wp.Background(X[:300]))
    )
    assert ours < background / 4


#: For the sum of the features at the row (1, 1, 1), a coalition's value is the sum of their means
#: after the intervention. In the chain b = 0.8 a + noise and c = 0.8 b + noise. In the fork both b
#: and c are 0.8 a + noise. In the pair, a and b share a cause, and c = 0.5 a + 0.25 b + noise.
CHAIN = {"": 0, "a": 2.44, "b": 1.8, "c": 1, "ab": 2.8, "ac": 2.8, "bc": 2, "abc": 3}
FORK = {"": 0, "a": 2.6, "b": 1, "c": 1, "ab": 2.8, "ac": 2.8, "bc": 2, "abc": 3}
PAIR = {"": 0, "a": 1.5, "b": 1.25, "c": 1, "ab": 2.75, "ac": 2, "bc": 2, "abc": 3}
#: Where a and b act on each other instead, setting one moves the other by 0.8.
MUTUAL = PAIR | {"a": 2.5, "b": 2.45, "ac": 2.8, "bc": 2.8}
OF_PAIR = [[1, 0.8, 0.7], [0.8, 1, 0.65], [0.7, 0.65, 1]]


@pytest.mark.parametrize(
    ("covariance", "reference", "table"),
    [
        (known.banded(3, 0.8), wp.Causal("a", "b", "c"), CHAIN),
        ([[1, 0.8, 0.8], [0.8, 1, 0.64], [0.8, 0.64, 1]], wp.Causal("a", ...), FORK),
        (OF_PAIR, wp.Causal(["a", "b"], ["c"], confounded=[0]), PAIR),
        (OF_PAIR, wp.Causal(..., ["c"]), MUTUAL),
    ],
)
def test_causal_values_are_those_derived_by_hand(covariance, reference, table):
    X = gaussian(covariance, 20_000)
    explainer = wp.Explainer(LinearRegression().fit(X, total(X)), X)
    game = explainer.game([1, 1, 1], reference)
    assert_allclose([game(list(each)) for each in table], list(table.values()), atol=0.05)
    orders = brute.uniform_orders(3)
    truth = brute.shapley(lambda s: table["".join("abc"[at] for at in sorted(s))], orders)
    assert_allclose(values(explainer, [1, 1, 1], reference), truth, atol=0.04)


@pytest.mark.parametrize("confounded", [(), (1,)])
def test_causal_on_labels_follows_the_truncated_factorisation(confounded):
    """Under the fitted chances: the rows say little about where an intervention can lead."""
    case, tiers = known.Network(), [[0], [1, 2], [3, 4]]
    X, row = case.frame(case.draw(2000, np.random.default_rng(0))), case.points[100]
    explainer = wp.Explainer(case.model, X)
    reference = wp.Causal("a", ["b", "c"], ..., confounded=confounded)
    game, fitted = (
        explainer.game(case.frame(row[None]), reference),
        explainer._attributor._fits[None],
    )
    states = fitted.encode(explainer.model.layout.rows(case.frame(case.points))).states
    joint = np.exp(fitted.mixture.log_chances[states].sum(1) + fitted.mixture.log_weights).sum(1)

    def marginal(features):
        keys = case.points[:, features] @ 3 ** np.arange(len(features))
        return np.bincount(keys, joint)[keys]

    for fixed in [0], [1], [2], [3], [1, 4], [0, 2]:
        chances, earlier = (case.points == row)[:, fixed].all(axis=1) * 1.0, []
        for at, tier in enumerate(tiers):
            given = earlier + [f for f in tier if f in fixed and at not in confounded]
            chances *= marginal(given + [f for f in tier if f not in fixed]) / marginal(given)
            earlier += tier
        truth = chances @ case.model(case.frame(case.points))
        assert game([case.names[f] for f in fixed]) == pytest.approx(truth, abs=0.05)


def test_the_frequent_values_of_a_count_keep_their_order():
    covariance = np.eye(8)
    covariance[0, 1] = covariance[1, 0] = 0.8
    X = gaussian(covariance, 1000, "abcdefgh")
    X[["a", "b"]] = poisson.ppf(norm.cdf(X[["a", "b"]]), 4)
    rows = X[X.a.between(1, 7)].drop_duplicates("a")
    found = wp.Explainer(lambda frame: frame["b"], X).attribute(
        rows, reference=CONDITIONAL, ordering=wp.Tiers("a", ...)
    )
    counted = X.b.groupby(X.a).mean()[rows.a] - X.b.mean()
    assert_allclose(found.values[:, 0], counted, atol=0.35)


def test_a_special_code_beside_a_count_tells_apart_from_the_low_counts():
    X = gaussian(known.banded(2, 0.8), 1000, "ab")
    X["a"], is_code = poisson.ppf(norm.cdf(X.a), 8), X.index % 7 == 0
    X.loc[is_code, "a"], X.loc[is_code, "b"] = -8, X.b + 2
    game = wp.Explainer(lambda frame: frame["b"], X).game
    assert game([-8, 0], CONDITIONAL)("a") == pytest.approx(X.b[is_code].mean(), abs=0.15)
    assert game([3, 0], CONDITIONAL)("a") == pytest.approx(X.b[X.a == 3].mean(), abs=0.3)


def test_gaps_do_not_weaken_a_correlation_and_a_gap_tells_what_it_can():
    X, rng = gaussian(known.banded(3, 0.8)), np.random.default_rng(1)
    X["a"], X["b"] = X.a.mask(rng.random(len(X)) < 0.5), X.b.mask(X.c > 1)
    game = wp.Explainer(lambda frame: frame["c"], X).game
    assert game([-1.5, 0, 0], CONDITIONAL)("a") == pytest.approx(-0.96, abs=0.1)
    with_gaps = game([np.nan, np.nan, 0], CONDITIONAL)
    assert with_gaps("a") == pytest.approx(0, abs=0.06)
    assert with_gaps("b") == pytest.approx(X.c[X.c > 1].mean(), abs=0.1)


@pytest.mark.parametrize(
    "ordering",
    [
        None,
        wp.Tiers("hint", ...),
        wp.Precedence([("y", "x"), ("kind", "x")]),
        wp.Rates({"amount": 5}),
        wp.Orders([("hint", "x", "y", "kind", "amount"), ("y", "kind", "hint", "amount", "x")]),
    ],
)
@pytest.mark.parametrize(
    "reference", [CONDITIONAL, wp.Causal("hint", ["x", "y"], ..., confounded=1)]
)
def test_walks_agree_with_the_game_under_every_ordering(ordering, reference):
    explainer, X = mixed_explainer(), mixed()[1]
    row = X[X.y.isna()][:1] if ordering else X[:1]
    found = explainer.attribute(row, reference=reference, ordering=ordering)
    expected = list(explainer.game(row, reference).attribute(ordering).values())
    assert (abs(found.values[0] - expected) < 4 * found.standard_errors[0]).all()
    assert found.standard_errors.max() < 0.05 * abs(found.values).sum()


def test_standard_errors_cover_the_spread_between_seeds_without_dwarfing_it():
    attribute, rows = mixed_explainer().attribute, mixed()[1][:6]
    runs = [attribute(rows, reference=CONDITIONAL, samples=256, seed=seed) for seed in range(30)]
    found, errors = np.array([(run.values, run.standard_errors) for run in runs]).swapaxes(0, 1)
    assert (abs(found - found.mean(axis=0)) < 2 * errors).mean() > 0.94
    assert 0.4 < found.std(axis=0).mean() / errors.mean() < 1.1


def test_groups_become_known_together_and_may_be_tiers():
    explainer, row, groups = mixed_explainer(), mixed()[1][:1], {"late": ["y", "amount"]}
    game = explainer.game(row, wp.Causal(..., ["y", "amount"]))
    orders = brute.uniform_orders(4)
    members = [["hint"], ["x"], ["y", "amount"], ["kind"]]
    expected = brute.shapley(brute.grouped(game, members), orders)
    found = explainer.attribute(row, reference=wp.Causal(..., "late"), groups=groups)
    assert (abs(found.values[0] - expected) < 4 * found.standard_errors[0]).all()


@pytest.mark.parametrize("output", ["score", "probability", "label"])
def test_a_black_box_gets_the_values_of_the_model_that_is_read(output):
    model, X = mixed()
    functions = {
        "score": lambda frame: model.predict(frame, output_margin=True),
        "probability": lambda frame: model.predict_proba(frame)[:, 1],
        "label": model.predict,
    }
    rows, box = X[:2].assign(x=[0.123, 9.0]), wp.Explainer(lambda f: functions[output](f), X)
    read = mixed_explainer().attribute(rows, reference=CONDITIONAL, output=output)
    assert_allclose(read.values, box.attribute(rows, reference=CONDITIONAL).values, atol=1e-6)
    assert_allclose(read.base_values + read.values.sum(1), functions[output](rows), atol=1e-6)


def test_a_linear_model_gets_the_values_of_its_function():
    X = gaussian(known.banded(3, 0.8), 300)
    model, row = LinearRegression().fit(X, X.a - 2 * X.c), [0.5, X.b[0], 7]
    read, box = wp.Explainer(model, X), wp.Explainer(lambda frame: model.predict(frame), X)
    assert_allclose(values(read, row), values(box, row), atol=1e-9)


def test_a_discrete_classifier_and_its_game():
    model = examples.kappa1()
    X = pd.concat([wp.points(model)] * 20)
    explainer = wp.Explainer(model, X)
    assert_allclose(values(explainer, [1, 0, 0]), values(explainer, [1, 0, 0], None), atol=0.03)
    game = explainer.game([1, 0, 0], CONDITIONAL)
    assert game.signs()["x1"] == explainer.game([1, 0, 0]).signs()["x1"]
    assert "are estimates" in repr(game)


def test_values_depend_on_no_other_row_thread_or_part(monkeypatch):
    model, X = mixed()
    together = mixed_explainer().attribute(X[:8], reference=CONDITIONAL)
    monkeypatch.setattr(games, "MOST_WORK", 2**14)
    alone = wp.Explainer(model, X, n_jobs=3).attribute(X[5:6], reference=wp.Conditional(X))
    assert_allclose(alone.values[0], together.values[5], atol=1e-12)
    assert_allclose(alone.standard_errors[0], together.standard_errors[5], atol=1e-12)
    assert_array_equal(together.base_values, alone.base_values[0])
    assert mixed_explainer().attribute(X[:0], reference=CONDITIONAL).values.shape == (0, 5)


def test_one_fit_serves_every_output_group_tier_and_offset(monkeypatch):
    fits, fit_mixture = [], fit.fit_mixture
    monkeypatch.setattr(fit, "fit_mixture", lambda *given: fits.append(1) or fit_mixture(*given))
    case = awkward.case("offset-xgboost")
    explainer, rows = wp.Explainer(case.estimator, case.X, offset=case.offset), case.rows[:3]
    for reference in CONDITIONAL, wp.Causal("grade", ...):
        explainer.attribute(rows, reference=reference, groups={"money": ["cents", "loans"]})
        found = explainer.attribute(rows, reference=reference, output="probability")
        risk = 1 / (1 + np.exp(-case.source.score(rows)))
        assert_allclose(found.base_values + found.values.sum(1), risk, atol=1e-6)
        assert "mixture" in found.fit
    assert len(fits) == 1
    for own in case.X[:100], case.X[:100], case.X[100:200]:
        explainer.attribute(rows, reference=wp.Conditional(own))
    assert len(fits) == 3


def test_no_stream_is_one_that_may_have_made_the_data():
    theirs = {np.random.default_rng(seed).random() for seed in range(100)}
    ours = {fit.random_stream(purpose).random() for purpose in ("fit", "walks", "game")}
    assert len(ours - theirs) == 3


@pytest.mark.kernels
def test_the_likelihood_of_rows_with_any_gaps_is_that_of_their_marginals():
    rng, weights = np.random.default_rng(0), np.array([0.3, 0.7])
    means, chances = rng.normal(size=(4, 2)), np.array([[0.9, 0.2], [0.1, 0.8]])
    covariances = np.stack([known.banded(4, 0.7), 2 * known.banded(4, -0.4)], axis=2)
    has = (np.arange(2, 32)[:, None] // 2 >> np.arange(4) & 1).astype(bool)
    scores, states = (
        np.where(has, rng.normal(size=has.shape), np.nan),
        rng.integers(2, size=(30, 1)),
    )
    found, _ = mixture._expectations(
        mixture.Mixture(np.log(weights), means, covariances, np.log(chances)),
        mixture.Observations(scores, states.astype(np.int32)),
    )
    for ours, row, own, [state] in zip(found, scores, has, states, strict=True):
        parts = zip(means[own].T, covariances[own][:, own].T, strict=True)
        densities = [multivariate_normal.pdf(row[own], *part) for part in parts]
        expected = weights * chances[state] @ densities * (2 * np.pi) ** (own.sum() / 2)
        assert np.exp(ours) == pytest.approx(expected)


@pytest.mark.kernels
def test_constant_duplicated_and_empty_columns_and_rows_unlike_any():
    X = gaussian([[1]], 30, "a").assign(constant=1.0, empty=np.nan, few=[0, 1, 2] * 10)
    X = X.assign(copy=X.a, name=[f"n{at}" for at in range(30)])
    rows = pd.concat([X[:1], X[:1].assign(a=1e300, copy=-np.inf, few=7.5, empty=1, name="new")])
    explainer = wp.Explainer(lambda frame: np.tanh(frame["a"]), X)
    ordering = wp.Tiers("copy", ...)
    found = explainer.attribute(rows, reference=CONDITIONAL, ordering=ordering, samples=1)
    assert_allclose(found.base_values + found.values.sum(1), np.tanh(rows.a))
    assert np.isfinite(found.standard_errors).all()
    assert found.values[0, 4] == pytest.approx(found.values[0].sum(), abs=0.03)
    assert not found.values[:, 1:3].any()
    assert found.standard_errors[0, 1] == 0
    causal = wp.Causal("name", ["a", "copy"], ..., confounded=1)
    found = explainer.attribute(rows[1:], reference=causal, ordering=ordering, samples=1)
    assert found.values[0, 0] == pytest.approx(1 - found.base_values[0], abs=0.1)


def test_more_columns_than_rows_and_a_single_column():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 40))).add_prefix("x")
    found = values(wp.Explainer(lambda frame: frame["x0"], wide), [2.0] + [0.5] * 39, samples=1)
    assert found[0] > 1.5
    one = wide[["x0"]]
    assert values(wp.Explainer(total, one), [2.0]) == pytest.approx(2 - one.x0.mean(), abs=0.05)


def test_a_result_describes_the_fit_and_its_pickle_holds_no_rows():
    X = mixed()[1]
    found = mixed_explainer().attribute(X[:1], reference=wp.Causal("hint", ..., rows=X[1:400]))
    stored = pickle.dumps(found)
    assert repr(pickle.loads(stored)) == repr(found)
    for words in (
        "Causal(['hint'], ..., 399 rows)",
        "fitted to 399 rows",
        "not the error of that fit",
    ):
        assert words in repr(found)
    assert len(stored) < 3000
    assert not any(value.tobytes() in stored for value in X.x.to_numpy()[1:])
    with pytest.raises(wp.WhyproofError, match="comes from a pickled result"):
        mixed_explainer().attribute(X[:1], reference=pickle.loads(stored).reference)
    with pytest.raises(wp.WhyproofError, match="cannot be pickled"):
        pickle.dumps(mixed_explainer().game(X[:1], CONDITIONAL))


def test_the_audit_and_the_codes_say_that_ignored_features_get_credit(tmp_path):
    explainer, rows = mixed_explainer(), mixed()[1][:10]
    found = explainer.attribute(rows, reference=CONDITIONAL, ordering=wp.Tiers("hint", ...))
    audit, codes = explainer.audit(rows, found), explainer.reason_codes(rows, found)
    assert audit.rate("irrelevant_cited") > 0.5
    assert "hint" not in set(codes.filter(like="code").fillna("").to_numpy().flat)
    audit.to_html(tmp_path / "report.html")
    for text in audit.summary(), (tmp_path / "report.html").read_text(), *codes.attrs["notes"][:1]:
        assert "credits features that the model ignores" in " ".join(text.split())
    assert codes.attrs["notes"]
    assert "credits" not in explainer.audit(rows).summary()


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        (lambda X: wp.Conditional(X[:29]), {}, "29 row.*too few"),
        (lambda X: wp.Conditional(X, weights=np.ones(len(X))), {}, "without weights"),
        (lambda X: CONDITIONAL, {"exact": True}, "never exact"),
        (lambda X: CONDITIONAL, {"samples": 10**9}, "too many to sample"),
        (lambda X: wp.Causal(), {}, "Causal takes lists"),
        (lambda X: wp.Causal(X), {}, "as rows="),
        (lambda X: wp.Causal("x"), {}, "Causal leaves out 'hint'"),
        (lambda X: wp.Causal("z", ...), {}, "Causal.*'z'"),
        (lambda X: wp.Causal("x", ["x"], ...), {}, "Causal names 'x' more than once"),
        (lambda X: wp.Causal("x", ..., confounded=[2]), {}, "from 0 to 1"),
        (lambda X: wp.Causal("x", ..., confounded=[True, False]), {}, "positions of tiers"),
    ],
)
def test_refusals_name_their_cause(reference, options, message):
    X = mixed()[1]
    with pytest.raises(wp.WhyproofError, match=message):
        mixed_explainer().attribute(X[:1], reference=reference(X), **options)


@pytest.mark.parametrize(("width", "message"), [(201, "at most 200"), (1001, "at most 1,000")])
def test_too_many_columns_are_refused(width, message):
    X = np.random.default_rng(0).normal(size=(40, width))
    with pytest.raises(wp.WhyproofError, match=message):
        values(wp.Explainer(total, X), X[0])


def test_rows_with_the_same_gaps_give_the_same_totals_together_as_one_by_one(monkeypatch):
    rng = np.random.default_rng(0)
    scores, states = rng.normal(size=(900, 3)) + np.arange(900)[:, None] % 2, np.arange(900) % 4
    scores[:300, 1] = scores[300:320, 0] = scores[-280:] = np.nan
    seen = mixture.Observations(scores, states.astype(np.int32)[:, None]).take(np.arange(900))
    start = mixture._start(seen, np.full(4, 0.25), 3, rng)
    monkeypatch.setattr(mixture, "LEAST_RUN", 0)
    likelihoods, totals = mixture._expectations(start, seen)
    monkeypatch.setattr(mixture, "BLOCK", 1000)
    expected, expected_totals = mixture._expectations(start, seen)
    for ours, theirs in zip((likelihoods, *totals), (expected, *expected_totals), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
