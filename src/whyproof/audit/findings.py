"""The tests of one row's scores against its proofs.

Each test is `True` or `False` only if that holds however the undecided features turn out and
wherever the scores lie within their errors. Otherwise it is `None`.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whyproof.audit.scores import Scores
from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools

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


def outranking(scores: Scores, relevant: Bools, irrelevant: Bools) -> Bools:
    """The irrelevant features whose absolute score is surely above a relevant feature's."""
    least, greatest = scores.sizes
    return irrelevant & (least > greatest[relevant].min(initial=np.inf))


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
