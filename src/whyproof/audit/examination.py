"""Everything that an audit finds out about one row."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.audit import findings
from whyproof.audit.scores import Scores
from whyproof.model.arrays import Bools
from whyproof.reasons.search import Search


def examine(
    search: Search, values: NDArray[Any], scores: Scores, names: Sequence[str], top: int
) -> dict[str, Any]:
    """A line of the findings, but for the prediction. Each question has the full time limit."""
    restart = search.question.deadline.restart

    def named(chosen: Bools) -> tuple[str, ...]:
        return tuple(compress(names, chosen.tolist()))

    reason = search.reason()
    restart()
    proved = search.relevance()
    relevant, irrelevant = proved.relevant, proved.irrelevant
    restart()
    top_sufficient = findings.top_sufficient(scores, top, search.is_sufficient)
    restart()
    sizes, is_decided = np.abs(values), not proved.undecided.any()
    return {
        **findings.against_relevance(scores, relevant, irrelevant, top)._asdict(),
        "top_sufficient": top_sufficient,
        "features_needed": findings.features_needed(scores, search.is_sufficient),
        "max_irrelevant": max(sizes[irrelevant].tolist(), default=None) if is_decided else None,
        "min_relevant": min(sizes[relevant].tolist(), default=None) if is_decided else None,
        "relevant": named(relevant),
        "irrelevant": named(irrelevant),
        "undecided": named(proved.undecided),
        "cited": tuple(names[at] for at in scores.ranked(scores.cited(top)[0])),
        "outranking": named(findings.outranking(scores, relevant, irrelevant)),
        "reason": named(reason.features),
        "reason_minimal": bool(reason.minimal),
    }
