"""`offset=` in every call, against each library's own way of adding it."""

import json
import pickle
from fractions import Fraction
from functools import cache

import catboost as cb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import brute
import target_statistics
import whyproof as wp
import zoo
from production import Production
from whyproof.batch import Batch
from whyproof.cli.main import run

LIBRARIES = ["xgboost", "lightgbm", "catboost"]
VALUES = {name: [0.0, 1.0, 2.0] for name in "abcd"}
EVERY_MODEL = pytest.mark.parametrize(
    ("library", "classes"), [(library, classes) for library in LIBRARIES for classes in (0, 2, 3)]
)


def estimator(library, classes, **options):
    if library == "catboost":
        kind = cb.CatBoostClassifier if classes else cb.CatBoostRegressor
        return kind(6, learning_rate=0.5, depth=3, **target_statistics.QUIET, **options)
    return zoo.estimator(library, bool(classes), 6, 3).set_params(learning_rate=0.5, **options)


@cache
def table(classes):
    """The offset comes first, so that nothing can rest on its being last."""
    rng = np.random.default_rng(classes)
    X = pd.DataFrame(rng.integers(0, 3, (200, 4)).astype(float), columns=list(VALUES))
    offset = ["m0", "m1", "m2"] if classes == 3 else "exposure"
    margins = pd.DataFrame(
        rng.normal(size=(200, max(classes // 3 * 3, 1))), columns=np.ravel(offset)
    )
    signal = X.a + X.b * (X.c - 1) - X.d / 2 + margins.iloc[:, -1] + rng.normal(size=200) / 3
    y = signal.to_numpy().argsort().argsort() * classes // 200 if classes else signal
    return margins.join(X), y, offset


@cache
def case(library, classes):
    X, y, offset = table(classes)
    source = Production(estimator(library, classes), offset).fit(X, y)
    options = {"domain": VALUES, "tolerance": None if classes else 0.8, "time_limit": None}
    return source, X, wp.Explainer(source.estimator, X, offset=offset, **options)


def with_offset_of(row, frame, offset):
    return frame.assign(**{name: row[name] for name in np.ravel(offset)})


@EVERY_MODEL
def test_scores_and_predictions_are_the_librarys_bit_for_bit(library, classes):
    source, X, explainer = case(library, classes)
    rows = pd.concat([X, X.assign(**{n: X[n] * 1e6 for n in np.ravel(source.offset)})])
    assert explainer.feature_names == tuple(VALUES)
    assert_array_equal(explainer.model.score(rows), source.score(rows))
    assert_array_equal(explainer.model.predict(rows), source.predict(rows))
    assert (explainer.model.predict(X) != source.estimator.predict(X[[*VALUES]]).ravel()).any()


@EVERY_MODEL
def test_proofs_hold_the_rows_offset_fixed(library, classes):
    source, X, explainer = case(library, classes)
    for at in range(8):
        row = X.iloc[at]

        def predict(frame, row=row):
            return source.predict(with_offset_of(row, frame, source.offset))

        space = brute.Space(predict, VALUES)
        point = int((space.points == row[[*VALUES]]).all(axis=1).argmax())
        truth = space.at(point, explainer.tolerance)
        reasons, contrasts = (set(map(space.named, s)) for s in (truth.reasons, truth.contrasts))
        assert {each.features for each in explainer.reasons(row)} == reasons
        assert explainer.why(row.to_dict()).prediction == space.predictions[point]
        assert explainer.relevance(X.iloc[[at]]).relevant == space.named(truth.relevant)
        assert explainer.relevance(row).irrelevant == space.named(truth.irrelevant)
        assert set(explainer.subset_table(row).query("reason").features) == reasons
        assert_array_equal(explainer.adversarial_table(row).prediction, space.predictions)
        found = list(explainer.contrasts(row))
        assert {each.features for each in found} == contrasts
        options = explainer.recourse(row, order=(), linked=())
        assert bool(options) == bool(contrasts)
        for each in (*found, *options):
            assert source.predict(each.example) == each.prediction
        for name in np.ravel(source.offset):
            condition = explainer.why(row).rule[name]
            assert row[name] in condition
            assert np.nextafter(row[name], 9) not in condition


@pytest.mark.parametrize("library", LIBRARIES)
def test_rows_whose_offset_puts_them_right_at_the_boundary(library):
    source, X, explainer = case(library, 2)
    precision = np.float64 if library == "lightgbm" else np.float32
    for at in range(4):
        centre = precision(-source.score(X.iloc[[at]].assign(exposure=0.0))[0])
        steps = np.arange(-8, 9) * np.spacing(max(abs(centre), precision(1)))
        rows = X.iloc[[at] * len(steps)].assign(exposure=centre + steps)
        expected = source.predict(rows)
        assert set(expected) == {0, 1}
        assert_array_equal(explainer.model.predict(rows), expected)
        assert_array_equal([explainer.why(row).prediction for _, row in rows.iterrows()], expected)


@pytest.mark.parametrize("output", ["score", "probability", "label"])
@pytest.mark.parametrize(("library", "classes"), [("xgboost", 3), ("lightgbm", 2), ("catboost", 2)])
def test_the_offset_is_in_every_coalition(library, classes, output):
    source, X, explainer = case(library, classes)
    function = {"score": source.score, "probability": source.probability}.get(
        output, source.predict
    )
    rows, background = X.iloc[[0, 1, 0]].assign(a=[0.0, 1.0, 2.0]), X[[*VALUES]][5:9]
    options = {"reference": wp.Background(background), "output": output}
    result = explainer.attribute(rows, **options)
    for at, (_, row) in enumerate(rows.iterrows()):

        def at_offset(frame, row=row):
            return function(with_offset_of(row, frame, source.offset))

        game = cache(brute.background_game(at_offset, row[[*VALUES]], background))
        assert_allclose(result.values[at], brute.shapley(game, brute.uniform_orders(4)), atol=2e-6)
        assert_allclose(result.base_values[at], game(frozenset()), atol=2e-6)
    if classes == 2:
        assert_allclose(explainer.game(row, **options)(["b"]), game(frozenset([1])), atol=2e-6)
        exact = explainer.attribute(rows, exact=True, **options)
        assert all(isinstance(each, Fraction) for each in exact.base_values)
        assert_allclose(exact.base_values.astype(float), result.base_values, atol=1e-12)


def test_tree_path_is_xgboosts_own_with_the_offset_in_the_base():
    source, X, explainer = case("xgboost", 2)
    matrix = xgb.DMatrix(X[[*VALUES]], base_margin=X.exposure)
    theirs, ours = (
        source.estimator.get_booster().predict(matrix, pred_contribs=True),
        explainer.attribute(X),
    )
    assert_allclose(ours.values, theirs[:, :-1], atol=1e-5)
    assert_allclose(ours.base_values, theirs[:, -1], atol=1e-5)
    assert ours.to_shap().data.shape == ours.values.shape
    assert len(explainer.attribute(X[:0], output="probability")) == 0


@pytest.mark.parametrize(("library", "classes"), [("xgboost", 3), ("lightgbm", 0), ("catboost", 2)])
def test_strength_gives_the_comparison_rows_the_rows_offset(library, classes):
    source, X, explainer = case(library, classes)
    codes = explainer.reason_codes(X[:4], top=2)
    for (_, row), line in zip(X[:4].iterrows(), codes.to_dict("records"), strict=True):
        cited = [line[key] for key in ("code_1", "code_2") if pd.notna(line[key])]
        mixed = with_offset_of(row, X, source.offset).assign(**row[cited])
        gaps = abs(source.predict(mixed) - line["prediction"])
        share = np.mean(gaps <= (explainer.tolerance or 0))
        assert line["strength"] == float(explainer.strength(row, cited)) == share


def test_a_rule_covers_only_its_own_offset_and_a_rule_of_thumb_any():
    source, X, explainer = case("xgboost", 2)
    reason, row = explainer.why(X.iloc[0]), X.iloc[0]
    assert reason.rule.matches(X).tolist() == [True] + [False] * (len(X) - 1)
    alike = X.assign(exposure=row.exposure)
    assert set(source.predict(alike[reason.rule.matches(alike)])) == {reason.prediction}
    with pytest.raises(wp.WhyproofError, match="lacks the offset 'exposure'"):
        reason.rule.matches(X[[*VALUES]])
    assert explainer.why_not(row).to_dict()["example"]["exposure"] == row.exposure
    thumb = explainer.rule_of_thumb(row, precision=0.7)
    covered = source.predict(X[thumb.rule.matches(X)])
    assert "exposure" not in thumb.features
    assert 0 < thumb.agreeing <= (covered == reason.prediction).sum()
    assert thumb.rows - thumb.agreeing <= (covered != reason.prediction).sum()


def test_an_audit_tells_rows_apart_by_their_offset_and_is_stored_with_it(tmp_path):
    source, X, explainer = case("xgboost", 2)
    rows = X.iloc[[0] * 3].assign(exposure=[-30.0, X.exposure[0], 30.0]).reset_index(drop=True)
    audit = explainer.audit(rows, thorough=True)
    assert_array_equal(audit.findings.prediction, source.predict(rows))
    relevant = [explainer.relevance(row).relevant for _, row in rows.iterrows()]
    assert audit.findings.relevant.tolist() == relevant
    assert relevant[0] == () != relevant[1]
    opened = wp.Audit.from_plain(json.loads(json.dumps(audit.to_plain())), explainer)
    for each in (opened, pickle.loads(pickle.dumps(audit))):
        each.to_html(tmp_path / "report.html")
        assert "IF exposure = -30" in (tmp_path / "report.html").read_text(encoding="utf-8")
    other = explainer.audit(rows.assign(exposure=0.0))
    assert other.setting.rows_hash != audit.setting.rows_hash


def test_scores_of_other_tools_may_leave_the_offset_out():
    source, X, explainer = case("lightgbm", 2)
    rows, own = X[:20], explainer.attribute(X[:20])
    theirs = shap.TreeExplainer(source.estimator)(rows[[*VALUES]])
    assert "margin without the offset" in explainer.audit(rows, theirs).setting.match
    assert "margin for these rows" in explainer.audit(rows, own).setting.match
    with pytest.raises(wp.WhyproofError, match="other rows"):
        explainer.audit(rows.assign(exposure=1.0), own)


def test_a_threshold_an_exponent_a_pipeline_and_target_statistics():
    source, X, _ = case("xgboost", 2)
    strict = wp.Explainer(source.estimator, offset="exposure", threshold=0.8)
    assert_array_equal(strict.model.predict(X), source.probability(X) > 0.8)
    counts = Production(estimator("xgboost", 0, objective="count:poisson"), "exposure")
    steps = Production(make_pipeline(StandardScaler(), estimator("xgboost", 2)), "exposure")
    labelled = target_statistics.table()[0].assign(exposure=np.linspace(-2, 2, 600))
    joined = Production(target_statistics.estimator(), "exposure")
    for source, rows, y in [
        (counts, X, np.exp(X.exposure + X.a).round()),
        (steps, X, table(2)[1]),
        (joined, labelled, target_statistics.target(2)),
    ]:
        source.fit(rows, y)
        tolerance = 0.5 if source is counts else None
        explainer = wp.Explainer(source.estimator, rows, offset="exposure", tolerance=tolerance)
        assert_array_equal(explainer.model.predict(rows), source.predict(rows))
        result, contrast = explainer.attribute(rows[:9]), explainer.why_not(rows.iloc[[0]])
        total = result.values.sum(axis=1) + result.base_values
        assert_allclose(total, source.score(rows[:9]), atol=1e-5)
        assert source.predict(contrast.example) == contrast.prediction


def test_a_model_without_names_and_other_kinds_of_rows(tmp_path, capsys):
    X, y, _ = table(2)
    source = estimator("xgboost", 2).fit(X[[*VALUES]].to_numpy(), y, base_margin=X.exposure)
    expected = Production(source, "exposure").predict(X)
    for data in (None, X, pl.from_pandas(X)):
        explainer = wp.Explainer(source, data, offset="exposure")
        for rows in (X, pl.from_pandas(X), X.to_dict("records")):
            assert_array_equal(explainer.model.predict(rows), expected)
        assert explainer.why(X.iloc[3]).prediction == expected[3]
    assert explainer.why(next(X[3:].itertuples(index=False))).prediction == expected[3]
    model, rows, out = (str(tmp_path / name) for name in ("model.json", "rows.csv", "out.csv"))
    source.save_model(model)
    X[:9].to_csv(rows, index=False)
    assert_array_equal(Batch(explainer, rows).why().frame.prediction, expected[:9])
    for train in ([], ["--train", rows]):
        with pytest.raises(SystemExit, match=r"^0$"):
            run(["why", model, rows, "--offset", "exposure", "--out", out, *train])
        assert_array_equal(pd.read_csv(out).prediction, expected[:9])
    assert "base_margin" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        ("absent", "data lacks the offset 'absent'"),
        ("a", "also a column that the model takes"),
        (["exposure", "b"], "give one column"),
        (["exposure", "exposure"], "twice"),
        (np.zeros(3), "not its values"),
    ],
)
def test_bad_offsets(offset, message):
    source, X, _ = case("xgboost", 2)
    with pytest.raises(wp.WhyproofError, match=message):
        wp.Explainer(source.estimator, X, offset=offset)


def test_bad_rows():
    _, X, explainer = case("lightgbm", 2)
    for rows in (X[[*VALUES]], X[[*VALUES]].to_numpy()):
        with pytest.raises(wp.WhyproofError, match="lacks the offset 'exposure'"):
            explainer.attribute(rows)
    for value in (np.nan, -np.inf, 1e39, "high"):
        with pytest.raises(wp.WhyproofError, match=r"'exposure', row 1"):
            explainer.audit(X[:2].assign(exposure=[0.0, value]))
    with pytest.raises(wp.WhyproofError, match="exposure"):
        explainer.why_not(X.iloc[0], keep=["exposure"])


@pytest.mark.filterwarnings("ignore:.*booster=dart")
def test_dart_is_exact_or_refused():
    X, y, offset = table(2)
    source = Production(estimator("xgboost", 2, booster="dart", rate_drop=0.5), offset).fit(X, y)
    if b'"name":"dart"' in source.estimator.get_booster().save_raw("json"):
        with pytest.raises(wp.WhyproofError, match="without dart"):
            wp.Explainer(source.estimator, offset=offset)
    else:
        model = wp.Explainer(source.estimator, offset=offset).model
        assert_array_equal(model.score(X), source.score(X))


def test_models_that_take_no_offset():
    X, y, _ = table(2)
    features = X[[*VALUES]]
    with pytest.raises(wp.WhyproofError, match="not for this RandomForestClassifier"):
        wp.Explainer(RandomForestClassifier(2).fit(features, y), offset="exposure")
    calibrated = CalibratedClassifierCV(estimator("xgboost", 2), cv=2).fit(features, y)
    with pytest.raises(wp.WhyproofError, match="not for this CalibratedClassifierCV"):
        wp.Explainer(calibrated, offset="exposure")
    with pytest.raises(wp.WhyproofError, match="read exactly"):
        wp.Explainer(lambda frame: frame.a, X, offset="exposure")
    with pytest.raises(wp.WhyproofError, match="shifts its sum"):
        wp.Explainer(estimator("catboost", 0).fit(features, y + 1.0), offset="exposure")
    with pytest.raises(wp.WhyproofError, match="a column for each class"):
        wp.Explainer(case("xgboost", 3)[0].estimator, offset="m0")
    with pytest.raises(wp.WhyproofError, match="has its offset already"):
        wp.Explainer(case("xgboost", 2)[2].model, offset="exposure")
