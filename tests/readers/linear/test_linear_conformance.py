"""Every linear estimator, bare, in Pipelines and from files, against scikit-learn itself."""

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from optbinning import BinningProcess, Scorecard
from scipy import sparse
from sklearn import discriminant_analysis, svm
from sklearn import linear_model as lm
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import linear_zoo
import whyproof as wp
from linear_zoo import NO_FILE, NUMBERS, steps, table, target
from pipeline_zoo import edge_rows
from whyproof.cli.main import run
from whyproof.readers.linear import LinearModels

pytestmark = pytest.mark.filterwarnings("ignore")

X, SIGNAL = table()
SCALED = pd.DataFrame(StandardScaler().fit_transform(X[NUMBERS]), columns=NUMBERS)
KINDS = {
    name: getattr(module, name)
    for name in LinearModels.classes
    for module in (lm, svm, discriminant_analysis)
    if hasattr(module, name)
}
QUICK = {"TheilSenRegressor": {"max_subpopulation": 20}, "LogisticRegressionCV": {"Cs": 2, "cv": 2}}


def assert_same(source, rows, data=None, rtol=1e-11):
    explainer = wp.Explainer(wp.load(source, data=data), data)
    model, close = explainer.model, {"rtol": rtol, "atol": rtol}
    if model.classes is None:
        np.testing.assert_allclose(model.predict(rows), np.ravel(source.predict(rows)), **close)
        return
    np.testing.assert_array_equal(model.predict(rows), source.predict(rows))
    np.testing.assert_allclose(model.score(rows), source.decision_function(rows), **close)
    if not hasattr(source, "predict_proba"):
        with pytest.raises(wp.WhyproofError, match="gives no probabilities"):
            explainer.attribute(rows, output="probability")
        return
    some, background = rows[:3], wp.Background(rows[5:6])
    values = explainer.attribute(some, output="probability", reference=background)
    expected = source.predict_proba(some)[:, 1 if len(model.classes) == 2 else slice(None)]
    np.testing.assert_allclose(values.values.sum(axis=1) + values.base_values, expected, **close)


@pytest.mark.parametrize("name", KINDS)
def test_every_class(name):
    source = KINDS[name](**QUICK.get(name, {}))
    for task in ["two names", "three"] if is_classifier(source) else ["positive"]:
        assert_same(source.fit(SCALED, target(SIGNAL, task)), SCALED * 3)


@pytest.mark.parametrize("task", ["two", "three"])
@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
def test_the_probabilities_of_each_loss(loss, task):
    source = lm.SGDClassifier(loss, random_state=0).fit(SCALED, target(SIGNAL, task))
    assert_same(source, SCALED)
    assert_same(source.sparsify(), SCALED)


def test_options_and_containers():
    y, values = target(SIGNAL, "two"), SCALED.to_numpy()
    assert_same(lm.LogisticRegression(fit_intercept=False).fit(values, y), values)
    assert_same(lm.LinearRegression().fit(values, SIGNAL[:, None]), values.tolist())
    assert_same(lm.TweedieRegressor(power=0).fit(SCALED, SIGNAL), SCALED)
    single = SCALED.astype(np.float32)
    assert_same(lm.RidgeClassifier().fit(single, y), single, rtol=1e-5)
    assert_same(lm.PoissonRegressor().fit(single, np.exp(SIGNAL / 2)), single, rtol=1e-5)
    scaled = make_pipeline(StandardScaler(), lm.SGDClassifier("log_loss", random_state=0))
    assert_same(scaled.fit(single, y), single, single, rtol=1e-4)
    matrix = sparse.csr_matrix(values * (values > 0))
    assert_same(make_pipeline(MaxAbsScaler(), lm.LogisticRegression()).fit(matrix, y), matrix)
    assert_same(GridSearchCV(svm.LinearSVC(), {"C": [1, 2]}, cv=2).fit(SCALED, y), SCALED)


@pytest.mark.parametrize(
    "name", [name for name in linear_zoo.SPECS if not name.startswith(("bare", "cal"))]
)
def test_both_sides_of_each_cut_and_unseen_labels(name):
    source, rows, _ = linear_zoo.case(name)
    edges = edge_rows(wp.load(source, data=rows))
    assert "binned" in name or "unseen" in set(edges.purpose)
    assert_same(source, rows, rows)
    with np.errstate(over="ignore"):
        assert_same(source, edges, rows)


def test_a_scorecard_follows_its_settings_for_special_and_missing_values():
    rows, signal = table(gaps=True, codes=True)
    own = {"debt": {"metric_missing": -2}}
    card = linear_zoo.scorecard(
        rows[NUMBERS], lm.LogisticRegression(), binning_transform_params=own
    )
    card.fit(rows, target(signal, "two"), metric_special=0.7, metric_missing="empirical")
    assert_same(card, rows, rows)
    assert (rows.age == NO_FILE).any()
    assert wp.load(card).feature_names == tuple(NUMBERS)


def test_rows_of_another_float_type_are_predicted_but_not_explained():
    source, rows, _ = linear_zoo.case("scaled")
    single = rows.astype(dict.fromkeys(NUMBERS, np.float32))
    explainer = wp.Explainer(source, rows)
    np.testing.assert_allclose(explainer.model.score(single), source.decision_function(single))
    with pytest.raises(wp.BadValue, match="another effect as float32"):
        explainer.attribute(single)


@pytest.mark.parametrize("name", ["bare three", "imputed", "poisson", "binned", "sparse"])
def test_files(name, tmp_path):
    source, rows, _ = linear_zoo.case(name)
    skops.io.dump(source, tmp_path / "model.skops")
    joblib.dump(source, tmp_path / "model.joblib")
    for path in tmp_path.iterdir():
        loaded = wp.load(path, trust_pickle=path.suffix == ".joblib")
        np.testing.assert_array_equal(loaded.score(rows), wp.load(source).score(rows))


class Shifted(lm.LogisticRegression):
    def decision_function(self, X):
        return super().decision_function(X) + 1


def test_refusals():
    y = target(SIGNAL, "two")
    twice = make_column_transformer((StandardScaler(), ["age"]), ("passthrough", ["age"]))
    broken = lm.Ridge().fit(SCALED, y)
    broken.coef_[1] = np.nan
    for source, message in [
        (make_pipeline(twice, lm.Ridge()).fit(X, y), "two numbers that vary with column 'age'"),
        (lm.Ridge().fit(SCALED, SCALED), "has 3 outputs"),
        (lm.RidgeClassifier().fit(SCALED, SCALED > 0), "has 3 outputs"),
        (Shifted().fit(SCALED, y), "overrides decision_function"),
        (broken, "a weight is NaN"),
        (lm.Lasso(), "not fitted"),
        (linear_zoo.scorecard(X, lm.Ridge()), "not fitted"),
    ]:
        with pytest.raises(wp.WhyproofError, match=message):
            wp.load(source)
    explainer = wp.Explainer(make_pipeline(steps("passthrough"), lm.Ridge()).fit(X, y), X)
    for value, message in (
        (np.nan, "takes no missing values"),
        (np.inf, "outside the model's range"),
    ):
        with pytest.raises(wp.BadValue, match=message):
            explainer.attribute(X.assign(debt=value))
    with pytest.raises(wp.WhyproofError, match="is linear, and has no tree"):
        wp.plot_model(explainer.model)


def test_a_scorecard_on_german_credit_is_audited_from_the_command_line(shared, tmp_path, capsys):
    path = shared / "data" / "german_credit.csv"
    rows = pd.read_csv(path)
    rows, is_bad = rows.iloc[:, :-1], rows.iloc[:, -1] == "bad"
    card = Scorecard(BinningProcess(list(rows), max_n_prebins=8), lm.LogisticRegression())
    card.fit(rows, is_bad.astype(int)).save(str(tmp_path / "card.pkl"))
    words = f"audit {tmp_path}/card.pkl {path} --train {path} --trust-pickle --limit 20"
    with pytest.raises(SystemExit, match=r"^0$"):
        run([*words.split(), f"--out={tmp_path}/out.csv", f"--report={tmp_path}/report.html"])
    findings = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_array_equal(findings.prediction, card.predict(rows[:20]))
    assert findings[["irrelevant_cited", "weak_cited"]].notna().all(axis=None)
    assert "Scorecard with LogisticRegression" in capsys.readouterr().out
