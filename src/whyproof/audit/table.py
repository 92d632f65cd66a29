"""The findings of many rows as a frame, and what is counted from it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyproof.audit.findings import TESTS
from whyproof.model.arrays import Longs

#: Columns that hold a tuple of feature names.
FEATURE_SETS = ("relevant", "irrelevant", "undecided", "cited", "outranking", "reason")
#: The plotted pair: floats, or Fractions where scores are exact.
SIZES = ("max_irrelevant", "min_relevant")
COLUMNS = ("prediction", *TESTS, *SIZES, "features_needed", *FEATURE_SETS, "reason_minimal")


def findings_frame(
    columns: Mapping[str, Sequence[Any]], index: pd.Index, exact: bool
) -> pd.DataFrame:
    """The frame of `COLUMNS`, from lists in which `None` stands for undecided."""
    types: dict[str, Any] = {
        "prediction": None,
        "features_needed": "Int64",
        "reason_minimal": bool,
        **dict.fromkeys(TESTS, "boolean"),
        **dict.fromkeys(SIZES, object if exact else float),
        **dict.fromkeys(FEATURE_SETS, object),
    }
    frame = pd.DataFrame({name: pd.Series(columns[name], dtype=types[name]) for name in COLUMNS})
    return frame.set_axis(index)


def count_tests(findings: pd.DataFrame) -> pd.DataFrame:
    """Per test: the rows in which it is true, false and undecided."""
    tests = findings[list(TESTS)]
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


def worst_first(findings: pd.DataFrame) -> Longs:
    """Positions by the gravest finding, then by how far an irrelevant feature leads."""
    gravest = ["irrelevant_cited", "irrelevant_first", "outranks", "relevant_unscored"]
    found = [findings[test].to_numpy(dtype=bool, na_value=False) for test in gravest]
    high, low = (findings[size].to_numpy(dtype=float, na_value=np.nan) for size in SIZES)
    lead = np.nan_to_num(high - low, nan=-np.inf)
    return np.lexsort((-lead, *(~each for each in reversed(found))))
