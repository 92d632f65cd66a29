"""The findings of many rows as a frame, and what is counted from it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyproof.audit.findings import FAULTS, SCORE_TESTS, TESTS
from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Floats
from whyproof.model.features import Feature, NumericFeature
from whyproof.model.model import Model
from whyproof.model.offsets import inputs_of
from whyproof.model.rows import Rows

_PROVED_SETS = ("relevant", "irrelevant", "undecided", "cited", "outranking", "reason")
#: Columns that hold a tuple of the names of features or groups.
FEATURE_SETS = (*_PROVED_SETS, "stronger")
#: The plotted pair: floats, or Fractions where scores are exact.
SIZES = ("max_irrelevant", "min_relevant")
#: Of the cited codes, the strongest found, the same for everyone, and codes drawn at random.
STRENGTHS = ("strength", "best_strength", "form_strength", "random_strength")
#: The columns that every audit has, and those that are measured on an explainer's data.
PROVED = ("prediction", *TESTS, *SIZES, "features_needed", *_PROVED_SETS, "reason_minimal")
MEASURED = ("weak_cited", STRENGTHS[0], "stronger", *STRENGTHS[1:])
#: Every test, and those that count against the codes when they are true.
ALL_TESTS, ALL_FAULTS = (*TESTS, "weak_cited"), (*FAULTS, "weak_cited")
#: Codes are weak if others are stronger by more than this. As a fraction it compares exactly.
WEAKER_BY = Fraction(1, 10)
#: The most rows that a report details.
DETAILED_ROWS = 200


class KeptRow(NamedTuple):
    """What a report needs of a row.

    Attributes
    ----------
    values
        The row as it was read, each value in its own type. Pass it on through `one_row`.
    scores
        One for each feature or group, or none if codes were audited.
    side
        The sign of the scores in favour of the prediction.
    output
        The model's last additive output, by which the model is recognised later, if it is known.
    """

    values: list[Any]
    scores: list[float]
    side: int
    output: float | None


def without_dropped(model: Model, values: Sequence[Any]) -> list[Any]:
    """A row's values, with `None` in each column that a Pipeline drops."""
    offset = [False] * (len(inputs_of(model)) - len(model.features))
    pairs = zip(values, [*model.is_dropped.tolist(), *offset], strict=True)
    return [None if is_dropped else value for value, is_dropped in pairs]


def one_row(model: Model, kept: Sequence[Any]) -> Rows:
    """Values that were read before, as a row that no `Layout` will read again.

    A dropped column gets a value that the Pipeline's steps accept, since any has the same effect.
    """
    values = list(kept)
    for at in np.flatnonzero(model.is_dropped).tolist():
        values[at] = _accepted_value(model.features[at])
    columns = [np.fromiter([v], v.dtype if isinstance(v, np.number) else object) for v in values]
    return Rows(tuple(each.name for each in inputs_of(model)), columns, pd.RangeIndex(1))


def _accepted_value(feature: Feature) -> Any:
    if isinstance(feature, NumericFeature):
        return np.clip(0.0, feature.lowest, feature.highest)
    return next(iter(feature.categories), np.nan)


def columns_of(has_data: bool) -> tuple[str, ...]:
    """The columns of the findings."""
    return (*PROVED, *MEASURED) if has_data else PROVED


def applicable_tests(findings: pd.DataFrame, has_scores: bool) -> list[str]:
    """The tests that were made: `weak_cited` takes data, and most others take scores."""
    return [
        test for test in ALL_TESTS if test in findings and (has_scores or test not in SCORE_TESTS)
    ]


def check_applies(test: str, has_data: bool, has_scores: bool) -> None:
    """Refuse a test that an audit does not make, whose rate of zero would pass for good news."""
    if test not in ALL_TESTS:
        raise WhyproofError(f"there is no finding {test!r}; choose from {listing(ALL_TESTS)}.")
    if test in MEASURED and not has_data:
        raise WhyproofError(
            f"{test} is measured on other rows; give the Explainer training rows as data (on the "
            "command line, --train)."
        )
    if test in SCORE_TESTS and not has_scores:
        raise WhyproofError(
            f"{test} is not applicable to codes, which have no scores; choose irrelevant_cited, "
            "weak_cited or top_sufficient."
        )


def findings_frame(
    columns: Mapping[str, Sequence[Any]], index: pd.Index, exact: bool
) -> pd.DataFrame:
    """The frame of the findings, from lists in which `None` stands for undecided."""
    types: dict[str, Any] = {
        "prediction": None,
        "features_needed": "Int64",
        "reason_minimal": bool,
        **dict.fromkeys(ALL_TESTS, "boolean"),
        **dict.fromkeys(STRENGTHS, float),
        **dict.fromkeys(SIZES, object if exact else float),
        **dict.fromkeys(FEATURE_SETS, object),
    }
    names = columns_of(has_data=MEASURED[0] in columns)
    frame = pd.DataFrame({name: pd.Series(columns[name], dtype=types[name]) for name in names})
    return frame.set_axis(index)


def joined_findings(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The findings of consecutive rows. Those audited without data have no measurements."""
    findings = pd.concat([part for part in parts if len(part)] or parts[:1])
    if "stronger" in findings:
        findings["stronger"] = [
            each if isinstance(each, tuple) else () for each in findings["stronger"]
        ]
    return findings


def count_tests(findings: pd.DataFrame, has_scores: bool) -> pd.DataFrame:
    """Per test that applies: the rows in which it is true, false and undecided."""
    tests = findings[applicable_tests(findings, has_scores)]
    counts = {"true": tests.sum(), "false": (~tests).sum(), "undecided": tests.isna().sum()}
    return pd.DataFrame(counts).astype(int)


def count_faults(findings: pd.DataFrame) -> pd.DataFrame:
    """Per feature at fault, worst first: the rows in which it is irrelevant yet cited or ahead."""
    pairs = zip(findings["cited"], findings["irrelevant"], strict=True)
    cited = Counter(name for cited, irrelevant in pairs for name in cited if name in irrelevant)
    outranking = Counter(name for names in findings["outranking"] for name in names)
    names = sorted(cited | outranking, key=lambda name: (-cited[name], -outranking[name], name))
    counts = [(cited[name], outranking[name]) for name in names]
    return pd.DataFrame(counts, index=names, columns=["cited", "outranking"], dtype=int)


def worth_keeping(findings: pd.DataFrame) -> list[int]:
    """The positions of the rows that a report details."""
    return worst_first(findings)[:DETAILED_ROWS]


def worst_first(findings: pd.DataFrame) -> list[int]:
    """The positions of all rows, in the order of a report.

    First come those that cite an irrelevant feature, and then those with the weakest codes. Others
    go by the gravest finding, and then by how far an irrelevant feature leads.
    """

    def column(name: str, missing: float) -> Floats:
        if name not in findings:
            return np.full(len(findings), missing)
        return findings[name].to_numpy(dtype=float, na_value=missing)

    weakness = column("weak_cited", 0.0) * (column("best_strength", 0.0) - column("strength", 0.0))
    lead = np.nan_to_num(column(SIZES[0], np.nan) - column(SIZES[1], np.nan), nan=-np.inf)
    lesser = (column(test, 0.0) for test in ("irrelevant_first", "outranks", "relevant_unscored"))
    gravity = np.array([column("irrelevant_cited", 0.0), weakness, *lesser, lead])
    return np.lexsort(-gravity[::-1]).tolist()
