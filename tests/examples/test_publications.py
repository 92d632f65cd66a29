import itertools
import json
import math
import re
import shutil
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest

import brute
import diagrams
import whyproof as wp
from whyproof import examples
from whyproof.examples.experiments import Study, variations
from whyproof.examples.ledger import Ledger, Misprint
from whyproof.examples.reproduce import reproduce


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "publications"


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def embedded(path):
    return getattr(examples, path.removeprefix("models/").removesuffix(".json"))()


def test_the_embedded_classifiers_are_the_published_ones(folder):
    paths = sorted((folder / "models").glob("*.json"))
    assert len(paths) == 9
    for path in paths:
        space, model = diagrams.space(json.loads(path.read_text())), embedded(path.name)
        assert wp.points(model).equals(space.points)
        assert model.predict(space.points).tolist() == space.predictions.tolist()


def test_every_instance_is_met_exactly(folder, expected):
    for instance in expected["instances"]:
        for model in (wp.load(folder / instance["model"]), embedded(instance["model"])):
            explainer, row = wp.Explainer(model), instance["row"]
            assert model.predict([row])[0] == instance["prediction"]
            values = explainer.attribute([row], exact=True).values[0]
            assert values.tolist() == list(map(Fraction, instance["shapley"]))
            np.testing.assert_allclose(
                explainer.attribute([row]).values[0], values.astype(float), atol=1e-14
            )
            for kind in ("reasons", "contrasts"):
                found = [list(each.features) for each in getattr(explainer, kind)(row)]
                assert sorted(found) == sorted(instance[kind])


def test_every_audit_is_met_exactly_and_the_scores_to_four_decimals(folder, expected):
    for audit in expected["audits"]:
        model = wp.load(folder / audit["model"])
        rows = wp.points(model) if audit["rows"] == "all" else pd.read_csv(folder / audit["rows"])
        explainer = wp.Explainer(model, time_limit=None)
        findings = explainer.audit(rows).findings[["outranks", "tied"]]
        assert not findings.isna().any(axis=None)
        assert [len(rows), *findings.sum()] == [audit["count"], audit["outranks"], audit["tied"]]
        if audit["rows"] != "all":
            scores = pd.read_csv(folder / audit["rows"].replace(".rows", ".scores"), dtype=str)
            gaps = explainer.attribute(rows, exact=True).values - scores.map(Fraction).to_numpy()
            assert np.abs(gaps).max() <= Fraction(5, 10**5)


def test_the_screening_table():
    game = examples.screening()
    lines = {
        wp.Symmetric(): "-1/30 43/600 101/120",
        wp.Orders([("B", "C", "A")]): "-1/100 1/10 79/100",
        wp.Tiers(..., ["C"]): "-1/20 1/10 83/100",
    }
    for ordering, values in lines.items():
        assert game.attribute(ordering, exact=True) == dict(
            zip("ABC", map(Fraction, values.split()), strict=True)
        )
    ends = [str(end) for name in "ABC" for end in game.ranges(exact=True)[name]]
    assert ends == ["-1/20", "-1/100", "3/100", "1/10", "79/100", "22/25"]


@pytest.mark.parametrize("features", [2, 3, 5])
def test_the_first_two_classifiers_follow_their_formulas(features):
    def first(x):
        return 1 if x[0] else max((at + 1 for at in range(1, features) if x[at]), default=0)

    def second(x):
        return 1 if x[0] else 2 * (set(x[1:]) == {2})

    for model, formula, size in ((examples.kappa1, first, 2), (examples.kappa2, second, 3)):
        every = list(itertools.product((0, 1), *[range(size)] * (features - 1)))
        assert len(wp.points(model(features))) == len(every)
        assert model(features).predict(every).tolist() == list(map(formula, every))


def test_a_reason_among_two_to_the_sixty_paths():
    parity, majority = (lambda ones: ones % 2), (lambda ones: int(ones > 30))
    for label, size in ((parity, 60), (majority, 31)):
        reason = wp.Explainer(wp.from_dict(diagrams.counter(60, label))).why([1] * 60)
        assert (len(reason.features), reason.minimal) == (size, True)


def test_the_reproduction_differs_only_by_the_errata():
    text = reproduce()
    assert text.endswith("fall under 9 errata, and 0 differ otherwise.")
    assert re.search(r"Sv\(3\) +5/27 +-5/27 +ERRATUM", text)
    assert re.search(r"meningitis: an irrelevant feature outranks +151 +151 +ok", text)
    assert re.search(r"watermelon: an irrelevant feature outranks +80 +82 +ERRATUM", text)
    assert "Section 6 was left out" in text


def test_the_reproduction_with_diagrams_and_figures(folder, tmp_path):
    text = reproduce(folder / "diagrams", tmp_path / "new" / "figures")
    assert text.endswith("fall under 10 errata, and 0 differ otherwise.")
    assert re.search(r"postoperative +66 +66 +28 +22 .* ERRATUM", text)
    pictures = list((tmp_path / "new" / "figures").iterdir())
    assert len(pictures) == 16
    assert all(path.read_bytes().startswith(b"\x89PNG") and str(path) in text for path in pictures)


def test_bad_folders_are_refused_before_any_work(folder, tmp_path):
    with pytest.raises(wp.WhyproofError, match=r"lacks car\.json, car\.rows\.csv"):
        reproduce(diagrams=tmp_path)
    for name in ("car.json", "car.rows.csv"):
        shutil.copyfile(folder / "diagrams" / name, tmp_path / name)
    (tmp_path / "car.scores.csv").write_text("buying;maint\n1;2\n")
    with pytest.raises(wp.WhyproofError, match=r"car\.scores\.csv must be a comma-separated"):
        reproduce(diagrams=tmp_path)
    header = "buying,maint,doors,persons,lug_boot,safety\n"
    for line, message in (("0,1,2,3,4,5,6", "saw 7"), ("0,1,2,3,4,inf", "a finite number")):
        (tmp_path / "car.scores.csv").write_text(header + line)
        with pytest.raises(wp.WhyproofError, match=message):
            reproduce(diagrams=tmp_path)
    with pytest.raises(wp.WhyproofError, match="cannot make the folder"):
        reproduce(figures=tmp_path / "car.json")


def test_the_ledger_marks_a_difference_that_is_no_erratum():
    ledger, third = Ledger(None), Fraction(1, 3)
    printed = [Decimal("0.333"), Decimal("0.334"), Misprint(3, "inverted."), None, third]
    ledger.claims("Thirds", [("a third", value, third) for value in printed])
    assert ledger.text().endswith("2 agree, 1 fall under 1 errata, and 1 differ otherwise.")
    assert re.search(r"0\.334 +DIFFERS\n.* 3 +ERRATUM 1\n(.*\n)+Erratum 1: inverted", ledger.text())


def test_section_seven_against_the_definitions():
    model, ledger = examples.watermelon(), Ledger(None)
    variations(ledger, {"watermelon": Study.of(model)})
    space = brute.Space(model.predict, {f.name: f.categories for f in model.features})
    every = list(space.points.itertuples(index=False, name=None))
    classes = space.predictions.reshape([len(f.categories) for f in model.features])
    coalitions = brute.subsets(6)

    def outranks(average, relevant):
        value = {known: average(known) for known in coalitions}
        size = [
            abs(
                sum((value[s | {i}] - value[s]) / math.comb(5, len(s)) for s in value if i not in s)
            )
            for i in range(6)
        ]
        return any(size[i] > size[j] + 1e-9 for j in relevant for i in set(range(6)) - relevant)

    smallest = baseline = 0
    for number, row in enumerate(every):
        truth = space.at(number)

        def average(known, other, row=row):
            return classes[tuple(row[at] if at in known else other for at in range(6))].mean()

        least = min(map(len, truth.reasons))
        in_smallest = set().union(*(each for each in truth.reasons if len(each) == least))
        smallest += outranks(partial(average, other=slice(None)), in_smallest)
        baseline += outranks(partial(average, other=0), truth.relevant)
    assert re.search(rf"watermelon +80 +{smallest} +yes", ledger.text())
    assert re.search(rf"baseline: first point +486 +{baseline} ", ledger.text())
