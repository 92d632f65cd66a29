"""Every kind of model and option, compared with its own library on rows chosen to be hard."""

import json
from dataclasses import dataclass
from functools import cache

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import combined_zoo
import pipeline_zoo
import whyproof as wp
from whyproof.model.decision.margin import has_one_class
from whyproof.model.features import NumericFeature
from whyproof.readers.combined.calibration import calibrates_probabilities
from whyproof.readers.registry import read_estimator

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

ROWS = 300
CITIES = ["Oslo", "NA", "Are", "01", "Bern", "Cork", "a b"]
NUMBERS = ["real number", "count", "sparse", "tiny"]
HAS_CATEGORICAL_TREES = "categorical_features" in tree.DecisionTreeClassifier().get_params()
XGBOOST = tuple(map(int, xgb.__version__.split(".")[:2]))


@cache
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "real number": rng.normal(size=ROWS),
            "city": pd.Categorical(rng.choice(CITIES, ROWS), CITIES),
            "count": rng.integers(-3, 4, ROWS),
            "sparse": rng.normal(size=ROWS) * (rng.random(ROWS) < 0.5),
            "code": pd.Categorical(rng.choice(np.arange(70)[::-1] * 10 - 50, ROWS)),
            "tiny": rng.normal(size=ROWS) * 1e-3,
        }
    )
    signal = X["real number"] + X["count"] / 2 + 2 * (X["sparse"] == 0) + X["tiny"] * 500
    signal += 2 * (X["city"].cat.codes % 2) + (X["code"].cat.codes % 3)
    return X, (signal + rng.normal(size=ROWS) / 2).to_numpy()


def target(task):
    signal = table()[1]
    rank = signal.argsort().argsort() / ROWS
    return {
        "real": signal,
        "positive": np.exp(signal / 4),
        "share": rank,
        "two": (rank > 0.7).astype(int),
        "three": (rank**2 * 3).astype(int),
        "two names": np.array(["yes", "no"])[(rank > 0.7).astype(int)],
        "three names": np.array(["pear", "fig", "plum"])[(rank**2 * 3).astype(int)],
    }[task]


@dataclass
class Spec:
    source: object
    task: str
    categories: bool = False
    #: Whether training sees NaN, and whether prediction takes it.
    nan: bool = False
    takes_nan: bool = True


def scikit_specs():
    forest = {"n_estimators": 4, "max_depth": 5, "random_state": 0}
    boost = {"n_estimators": 6, "random_state": 0}
    hist = {"max_iter": 5, "max_leaf_nodes": 8, "min_samples_leaf": 3, "random_state": 0}
    gbc, gbr = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
    hgc, hgr = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
    stopping = {**boost, "n_estimators": 50, "n_iter_no_change": 1, "tol": 0.05}
    yield "tree", Spec(tree.DecisionTreeClassifier(random_state=0), "three names", nan=True)
    yield "tree pruned", Spec(tree.DecisionTreeRegressor(ccp_alpha=0.02), "real")
    yield "tree best first", Spec(tree.DecisionTreeRegressor(max_leaf_nodes=20), "real", nan=True)
    yield "extra tree", Spec(tree.ExtraTreeClassifier(random_state=0), "two", nan=True)
    yield "forest", Spec(ensemble.RandomForestClassifier(**forest), "two names", nan=True)
    yield "forest unpruned", Spec(ensemble.RandomForestClassifier(2, random_state=0), "three")
    weighted = ensemble.RandomForestClassifier(class_weight="balanced_subsample", **forest)
    yield "forest weighted", Spec(weighted, "three names")
    yield "forest regressor", Spec(ensemble.RandomForestRegressor(**forest), "real", nan=True)
    yield "extra trees", Spec(ensemble.ExtraTreesClassifier(**forest), "three", nan=True)
    yield "extra trees regressor", Spec(ensemble.ExtraTreesRegressor(**forest), "real")
    drawn = {"n_estimators": 3, "max_features": 3, "bootstrap_features": True, "random_state": 0}
    yield "bagging", Spec(ensemble.BaggingClassifier(**drawn), "three names", nan=True)
    yield "bagging regressor", Spec(ensemble.BaggingRegressor(**drawn), "real")
    if HAS_CATEGORICAL_TREES:
        listed = {"categorical_features": ["city", "code"], "max_depth": 5, "random_state": 0}
        for name, source, task in [
            ("tree", tree.DecisionTreeClassifier(**listed), "two"),
            ("forest", ensemble.RandomForestRegressor(3, **listed), "real"),
            ("extra trees", ensemble.ExtraTreesClassifier(3, **listed), "three"),
        ]:
            yield f"{name} categorical", Spec(source, task, categories=True, nan=True)
    for name, source, task in [
        ("boosting", gbc(**boost), "two names"),
        ("boosting three", gbc(**boost), "three names"),
        ("boosting exponential", gbc(loss="exponential", **boost), "two"),
        ("boosting zero", gbc(init="zero", **boost), "three"),
        ("boosting dummy", gbc(init=DummyClassifier(strategy="most_frequent"), **boost), "two"),
        ("boosting stopped", gbc(**stopping), "two"),
        ("boosting regressor", gbr(**boost), "real"),
        ("boosting huber", gbr(loss="huber", subsample=0.7, **boost), "real"),
        ("adaboost", ensemble.AdaBoostClassifier(**boost), "two names"),
        ("adaboost three", ensemble.AdaBoostClassifier(**boost), "three names"),
        ("adaboost perfect", ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier()), "two"),
    ]:
        yield name, Spec(source, task, takes_nan=False)
    yield "histogram", Spec(hgc(learning_rate=0.5, **hist), "two names")
    yield "histogram categorical", Spec(hgc(**hist), "three names", categories=True, nan=True)
    yield "histogram poisson", Spec(hgr(loss="poisson", **hist), "positive", categories=True)
    yield "histogram stopped", Spec(hgr(early_stopping=True, **hist), "real", nan=True)


def xgboost_specs():
    def spec(task, kind=None, categories=False, nan=True, **options):
        kind = kind or (xgb.XGBClassifier if task in ("two", "three") else xgb.XGBRegressor)
        options = {"n_estimators": 5, "max_depth": 3, "enable_categorical": categories, **options}
        return Spec(kind(n_jobs=1, **options), task, categories, nan)

    yield "", spec("two")
    yield "without nan", spec("three", nan=False)
    yield "categorical", spec("three", categories=True)
    yield "one-hot", spec("two", categories=True, max_cat_to_onehot=100)
    yield "missing=0", spec("two", missing=0, nan=False)
    yield "missing=1 categorical", spec("real", categories=True, missing=1, nan=False)
    yield "pruned", spec("real", tree_method="exact", gamma=20, max_depth=5)
    yield "dart", spec("three", booster="dart", rate_drop=0.5)
    yield "forest", spec("two", xgb.XGBRFClassifier)
    yield "parallel", spec("three", num_parallel_tree=2, subsample=0.7)
    yield "vector leaves", spec("three", multi_strategy="multi_output_tree")
    yield "extreme base", spec("two", base_score=1e-9, min_child_weight=0, max_delta_step=9)
    yield "multi:softmax two", spec("two", objective="multi:softmax", num_class=2)
    yield "multi:softmax", spec("three", objective="multi:softmax")
    for objective in ("binary:logitraw", "binary:hinge"):
        yield objective, spec("two", objective=objective)
    for objective in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"):
        yield objective, spec("positive", objective=objective)
    for objective in ("reg:logistic", "reg:absoluteerror", "reg:pseudohubererror"):
        yield objective, spec("share", objective=objective)
    yield "quantile", spec("real", objective="reg:quantileerror", quantile_alpha=0.3)
    if XGBOOST >= (3, 3):
        yield "expectile", spec("real", objective="reg:expectileerror", expectile_alpha=0.3)


def lightgbm_specs():
    def spec(task, categories=False, nan=True, **options):
        kind = lgb.LGBMClassifier if task[:2] in ("tw", "th") else lgb.LGBMRegressor
        small = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1, "num_leaves": 8}
        options = {"n_estimators": 5, "learning_rate": 0.4, "verbose": -1, **small, **options}
        return Spec(kind(n_jobs=1, **options), task, categories, nan)

    yield "", spec("two names")
    yield "without nan", spec("three names", nan=False)
    yield "categorical", spec("three", categories=True)
    yield "categorical without nan", spec("real", categories=True, nan=False)
    yield "zero_as_missing", spec("two", categories=True, zero_as_missing=True)
    yield "use_missing off", spec("two", use_missing=False)
    yield "rf", spec("three", boosting_type="rf", subsample=0.7, subsample_freq=1)
    yield "rf regressor", spec("real", boosting_type="rf", subsample=0.7, subsample_freq=1)
    yield "dart", spec("two", boosting_type="dart", drop_rate=0.5, skip_drop=0)
    yield "one against all", spec("three", objective="multiclassova")
    yield "softmax two", spec("two", objective="multiclass", num_class=2)
    yield "sigmoid", spec("two", sigmoid=0.123456789)
    yield "sqrt", spec("real", reg_sqrt=True)
    yield "constant", spec("two", min_child_samples=1000)
    for objective in ("poisson", "gamma", "tweedie", "huber", "quantile", "mape"):
        yield objective, spec("positive", objective=objective)
    for objective in ("cross_entropy", "cross_entropy_lambda"):
        yield objective, spec("share", objective=objective)


def catboost_specs():
    def spec(task, categories=False, nan=True, **options):
        kind = cb.CatBoostClassifier if task[:2] in ("tw", "th") else cb.CatBoostRegressor
        if categories:
            options = {"cat_features": ["city", "code"], "one_hot_max_size": 255, **options}
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        return Spec(kind(iterations=9, depth=3, **quiet, **options), task, categories, nan)

    yield "", spec("two names")
    yield "without nan", spec("three names", nan=False)
    yield "nan is largest", spec("real", nan_mode="Max")
    yield "one-hot", spec("three", categories=True)
    yield "depthwise", spec("three", categories=True, grow_policy="Depthwise")
    joined = {"one_hot_max_size": 2, "max_ctr_complexity": 4, "model_size_reg": 0}
    yield "statistics", spec("two names", categories=True, **joined)
    yield "statistics of three", spec("three", categories=True, nan_mode="Max", **joined)
    yield "statistics depthwise", spec("real", True, one_hot_max_size=2, grow_policy="Depthwise")
    yield "lossguide", spec("two", grow_policy="Lossguide")
    yield "one against all", spec("three", loss_function="MultiClassOneVsAll")
    yield "poisson", spec("positive", loss_function="Poisson")


def interpret_specs():
    def spec(task, categories=True, nan=True, **options):
        kind = "Classifier" if task[:2] in ("tw", "th") else "Regressor"
        return Spec(pipeline_zoo.ebm(kind, **options), task, categories, nan)

    yield "", spec("two names")
    yield "three", spec("three names", nan=False, interactions=[(0, 1), (2, 3)])
    yield "triples", spec("real", interactions=[(0, 1, 2), (4, 3)], exclude=["tiny"])
    yield "poisson", spec("positive", False, objective="poisson_deviance", interactions=0)


SPECS = {
    f"{library} {name}".strip(): spec
    for library, specs in [
        ("sklearn", scikit_specs),
        ("xgboost", xgboost_specs),
        ("lightgbm", lightgbm_specs),
        ("catboost", catboost_specs),
        ("interpret", interpret_specs),
    ]
    for name, spec in specs()
}
CLASSIFIERS = [name for name, spec in SPECS.items() if spec.task[:2] in ("tw", "th")]


@cache
def fitted(name):
    spec = SPECS[name]
    X = table()[0].copy() if spec.categories else table()[0][NUMBERS].copy()
    if spec.nan:
        X.loc[target("real") > 5, "real number"] = np.nan
        X.loc[::7, "sparse"] = np.nan
        if spec.categories and not name.startswith("catboost"):
            X.loc[::9, "city"] = np.nan
    return spec.source.fit(X, target(spec.task)), X


def thresholds(source):
    """Every number that the source's own description of its trees compares with."""
    if isinstance(source, xgb.XGBModel):
        booster = json.loads(source.get_booster().save_raw("json"))["learner"]["gradient_booster"]
        trees = booster.get("gbtree", booster)["model"]["trees"]
        inner = [np.array(t["split_conditions"])[np.array(t["left_children"]) > 0] for t in trees]
        return np.concatenate(inner)
    if isinstance(source, lgb.LGBMModel):
        lines = source.booster_.model_to_string().splitlines()
        return [float(x) for line in lines if line[:10] == "threshold=" for x in line[10:].split()]
    if isinstance(source, cb.CatBoost):
        return [border for borders in source.get_borders().values() for border in borders]
    if hasattr(source, "term_scores_"):
        return [cut for name in NUMBERS for cuts in ebm_bins(source)[name] for cut in cuts]
    if hasattr(source, "_predictors"):
        return np.concatenate([p.nodes["num_threshold"] for s in source._predictors for p in s])
    members = np.ravel(getattr(source, "estimators_", [source]))
    return np.concatenate([member.tree_.threshold for member in members])


def ebm_bins(source):
    return dict(zip(source.feature_names_in_, source.bins_, strict=True))


def around(values):
    """Each value, its float32 neighbours, the midpoints between those, and float64 neighbours."""
    values = np.unique(np.array(values, dtype=float))
    values = values[np.abs(values) < 1e38]
    single = values.astype(np.float32)
    steps = [np.nextafter(single, np.float32(end)).astype(float) for end in (-np.inf, np.inf)]
    points = np.concatenate([values, single, *steps, *[(single + step) / 2 for step in steps]])
    return np.concatenate([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])


def hard_rows(name):
    source, X = fitted(name)
    spec, rng = SPECS[name], np.random.default_rng(1)
    special = [0.0, -0.0, 1e-36, -1e-36, 3e38, -3e38, *[np.nan] * 3 * spec.takes_nan]
    if not name.startswith("sklearn") or "histogram" in name:
        special += [np.inf, -np.inf, 1e300, -1e300]
    values = np.concatenate([around([*thresholds(source), 0, 1, 1e-35, -1e-35]), special * 20])
    parts = [X]
    for column in NUMBERS:
        parts.append(X.iloc[rng.integers(0, ROWS, len(values))].assign(**{column: values}))
    rows = pd.concat(parts, ignore_index=True)
    if spec.categories:
        unseen = {"city": "Rome", "code": 12345}
        for column, label in unseen.items():
            step = 1 if "missing=" in name else -1
            labels = rows[column].cat.reorder_categories(X[column].cat.categories.tolist()[::step])
            if not name.startswith("xgboost"):
                labels = labels.cat.add_categories([label])
                labels[rng.random(len(rows)) < 0.1] = label
            if not name.startswith("catboost"):
                labels[rng.random(len(rows)) < 0.1] = np.nan
            rows[column] = labels
    return rows


def source_score(source, rows):
    if isinstance(source, xgb.XGBModel):
        return source.predict(rows, output_margin=True)
    if isinstance(source, lgb.LGBMModel):
        rounds = source.n_estimators if source.boosting_type == "rf" else 1
        return source.predict(rows, raw_score=True) / rounds
    if isinstance(source, cb.CatBoost):
        return source.predict(rows, prediction_type="RawFormulaVal")
    if hasattr(source, "decision_function"):
        return source.decision_function(rows)
    if hasattr(source, "term_scores_"):
        return source._predict_score(rows)
    if hasattr(source, "_predictors"):
        return source._raw_predict(rows).ravel()
    if hasattr(source, "predict_proba"):
        return source.predict_proba(rows)
    return source.predict(rows)


def second_of_two(scores):
    return scores[:, 1] if scores.shape[1:] == (2,) else scores


def assert_same(name, model, rows):
    source = fitted(name)[0]
    np.testing.assert_array_equal(model.score(rows), second_of_two(source_score(source, rows)))
    if name in ("catboost poisson", "interpret poisson"):  # each has an exp of its own
        np.testing.assert_allclose(model.predict(rows), source.predict(rows), rtol=1e-15)
    else:
        np.testing.assert_array_equal(model.predict(rows), source.predict(rows).ravel())


@pytest.mark.parametrize("name", SPECS)
def test_scores_and_predictions_are_the_sources_bit_for_bit(name):
    source, X = fitted(name)
    model, rows = read_estimator(source), hard_rows(name)
    assert_same(name, model, rows)
    assert_same(name, model, rows.iloc[-50:])
    assert wp.load(source, data=X).feature_names == tuple(X.columns)


@pytest.mark.parametrize("name", SPECS)
def test_frames_are_accepted_by_the_source(name):
    source, X = fitted(name)
    model = wp.load(source, data=X)
    columns = []
    for feature in model.features:
        values = [0, 1.5] if isinstance(feature, NumericFeature) else feature.categories[:2]
        columns.append([*values, None if feature.accepts_missing else values[0]])
    assert_same(name, model, model.frame(columns))
    assert_same(name, model, model.frame([values[2:] for values in columns]))


SAVED = [
    (name, suffix)
    for name in SPECS
    for suffix in {"x": [".json", ".ubj"], "l": [".txt"], "c": [".json"], "i": [".json"]}.get(
        name[0], []
    )
] + [("catboost one-hot", ".cbm"), ("catboost statistics", ".cbm")]


@pytest.mark.parametrize(("name", "suffix"), SAVED)
def test_files_read_like_their_estimators(name, suffix, tmp_path):
    source, path = fitted(name)[0], tmp_path / f"model{suffix}"
    if name.startswith("catboost"):
        source.save_model(str(path), format=suffix[1:])
    elif name.startswith("interpret"):
        source.to_json(path, detail="minimal" if "three" in name else "all")
    else:
        getattr(source, "booster_", source).save_model(path)
    missing = source.missing if name.startswith("xgboost") else None
    model, rows = wp.load(path, missing=missing), hard_rows(name)[::3]
    scores = source_score(source, rows)
    if name == "xgboost dart":  # older estimators round otherwise than their boosters
        rows = rows.clip(-3e38, 3e38)
        scores = source.get_booster().predict(xgb.DMatrix(rows), output_margin=True)
    np.testing.assert_array_equal(model.score(rows), second_of_two(scores))
    predictions, expected = model.predict(rows), source.predict(rows).ravel()
    if isinstance(source, lgb.LGBMClassifier):  # the labels are not in the file
        predictions = source.classes_[predictions]
    if model.classes is None:
        np.testing.assert_allclose(predictions, expected, rtol=1e-15)
    else:
        np.testing.assert_array_equal(predictions, expected)


@pytest.mark.parametrize(
    "name", [n for n in SPECS if SPECS[n].categories and n.startswith(("xgboost", "lightgbm"))]
)
def test_arrays_hold_category_codes(name):
    source, X = fitted(name)
    codes = X.assign(city=X["city"].cat.codes, code=X["code"].cat.codes).to_numpy(dtype=float)
    odd = [-1, -0.5, 0.5, 2.5, 2.999999999, 7, 69, 70, 500, 2**24, 1e10, np.nan]
    codes[:, 1], codes[::2, 4] = np.resize([*odd, 0, 1, 2, 3, 4], ROWS), np.resize(odd, ROWS // 2)
    model = wp.load(source)
    assert_same(name, model, codes)
    np.testing.assert_array_equal(model.score(codes.tolist()), model.score(codes))


@pytest.mark.parametrize(
    "name", [n for n in CLASSIFIERS if "two" in SPECS[n].task and ":" not in n]
)
def test_a_threshold_at_a_probability_that_occurs(name):
    source, X = fitted(name)
    model, probability = wp.load(source, data=X), source.predict_proba(X)[:, 1]
    sums = model.sums(model.encode(X))
    for threshold in np.quantile(probability, [0.2, 0.8], method="nearest").tolist():
        rule = model.decision.with_threshold(threshold)
        # An EBM's own exp leaves just the rows at the threshold undecided.
        is_decided = has_one_class(rule, sums, rule.sum_error)
        assert (is_decided == ((probability != threshold) | (name != "interpret"))).all()
        decided = rule.decide(sums)[is_decided]
        np.testing.assert_array_equal(decided, probability[is_decided] > threshold)


@pytest.mark.parametrize("name", SPECS)
def test_reasons_and_examples_hold_for_the_source(name):
    source, X = fitted(name)
    tolerance = None if name in CLASSIFIERS else float(source.predict(X).std()) / 2
    explainer = wp.Explainer(source, data=X, tolerance=tolerance, time_limit=None)

    def changed(rows, row):
        before, after = source.predict(row).ravel(), source.predict(rows).ravel()
        return after != before if tolerance is None else np.abs(after - before) > tolerance

    for row in (X.iloc[[0]], X.iloc[[1]]):
        reason, contrast = explainer.why(row), explainer.why_not(row)
        rows = X.copy()
        for feature in reason.features:
            rows[feature] = row[feature].array.repeat(ROWS)
            others = [other for other in reason.features if other != feature]
            assert changed(explainer.counterexample(row, others), row).all()
        assert not changed(rows, row).any()
        assert (contrast is None) == (not reason.features)
        assert contrast is None or changed(contrast.example, row).all()


MEMBERS = [
    *("sklearn forest", "sklearn boosting exponential", "sklearn adaboost", "sklearn histogram"),
    *("xgboost", "xgboost one-hot", "lightgbm sigmoid", "lightgbm zero_as_missing", "catboost"),
]


def assert_same_outputs(source, rows):
    model = wp.load(source)
    slack = {"rtol": 1e-6 * model.decision.has_margin}
    check = np.testing.assert_array_equal if model.classes else np.testing.assert_allclose
    check(model.predict(rows), source.predict(rows), **{} if model.classes else slack)
    if hasattr(source, "predict_proba"):
        ours = model.decision.linked(model.sums_of(rows))[:, 0]
        np.testing.assert_allclose(ours, source.predict_proba(rows)[:, 1], **slack)


@pytest.mark.parametrize("method", combined_zoo.METHODS)
@pytest.mark.parametrize("name", MEMBERS)
def test_calibrated_probabilities_are_the_sources_bit_for_bit(name, method):
    member, X = fitted(name)
    y = np.where(np.arange(ROWS) % 4, target(SPECS[name].task), target(SPECS[name].task)[::-1])
    source = CalibratedClassifierCV(FrozenEstimator(member), method=method, cv=2).fit(X, y)
    assert_same_outputs(source, hard_rows(name))


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("name", [n for n in CLASSIFIERS if "three" in SPECS[n].task])
def test_a_calibrator_for_each_of_three_classes(name, method):
    member, X = fitted(name)
    y = np.where(np.arange(ROWS) % 4, target(SPECS[name].task), target(SPECS[name].task)[::-1])
    source = CalibratedClassifierCV(FrozenEstimator(member), method=method, cv=2).fit(X, y)
    takes_margins = hasattr(member, "decision_function") and not calibrates_probabilities()
    if name == "lightgbm rf" if takes_margins else "one against all" in name:
        with pytest.raises(wp.UnsupportedModel, match=r"boosting_type|softmax objective"):
            wp.load(source)
        return
    assert_same_probabilities(source, X, hard_rows(name)[::3])


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize(
    "name", ["sklearn forest weighted", "lightgbm categorical", "catboost without nan"]
)
def test_calibrated_folds_of_three_classes(name, method):
    member, X = fitted(name)
    source = CalibratedClassifierCV(member, method=method, cv=2).fit(X, target(SPECS[name].task))
    assert_same_probabilities(source, X, hard_rows(name)[::3])


def assert_same_probabilities(source, X, rows):
    model = wp.load(source, data=X)
    rule, sums, expected = model.decision, model.sums_of(rows), source.predict_proba(rows)
    slack = rule.has_margin * (1e-4 if rule.single else 1e-9)
    np.testing.assert_allclose(rule.linked(sums), expected, rtol=0, atol=slack)
    assert rule.winners(sums, sums)[np.arange(len(rows)), expected.argmax(axis=1)].all()


@pytest.mark.parametrize(
    ("combine", "task"),
    [
        (lambda members: ensemble.VotingClassifier(members, voting="soft"), "two"),
        (lambda members: ensemble.VotingClassifier(members, weights=[0.1, 0.2, 0.1, 0.2]), "two"),
        (lambda members: ensemble.StackingClassifier(members, cv="prefit"), "two"),
        (ensemble.VotingRegressor, "real"),
        (
            lambda m: TransformedTargetRegressor(m[0][1], func=np.arcsinh, inverse_func=np.sinh),
            "real",
        ),
    ],
)
def test_combinations_agree_at_the_thresholds_of_every_member(combine, task):
    names = ["xgboost", "lightgbm dart", "catboost lossguide", "sklearn extra tree"]
    names = (
        names if task == "two" else ["xgboost pruned", "lightgbm sqrt", "sklearn tree best first"]
    )
    members = [(name, FrozenEstimator(fitted(name)[0])) for name in names]
    source = combine(members).fit(fitted(names[0])[1], target(task))
    assert_same_outputs(source, pd.concat(map(hard_rows, names)).clip(-3e38, 3e38))


@pytest.mark.parametrize(
    "combine",
    [
        lambda members: CalibratedClassifierCV(members[0][1]),
        lambda members: CalibratedClassifierCV(members[0][1], method="isotonic"),
        lambda members: ensemble.BaggingClassifier(members[0][1], 3, random_state=0),
        lambda members: ensemble.VotingClassifier(members, voting="soft"),
        lambda members: ensemble.StackingClassifier(members, cv=2),
    ],
)
def test_members_that_weigh_numbers_agree_at_thresholds_and_far_away(combine):
    booster, X = fitted("sklearn boosting exponential")
    members = [("linear", LogisticRegression()), ("trees", FrozenEstimator(booster))]
    source, rows = combine(members).fit(X, target("two")), hard_rows("sklearn boosting exponential")
    assert wp.load(source).has_slopes
    assert_same_outputs(source, rows)


@pytest.mark.parametrize(
    "options", [{}, {"max_features": 2, "contamination": 0.2}, {"max_samples": 9}]
)
def test_an_isolation_forest_agrees_at_every_threshold(options):
    X = fitted("sklearn forest")[1]
    source = ensemble.IsolationForest(n_estimators=4, random_state=0, **options).fit(X)
    values = [*around(thresholds(source)), np.nan]
    rows = pd.concat(
        [X.sample(len(values), replace=True, random_state=0).assign(**{name: values}) for name in X]
    )
    assert_same_outputs(source, pd.concat([X, rows]))
