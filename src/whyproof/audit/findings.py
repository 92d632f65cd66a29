"""The tests of one row's scores against its proofs.

Each test is `True` or `False` only if that holds however the undecided features turn out and
wherever the scores lie within their errors. Otherwise it is `None`.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.audit.scores import Scores
from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools
from whyproof.reasons.row_search import RowSearch

#: Proves a set of features sufficient or not; may raise `TimeLimit`.
IsSufficient = Callable[[Bools], bool]


class RelevanceTests(NamedTuple):
    """The findings that compare scores with relevance."""

    outranks: bool | None
    tied: bool | None
    irrelevant_first: bool | None
    irrelevant_scored: bool | None
    relevant_unscored: bool | None
    irrelevant_cited: bool | None


#: The tests that count against an attribution when they are true.
FAULTS = RelevanceTests._fields
#: The boolean columns of `Audit.findings`.
TESTS = (*FAULTS, "top_sufficient")
#: The tests that say nothing about codes that come without scores.
SCORE_TESTS = tuple(test for test in FAULTS if test != "irrelevant_cited")


def examine(
    search: RowSearch,
    values: NDArray[Any],
    scores: Scores,
    names: Sequence[str],
    top: int,
    thorough: bool = True,
) -> dict[str, Any]:
    """A line of the findings, but for the prediction. Each question has the full time limit."""
    scope, restart = search.query.scope, search.query.deadline.restart

    def is_sufficient(fixed: Bools) -> bool:
        return search.is_sufficient(fixed[scope.tested])

    def named(chosen: Bools) -> tuple[str, ...]:
        return tuple(compress(names, chosen.tolist()))

    reason = search.reason()
    restart()
    for unit in () if thorough else scores.ranked(scores.cited(top)[1]):
        search.is_relevant(unit)
    proved = search.relevance()
    relevant, undecided = scope.spread(proved.relevant), scope.spread(proved.undecided)
    irrelevant = ~relevant & ~undecided
    restart()
    is_top_sufficient = top_sufficient(scores, top, is_sufficient)
    restart()
    sizes, is_decided = np.abs(values), not undecided.any()
    least, greatest = scores.sizes
    outranking = irrelevant & (least > greatest[relevant].min(initial=np.inf))
    return {
        **against_relevance(scores, relevant, irrelevant, top)._asdict(),
        "top_sufficient": is_top_sufficient,
        "features_needed": features_needed(scores, is_sufficient),
        "max_irrelevant": max(sizes[irrelevant].tolist(), default=None) if is_decided else None,
        "min_relevant": min(sizes[relevant].tolist(), default=None) if is_decided else None,
        "relevant": named(relevant),
        "irrelevant": named(irrelevant),
        "undecided": named(undecided),
        "cited": tuple(names[at] for at in scores.ranked(scores.cited(top)[0])),
        "outranking": named(outranking),
        "reason": named(scope.spread(reason.features)),
        "reason_minimal": bool(reason.minimal),
    }


def examine_codes(
    search: RowSearch, cited: Sequence[int], names: Sequence[str], thorough: bool = True
) -> dict[str, Any]:
    """As `examine`, for units that were cited without scores."""
    values = np.zeros(len(names))
    values[list(cited)] = 1
    line = examine(
        search, values, Scores(values, np.zeros(len(names))), names, len(cited), thorough
    )
    needing_scores = (*SCORE_TESTS, "features_needed", "max_irrelevant", "min_relevant")
    given = tuple(names[at] for at in cited)
    return line | dict.fromkeys(needing_scores) | {"cited": given, "outranking": ()}


def against_relevance(
    scores: Scores, relevant: Bools, irrelevant: Bools, top: int
) -> RelevanceTests:
    """Compare the scores with what is proved relevant and proved irrelevant."""
    least, greatest = scores.sizes
    may_be_relevant, may_be_irrelevant = ~irrelevant, ~relevant
    surely_cited, maybe_cited = scores.cited(top)

    # Bounds on three absolute scores. Over an empty set they make each comparison false.
    irrelevant_low = least[irrelevant].max(initial=-np.inf)
    irrelevant_high = greatest[may_be_irrelevant].max(initial=-np.inf)
    weakest_low = least[may_be_relevant].min(initial=np.inf)
    weakest_high = greatest[relevant].min(initial=np.inf)
    strongest_low = least[relevant].max(initial=-np.inf)
    strongest_high = greatest[may_be_relevant].max(initial=-np.inf)

    outranks = irrelevant_low > weakest_high
    return RelevanceTests(
        outranks=_verdict(outranks, irrelevant_high <= weakest_low),
        tied=_verdict(
            irrelevant_low == irrelevant_high == weakest_low == weakest_high,
            outranks or irrelevant_high < weakest_low,
        ),
        irrelevant_first=_verdict(
            relevant.any() and irrelevant_low > strongest_high,
            irrelevant.all() or irrelevant_high <= strongest_low,
        ),
        irrelevant_scored=_verdict(irrelevant_low > 0, irrelevant_high <= 0),
        relevant_unscored=_verdict(weakest_high == 0, weakest_low > 0),
        irrelevant_cited=_verdict(
            (surely_cited & irrelevant).any(), not (maybe_cited & may_be_irrelevant).any()
        ),
    )


def top_sufficient(scores: Scores, top: int, is_sufficient: IsSufficient) -> bool | None:
    """Whether the cited features force the prediction."""
    surely, maybe = scores.cited(top)
    try:
        if not is_sufficient(maybe):
            return False
        return True if (surely == maybe).all() or is_sufficient(surely) else None
    except TimeLimit:
        return None


def features_needed(scores: Scores, is_sufficient: IsSufficient) -> int | None:
    """The length of the shortest sufficient head of the ranking."""
    lengths = range(len(scores.value))
    try:
        shortest = bisect_left(lengths, True, key=lambda n: is_sufficient(scores.head(n)[1]))
        surely, maybe = scores.head(shortest)
        return shortest if (surely == maybe).all() or is_sufficient(surely) else None
    except TimeLimit:
        return None


def _verdict(holds: object, fails: object) -> bool | None:
    return True if holds else False if fails else None
