"""What a release stored opens whole. `stored/` has a folder of its files for each release."""

import json
from datetime import date
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import awkward
import printed
import whyproof as wp
import zoo
from whyproof.batch import Batch

FIRST = Path(__file__).parent / "stored" / "0d2ec23"


@pytest.fixture(scope="module")
def explainer():
    return wp.Explainer(FIRST / "booster.json")


def through_json(audit, explainer):
    return wp.Audit.from_plain(json.loads(json.dumps(audit.to_plain(), allow_nan=False)), explainer)


def page_of(audit, folder):
    audit.to_html(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def test_a_discrete_classifier_predicts_every_point_as_it_did():
    points = pd.read_csv(FIRST / "classifier-points.csv")
    assert wp.load(FIRST / "classifier.json").predict(points).tolist() == [*points["prediction"]]


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_audit_without_a_version_opens_whole(explainer, tmp_path, upgraded):
    plain = json.loads((FIRST / "audit.json").read_bytes())
    audit = wp.Audit.from_plain(plain, explainer)
    audit = through_json(audit, explainer) if upgraded else audit
    assert audit.table().to_csv(index=False) == (FIRST / "audit-table.csv").read_text()
    assert all(str(fact) in " ".join(audit.summary().split()) for fact in plain["setting"][:4])

    source = xgboost.XGBClassifier()
    source.load_model(FIRST / "booster.json")
    rows = pd.read_csv(FIRST / "rows.csv").astype({"job": "category"})
    lines = printed.report_rows(page_of(audit, tmp_path))
    assert [int(line[0]) for line in lines] == [at for at, _ in plain["kept"]]
    reader = printed.Reader(source, rows, {})
    for label, prediction, rule, _ in lines:
        assert int(prediction) == plain["findings"]["prediction"][int(label)]
        reader.check_rule(rule, rows.iloc[[int(label)]])


def test_a_stored_audit_joins_a_new_one_of_the_same_setting(explainer):
    old = wp.Audit.from_plain(json.loads((FIRST / "audit.json").read_bytes()), explainer)
    rows = pd.read_csv(FIRST / "rows.csv")[:3]
    new = explainer.audit(rows, top=2)
    joined = wp.Audit.concat([old, new])
    # The release kept no hash of its rows, so there is none of all rows.
    setting = new.setting._replace(rows_hash="")
    assert (len(joined.findings), joined.setting) == (len(old.findings) + 3, setting)
    with pytest.raises(wp.WhyproofError, match="their top differs: 2 against 3"):
        wp.Audit.concat([old, explainer.audit(rows, top=3)])


def test_a_file_of_values_is_still_audited(explainer):
    batch = Batch(explainer, FIRST / "rows.csv")
    audit = batch.audit(attribution=FIRST / "values.csv", top=2, thorough=True).audit
    assert "add up to this model's margin" in audit.setting.match
    assert audit.table().to_csv(index=False) == (FIRST / "audit-table.csv").read_text()


def unversioned(audit):
    """As the first release wrote it: every null as `None`, and an infinity as text."""
    plain = audit.to_plain()

    def bare(value):
        if not isinstance(value, dict):
            return value
        text = value.get("value", "nan")
        return None if text == "nan" else text if "inf" in text else float(text)

    kept = [
        [k["position"], [[*map(bare, k["values"])], k["scores"], k["side"]]] for k in plain["kept"]
    ]
    same = {key: plain[key] for key in ("index", "findings", "exact")}
    return same | {"setting": list(plain["setting"].values())[:5], "kept": kept}


@pytest.mark.parametrize("name", ["lightgbm-2", "imputed-forest", "nulls-xgboost"])
def test_the_nulls_of_an_audit_without_a_version_are_told_apart(name, tmp_path):
    case = awkward.case(name)
    explainer = wp.Explainer(case.source, case.X)
    audit = wp.Audit.from_plain(unversioned(explainer.audit(case.X[:40])), explainer)
    found = {int(line[0]): line[1] for line in printed.report_rows(page_of(audit, tmp_path))}
    assert found == dict(enumerate(map(str, case.source.predict(case.X[:40]))))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", "ü", "c"], name="customer"),
        pd.Index([2**62 + 1, 5, 7]),
        pd.Index([0.5, np.nan, np.inf]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["bank", "loan"]),
        pd.DatetimeIndex(["2020-01-01", "2020-01-02 03:04", None], name="day"),
    ],
)
def test_row_labels_come_back(index):
    case = zoo.case("tree", 1)
    explainer = wp.Explainer(case.source)
    audit = explainer.audit(case.X[:3].set_axis(index))
    pd.testing.assert_frame_equal(through_json(audit, explainer).findings, audit.findings)


def test_labels_and_classes_that_json_lacks_come_back(tmp_path):
    days = [date(2020, 1, day) for day in (1, 2, 3)]
    X = pd.DataFrame({"day": days * 2, "band": pd.cut([1, 1, 1, 5, 5, 5], [0, 2, 9])})
    steps = make_pipeline(OrdinalEncoder(), DecisionTreeClassifier()).fit(X, [0, 1, 0, 0, 1, 1])
    thirds = wp.from_function(lambda point: Fraction(sum(point), 3), {"a": [0, 1], "b": [0, 1]})
    for explainer, rows in (wp.Explainer(steps, X), X), (wp.Explainer(thirds), wp.points(thirds)):
        audit = explainer.audit(rows)
        opened = through_json(audit, explainer)
        pd.testing.assert_frame_equal(opened.findings, audit.findings)
        assert page_of(opened, tmp_path) == page_of(audit, tmp_path)


def test_another_explainer_makes_no_false_report(tmp_path):
    case = zoo.case("xgboost", 1)
    audit = wp.Explainer(case.source).audit(case.X[:20])
    others = wp.Explainer(zoo.case("xgboost", 2).source), wp.Explainer(case.source, threshold=0.99)
    for other in others:
        with pytest.raises(wp.WhyproofError, match="same model, data and threshold"):
            page_of(through_json(audit, other), tmp_path)
    narrower = wp.Explainer(case.source, domain={"a": (0, 1)})
    assert "proved anew" in page_of(through_json(audit, narrower), tmp_path)
    with pytest.raises(wp.WhyproofError, match="pass the explainer that made it"):
        through_json(audit, wp.Explainer(zoo.case("xgboost", 1, features=3).source))


def test_damaged_and_later_data_is_refused_by_name(explainer):
    old = json.loads((FIRST / "audit.json").read_bytes())
    plain = wp.Audit.from_plain(old, explainer).to_plain()
    assert (plain["format"], plain["version"]) == ("whyproof-audit", 1)
    with pytest.raises(wp.WhyproofError, match=r"version 2 .* upgrade whyproof"):
        wp.Audit.from_plain(plain | {"version": 2}, explainer)
    damaged = [json.dumps(plain), {}, plain | {"index": [0]}, plain | {"kept": plain["kept"][1:]}]
    damaged += [each | {key: 7} for each in (old, plain) for key in ("findings", "setting", "kept")]
    for each in damaged:
        with pytest.raises(wp.WhyproofError, match="stored audit"):
            wp.Audit.from_plain(each, explainer)
