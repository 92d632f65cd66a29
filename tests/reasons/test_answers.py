"""Rules, examples and results as people read and use them, checked against the source model."""

import ast
import dataclasses
import json
import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import brute
import whyproof as wp
import zoo
from whyproof.model.features import NumericFeature
from whyproof.present.rules import rule_text
from whyproof.reasons.rules.decimals import short_end


@pytest.fixture(scope="module")
def loans():
    X = brute.grid({"income": [20000, 28000, 34500, 50000], "defaults": [0, 1, 2, 3]})
    y = np.where((X.income <= 28000) & (X.defaults > 1), "reject", "accept")
    return wp.Explainer(DecisionTreeClassifier(random_state=0).fit(X, y), X)


ROW = {"income": 28000, "defaults": 3}


def test_rules_and_changes_print_in_the_users_units(loans):
    assert str(loans.why(ROW)) == "IF income <= 31250 AND defaults > 1 THEN reject"
    contrast = loans.why_not(ROW, keep=["defaults"])
    assert (
        str(contrast)
        == "income 28000 -> 31251 changes it to accept (probability of reject: 1 -> 0)"
    )
    assert contrast.example.to_dict("records") == [{"income": 31251, "defaults": 3}]
    assert contrast.example.dtypes.tolist() == [np.int64, np.int64]
    rule = loans.why(ROW).rule
    assert [v in rule["income"] for v in (31250, 31251, 1.5, None, "a")] == [True] + [False] * 4


def test_results_are_immutable_picklable_plain_data_and_state_their_domain(loans):
    for result in (loans.why(ROW), loans.why_not(ROW), loans.relevance(ROW)):
        copy = pickle.loads(pickle.dumps(result))
        assert (copy, str(copy), copy.to_dict()) == (result, str(result), result.to_dict())
        data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert data["domain"] == dict.fromkeys(ROW, "any whole number")
        assert str(result.domain) == "every feature: any whole number"
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.prediction = None
    assert copy.witness("income").features == ("income",)
    contrast = loans.why_not(ROW)
    example = contrast.example
    example["income"] = -1
    assert contrast.example.income[0] > 0


def test_float_columns_of_whole_numbers_get_whole_examples_but_keep_their_domain(loans):
    explainer = wp.Explainer(loans.model, loans.data.to_frame().astype(np.float32))
    assert str(explainer.domain) == "every feature: any number"
    changes = [each.changes for each in explainer.contrasts(np.float32([28000.1, 3]))]
    assert sorted(changes, key=str) == [{"defaults": (3, 1)}, {"income": (28000.1, 31251)}]
    narrow = wp.Explainer(explainer.model, explainer.data, domain={"defaults": (1.2, 9)})
    assert narrow.why_not(ROW, keep=["income"]).changes == {"defaults": (3, 1.5)}


def test_a_split_at_zero_reads_naturally():
    X = pd.DataFrame({"debt": [-2.5, 0, 3.5] * 20})
    settings = {"n_estimators": 3, "min_child_samples": 1, "verbose": -1}
    source = pytest.importorskip("lightgbm").LGBMClassifier(**settings, learning_rate=1)
    explainer = wp.Explainer(source.fit(X, X.debt > 0), X)
    assert str(explainer.why([0.0])) == "IF debt <= 0 THEN False"
    assert (
        str(explainer.why_not([0.0]))
        == "debt 0 -> 0.001 changes it to True (probability of True: 0.013 -> 0.99)"
    )
    least = math.ulp(0.0)
    ends = {"a": (None, -least), "b": (least, 5.0), "c": (-0.0, 0.0)}
    rule = {
        k: {"low": a, "high": b, "whole": False, "missing": False} for k, (a, b) in ends.items()
    }
    assert rule_text(rule, "no") == "IF a < 0 AND 0 < b <= 5 AND c = 0 THEN no"


def test_a_none_that_the_model_tells_from_missing_is_printed_as_none():
    X = pd.DataFrame({"job": pd.Series([None, np.nan, "None"] * 5, dtype=object)})
    source = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(X, [0, 1, 2] * 5)
    explainer = wp.Explainer(source, X)
    assert [str(explainer.why(X.iloc[[at]])) for at in range(3)] == [
        "IF job = None THEN 0",
        "IF job is missing THEN 1",
        "IF job = 'None' THEN 2",
    ]
    assert (
        str(explainer.why_not(X.iloc[[0]], target=1))
        == "job None -> missing changes it to 1 (probability of 1: 0 -> 1)"
    )


def test_a_rule_about_missing_does_not_claim_a_none_that_the_model_reads_otherwise():
    X = pd.DataFrame({"job": pd.Series(["a", "b", np.nan] * 5, dtype=object)})
    steps = SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore")
    source = make_pipeline(*steps, DecisionTreeClassifier()).fit(X, [0, 0, 1] * 5)
    condition = wp.Explainer(source).why(X.iloc[[2]]).rule["job"]
    assert source.predict(pd.DataFrame({"job": pd.Series([None], dtype=object)})) == 0
    assert [value in condition for value in (np.nan, None, "a")] == [True, False, False]


def test_users_text_stays_text():
    name, label = "<b>\x1b[2J", "a, b"
    model = wp.from_function(
        lambda x: "<i>" if x[0] == "c" else "no", {name: [label, "missing", "c"]}
    )
    reason = wp.Explainer(model).why([label])
    assert str(reason) == "IF '<b>\\x1b[2J' in {'a, b', 'missing'} THEN no"
    assert "<b>" not in reason._repr_html_()
    assert "\x1b" not in str(reason.domain) + str(wp.Explainer(model).why_not([label]))


def measured(seed):
    """Columns of awkward sizes, one of them whole, with gaps and with zeros."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["tiny", "year", "count"])
    y = X.sum(axis=1) + rng.normal(size=200) > 0
    X = X * [1e-5, 3, 4] + [0, 2020, 0]
    X.loc[rng.random(200) < 0.15, "tiny"] = rng.choice([0, np.nan])
    return X.astype({"count": int}), y


def fitted(kind, X, y):
    if kind == "forest":
        return RandomForestClassifier(4, max_depth=3, random_state=0).fit(X, y)
    if kind == "xgboost":
        return pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, max_depth=2).fit(X, y)
    settings = {"zero_as_missing": kind != "lightgbm", "num_leaves": 4, "verbose": -1}
    return pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, **settings).fit(X, y)


def probes(feature, column, printed):
    """Values in every cell, and on and beside each printed number."""
    numbers = np.array([*feature.cuts, *printed, 0.0, -1e9, 1e9])
    if column.dtype.kind == "i":
        return np.unique([np.floor(numbers), np.floor(numbers) + 1, np.ceil(numbers) - 1])
    near = np.unique([numbers, np.nextafter(numbers, np.inf), np.nextafter(numbers, -np.inf)])
    return np.append(near, [np.nan] * int(column.isna().any()))


def holds(text, frame):
    """Where a printed condition is true."""
    name = next(word for word in text.strip("(").split() if word in frame)
    if " is " in text:
        return frame[name].isna() != ("not" in text)
    comparison = text.strip("()").removesuffix(" or missing").replace(" = ", " == ")
    tree = ast.parse(comparison.replace(name, "x"), mode="eval")
    code = compile(tree, "rule", "eval")
    truth = {x: eval(code, {"x": x}) for x in frame[name].dropna().unique()}
    return frame[name].map(truth).fillna("or missing" in text).astype(bool)


KINDS = ["forest", "xgboost", "lightgbm", "zero as missing"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [0, 1])
def test_printed_rules_parsed_back_are_sufficient_for_the_source(kind, seed):
    X, y = measured(seed)
    source = fitted(kind, X, y)
    explainer = wp.Explainer(source, X)
    for at in [*range(4), *np.flatnonzero(X.tiny.fillna(0) == 0)[:2]]:
        conditions, outcome = re.fullmatch(
            "IF (.*) THEN (.*)", str(explainer.why(X.iloc[at]))
        ).groups()
        values = {}
        for feature in explainer.model.features:
            own = " ".join(c for c in conditions.split(" AND ") if feature.name in c)
            printed = map(float, re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", own))
            values[feature.name] = probes(feature, X[feature.name], printed)
        points = pd.concat([X.iloc[[at]], brute.grid(values)], ignore_index=True)
        inside = np.all([holds(each, points) for each in conditions.split(" AND ")], axis=0)
        assert inside[0]
        assert {str(bool(label)) for label in source.predict(points[inside])} == {
            str(outcome in ("True", "1"))
        }


@pytest.mark.parametrize("kind", KINDS)
def test_no_value_of_an_example_can_come_nearer(kind):
    X, y = measured(2)
    source = fitted(kind, X, y)
    explainer = wp.Explainer(source, X)
    for at in np.flatnonzero(X.notna().all(axis=1))[:8]:
        own = source.predict(X.iloc[[at]])[0]
        for contrast in explainer.contrasts(X.iloc[at]):
            assert source.predict(contrast.example)[0] != own
            assert contrast.example["count"].dtype == np.int64
            for name, (old, new) in contrast.changes.items():
                feature = explainer.model.features[X.columns.get_loc(name)]
                tried = probes(feature, X[name], [])
                tried = tried[(tried == 0) | (abs(tried) > 1e-30)]
                slack = 0 if name == "count" else min(1.01e-3 * abs(new), 1)
                nearer = tried[~(abs(tried - old) >= abs(new - old) - slack - 1e-34)]
                points = contrast.example.iloc[[0] * (len(nearer) + 1)].copy()
                points[name] = np.append(old, np.nan_to_num(nearer, nan=old))
                assert (source.predict(points) == own).all()
                assert math.isnan(new) or len(repr(new).replace("0", "")) <= 11


@pytest.mark.parametrize("smallest", [False, True])
def test_a_missing_value_is_used_only_where_nothing_else_works(smallest):
    used = 0
    for kind, seed in [("forest", 1), ("xgboost", 2), ("lightgbm", 1), ("tree", 1)]:
        case = zoo.case(kind, seed, features=5) if kind == "forest" else zoo.case(kind, seed)
        explainer = wp.Explainer(case.source, domain=case.values)
        points, predictions = case.space.points, case.space.predictions
        real = points.notna().all(axis=1).to_numpy()
        for at in np.flatnonzero(real)[::13]:
            contrasts = case.space.at(at).contrasts
            least = min(map(len, contrasts))
            flips = points[real & (predictions != predictions[at])] != points.iloc[at]
            changes = {frozenset(np.flatnonzero(each).tolist()) for each in flips.to_numpy()}
            usable = [each for each in contrasts & changes if len(each) == least or not smallest]
            example = explainer.why_not(points.iloc[at], smallest=smallest).example
            assert example.isna().any(axis=None) == (not usable)
            used += not usable
    assert used or not smallest


@given(st.floats(-1e30, 1e30), st.floats(-1e30, 1e30))
def test_short_ends_lie_between_the_end_and_the_row(end, toward):
    short = short_end(NumericFeature("x", np.array([0.0, 1e9])), end, toward)
    assert min(end, toward) <= short <= max(end, toward)
    assert abs(short - end) <= 1.001e-3 * abs(end) + 2e-34
    assert math.floor(end) <= short <= math.ceil(end)


def test_the_rows_own_value_is_always_in_the_domain(loans):
    explainer = wp.Explainer(loans.model, domain={"income": (40000, 90000), "defaults": [2, 3]})
    assert dict(explainer.domain) == {
        "income": "any number from 40000 up to 90000",
        "defaults": "one of 2, 3",
    }
    rule = explainer.why(ROW).rule
    assert str(rule) == "IF income = 28000 THEN reject"
    assert [value in rule["income"] for value in (28000, 28001)] == [True, False]
    assert explainer.why_not(ROW).changes == {"income": (28000, 40000)}


def test_a_model_that_is_constant_on_the_domain_has_the_empty_reason_only(loans):
    for explainer in (
        wp.Explainer(loans.model, domain={"defaults": (0, 1)}),
        wp.Explainer(RandomForestClassifier(2).fit(brute.grid({n: [0] for n in ROW}), ["accept"])),
    ):
        row = ROW | {"defaults": 0}
        assert str(explainer.why(row, smallest=True)) == "ALWAYS accept"
        assert [each.features for each in explainer.reasons(row)] == [()]
        assert explainer.why_not(row, smallest=True) is None
        assert list(explainer.contrasts(row)) == []
        assert explainer.relevance(row).irrelevant == tuple(ROW)
        assert explainer.relevance(row, smallest=True).irrelevant == tuple(ROW)
        for measure in ("frequency", "responsibility", "sufficiency"):
            assert explainer.importance(row, measure) == dict.fromkeys(ROW, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.why(ROW, costs={"incom": 2}), "did you mean 'income'"),
        (lambda e: e.why(ROW, costs={"income": -1}), "at least 0"),
        (lambda e: e.why(ROW, costs={"income": math.nan}), "finite"),
        (lambda e: e.why(ROW, costs={"income": 1e30}), "orders of magnitude"),
        (lambda e: e.why(ROW, costs=[1, 2]), "must be a dict"),
        (lambda e: e.why_not(ROW, keep=["age"]), "keep names the unknown feature 'age'"),
        (lambda e: e.why_not(ROW, target="maybe"), "choose from 'accept', 'reject'"),
        (lambda e: e.why_not(ROW, target="reject"), "prediction already"),
        (lambda e: e.why_not(ROW, within=1.5), "within is 1.5; give a whole number"),
        (lambda e: e.counterexample(ROW, 3), "list of feature names"),
        (lambda e: e.importance(ROW, "shap"), "choose from 'frequency'"),
        (lambda e: e.relevance(ROW | {"income": 50000}).witness("defaults"), "is irrelevant"),
        (lambda e: e.reasons({"income": 1}), "lacks the column"),
        (lambda e: wp.Explainer(e.model, domain={"income": (5, 1)}), "holds no value"),
        (lambda e: wp.Explainer(e.model, domain={"income": [[1, 2]]}), "single values"),
        (lambda e: wp.Explainer(e.model, domain={"income": ["x"]}), "not a number"),
        (lambda e: wp.Explainer(zoo.case("tree", 3, classes=0).source).why([0] * 4), "tolerance"),
    ],
)
def test_bad_arguments_name_the_cause(loans, call, message):
    with pytest.raises(wp.WhyproofError, match=message):
        call(loans)


@pytest.mark.parametrize(
    "name", ["tolerance", "threshold", "time_limit", "model", "data", "domain"]
)
def test_an_explainer_cannot_be_changed(loans, name):
    with pytest.raises(AttributeError, match=f"{name} cannot be set; make a new Explainer"):
        setattr(loans, name, 0.01)
    with pytest.raises(AttributeError, match="cannot be changed"):
        delattr(loans, name)


def towns_explainer(handle_unknown, is_good, **options):
    X = brute.grid({"town": list("abcdefghij"), "age": [20, 60]})
    encoder = OrdinalEncoder(**handle_unknown)
    encode = make_column_transformer((encoder, ["town"]), remainder="passthrough")
    pipeline = make_pipeline(encode, DecisionTreeClassifier(random_state=0)).fit(X, is_good(X))
    return wp.Explainer(pipeline, X, **options)


def test_a_rule_does_not_seem_to_cover_unknown_labels():
    lenient, row = {"handle_unknown": "use_encoded_value", "unknown_value": -1}, ["e", 60]

    def rule(unknown, row=row, is_good=lambda X: X.town > "b", **options):
        return str(towns_explainer(unknown, is_good, **options).why(row))

    assert rule({}) == "IF town not in {a, b} THEN True"
    assert rule(lenient) == "IF town is a known label other than {a, b} THEN True"
    assert (
        rule({}, domain={"town": list("bcdefghi")}) == "IF town in {c, d, e, f, g, h, i} THEN True"
    )
    assert rule(lenient, ["z", 60], lambda X: X.town < "i") == "IF town not in {i, j} THEN True"


def test_a_free_feature_gets_a_proviso_if_an_unknown_label_would_break_the_rule():
    X = brute.grid({"town": ["a", "b"], "age": [20, 60]})
    seen = pd.concat([X, X.assign(town="z")], ignore_index=True)
    encode = make_column_transformer(
        (OneHotEncoder(categories=[["a", "b"]], handle_unknown="ignore"), ["town"]),
        remainder="passthrough",
    )
    pipeline = make_pipeline(encode, DecisionTreeClassifier(random_state=0))
    explainer = wp.Explainer(pipeline.fit(seen, (seen.age > 40) & (seen.town != "z")), X)
    old, young = explainer.why(["a", 60]), explainer.why(["a", 20])
    assert str(old) == "IF age > 40 AND town is not an unknown label THEN True"
    assert (old.features, old.to_dict()["provisos"]) == (("age",), {"town": "an unknown label"})
    assert str(young) == "IF age <= 40 THEN False"
