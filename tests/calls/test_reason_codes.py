"""Reason codes, against a brute force on the source's own predictor."""

import numpy as np
import pandas as pd
import pytest

import brute
import loans
import whyproof as wp
import zoo

GROUPS = {"Too little saved": ["a", "d"], "Short history": ["e"]}


def codes_of(line):
    return line.filter(like="code_").dropna().tolist()


def relevant_units(case, point, units, tolerance):
    """From the definition: the units in some minimal set of units whose change can flip."""
    unit_of = {name: unit for unit, members in units.items() for name in members}
    changes = case.space.at(point, tolerance).changes
    by_unit = {frozenset(unit_of[name] for name in case.space.named(each)) for each in changes}
    return set().union(*brute.minimal(by_unit))


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize(
    ("kind", "classes"), [("xgboost", 2), ("forest", 3), ("lightgbm", 0), ("tree", 2)]
)
def test_codes_favour_are_relevant_and_are_no_weaker_than_the_top(kind, classes, groups):
    case = zoo.case(kind, 6, classes, features=5, trees=8)
    tolerance = None if classes else 0.3
    explainer = wp.Explainer(case.source, case.X, domain=case.values, tolerance=tolerance)
    X = case.space.points[::131]
    attribution = explainer.attribute(X, groups=groups)
    units = {name: (groups or {}).get(name, [name]) for name in attribution.feature_names}
    frame = explainer.reason_codes(X, top=2, groups=groups)
    pd.testing.assert_frame_equal(frame, explainer.reason_codes(X, attribution, top=2))
    assert frame.index.equals(X.index)
    assert frame["prediction"].tolist() == case.source.predict(X).tolist()

    def strength(row, codes):
        names = [name for code in codes for name in units[code]]
        return brute.strength(case.source.predict, case.X, row, names, tolerance)

    for values, (point, line) in zip(attribution.values, frame.iterrows(), strict=True):
        side = np.sign(values.sum()) if not classes else 1 if line.prediction else -1
        favour = values[:, line.prediction] if values.ndim == 2 else side * values
        scores = pd.Series(favour, list(units)).sort_values(ascending=False, kind="stable")
        relevant = relevant_units(case, point, units, tolerance)
        qualifying = [name for name, score in scores.items() if score > 1e-9 and name in relevant]
        codes, row = codes_of(line), X.loc[[point]]
        assert codes == [name for name in qualifying if name in codes]
        assert len(codes) == min(2, len(qualifying))
        assert line.strength == strength(row, codes) >= strength(row, qualifying[:2])


def test_a_barred_code_is_withheld_where_it_would_have_been_cited():
    case = zoo.case("xgboost", 6, features=5, trees=8)
    explainer = wp.Explainer(case.source, case.X)
    free = explainer.reason_codes(case.X, top=2)
    barred = free["code_1"].mode()[0]
    frame = explainer.reason_codes(case.X, top=2, never=[barred])
    for (_, was), (_, now) in zip(free.iterrows(), frame.iterrows(), strict=True):
        assert barred not in codes_of(now)
        assert now.withheld == ((barred,) if barred in codes_of(was) else ())
        assert now.withheld or codes_of(now) == codes_of(was)


def test_only_keeps_the_rows_with_one_prediction_whatever_the_other_rows():
    X, model = loans.loans().set_axis(range(500, 620)), loans.fitted()
    explainer = wp.Explainer(model, X)
    every = explainer.reason_codes(X)
    for attribution in None, explainer.attribute(X).to_frame():
        declined = explainer.reason_codes(X, attribution, only=1)
        pd.testing.assert_frame_equal(declined, every[model.predict(X) == 1])
    none = explainer.reason_codes(X[model.predict(X) == 0], only=1)
    assert (len(none), list(none)) == (0, list(every))
    assert every.attrs["comparison"] == "all 120 rows of data"


def test_details_give_the_rows_values_of_tested_features():
    X, model = loans.loans().astype({"income": "float32"}), loans.fitted()
    groups = {"Money": ["income", "open loans"]}
    frame = wp.Explainer(model, X).reason_codes(X, groups=groups)
    tested = set(model.get_booster().get_score())
    seen = set()
    for label, line in frame.iterrows():
        for place, code in enumerate(codes_of(line), 1):
            values = {
                name: X.loc[label, name] for name in groups.get(code, [code]) if name in tested
            }
            texts = {
                n: "missing" if pd.isna(v) else str(v).removesuffix(".0") for n, v in values.items()
            }
            texts = {
                n: repr(t) if t in ("None", "<script>", "=1+1") else t for n, t in texts.items()
            }
            assert line[f"detail_{place}"] == ", ".join(f"{n} is {t}" for n, t in texts.items())
            seen.add(code)
    assert seen == {"Money", "age", "region"}
    assert frame["detail_4"].isna().all()


def test_bad_input_is_refused_with_the_cause():
    case = zoo.case("xgboost", 6, features=5, trees=8)
    explainer, X = wp.Explainer(case.source, case.X), case.X[:3]
    wrong = {
        "never names the unknown feature 'z'": {"never": ["z"]},
        "never names 'a', which is in the group": {"never": "a", "groups": GROUPS},
        "'a' is in the groups": {"groups": {"g": ["a"], "h": ["a", "b"]}},
        "only is 'decline'; choose from 0, 1": {"only": "decline"},
        "top is 0": {"top": 0},
        "other rows": {"attribution": explainer.attribute(case.X[3:6])},
    }
    for message, arguments in wrong.items():
        with pytest.raises(wp.WhyproofError, match=message):
            explainer.reason_codes(X, **arguments)
    with pytest.raises(wp.WhyproofError, match="training rows as data"):
        wp.Explainer(case.source).reason_codes(X)
