"""The findings of a row inside a model's rounding margin, whose prediction itself is undecided."""

from collections.abc import Sequence
from typing import Any

from whyproof.audit.table import ALL_TESTS, SIZES


def borderline_findings(names: Sequence[str], cited: Sequence[int]) -> dict[str, Any]:
    """What `examine` would give, with every test and every unit undecided, and no reason."""
    return {
        **dict.fromkeys((*ALL_TESTS, *SIZES, "features_needed")),
        **dict.fromkeys(("relevant", "irrelevant", "outranking", "reason"), ()),
        "undecided": tuple(names),
        "cited": tuple(names[at] for at in cited),
        "reason_minimal": False,
    }
