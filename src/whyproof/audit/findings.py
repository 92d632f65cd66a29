"""The tests of one row's scores against its proofs.

Each test is `True` or `False` only if that holds however the undecided features turn out and
wherever the scores lie within their errors. Otherwise it is `None`.

So a row seldom needs all its features decided. Its cited ones get a search each. Then the search
goes on with those on which a test still hangs: one irrelevant feature that outranks a relevant one
settles three tests at once.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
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
#: The work that a row of an ensemble may take for cited units that their own searches left open,
#: and again for the other tests, as a `Budget` counts it: each about a second at most.
WORK_PER_ROW = 800_000


def examine(
    search: RowSearch,
    values: NDArray[Any],
    scores: Scores,
    names: Sequence[str],
    top: int,
    thorough: bool,
) -> dict[str, Any]:
    """A line of the findings, but for the prediction. Each question has the full time limit.

    The sizes and `outranking` are of the units that are proved relevant or irrelevant. Deciding
    more of them can only widen the gap between the sizes.
    """
    surely_cited, maybe_cited = scores.cited(top)
    worth = partial(worth_deciding, scores, top)
    line, relevant, irrelevant = _proofs(search, names, scores.ranked(maybe_cited), worth, thorough)
    is_sufficient, restart = partial(_is_sufficient, search), search.query.deadline.restart
    is_top_sufficient = top_sufficient(scores, top, is_sufficient)
    restart()
    sizes, (least, greatest) = np.abs(values), scores.sizes
    outranking = irrelevant & (least > greatest[relevant].min(initial=np.inf))
    return line | {
        **against_relevance(scores, relevant, irrelevant, top)._asdict(),
        "top_sufficient": is_top_sufficient,
        "features_needed": features_needed(scores, is_sufficient),
        "max_irrelevant": max(sizes[irrelevant].tolist(), default=None),
        "min_relevant": min(sizes[relevant].tolist(), default=None),
        "cited": tuple(names[at] for at in scores.ranked(surely_cited)),
        "outranking": _named(names, outranking),
    }


def examine_codes(
    search: RowSearch, cited: Sequence[int], names: Sequence[str], thorough: bool
) -> dict[str, Any]:
    """As `examine`, for units that were cited without scores."""
    line, relevant, irrelevant = _proofs(search, names, cited, None, thorough)
    is_cited, is_top_sufficient = np.isin(np.arange(len(names)), cited), None
    with suppress(TimeLimit):
        is_top_sufficient = _is_sufficient(search, is_cited)
    return line | {
        **dict.fromkeys((*SCORE_TESTS, "features_needed", "max_irrelevant", "min_relevant")),
        "irrelevant_cited": _verdict(irrelevant[is_cited].any(), relevant[is_cited].all()),
        "top_sufficient": is_top_sufficient,
        "cited": tuple(names[at] for at in cited),
        "outranking": (),
    }


def _proofs(
    search: RowSearch,
    names: Sequence[str],
    cited: Sequence[int],
    worth: Callable[[Bools, Bools], Bools] | None,
    thorough: bool,
) -> tuple[dict[str, Any], Bools, Bools]:
    """The columns that need no scores, and the units that are proved relevant and irrelevant."""
    scope, restart = search.query.scope, search.query.deadline.restart
    reason = search.reason()
    restart()
    for unit in cited:
        search.is_relevant(unit)
    if thorough or search.is_single_graph:
        search.decide_needed(lambda relevant, irrelevant: ~relevant & ~irrelevant, None)
    else:
        # Where no feature can be refuted, a long search seldom decides a test.
        work = WORK_PER_ROW if search.query.query.is_linear else WORK_PER_ROW // 3
        for needed in filter(None, [partial(_open_citations, list(cited)), worth]):
            search.decide_needed(needed, work)
    restart()
    proved = search.relevance_so_far()
    relevant, undecided = scope.spread(proved.relevant), scope.spread(proved.undecided)
    irrelevant = ~relevant & ~undecided
    line = {
        "relevant": _named(names, relevant),
        "irrelevant": _named(names, irrelevant),
        "undecided": _named(names, undecided),
        "reason": _named(names, scope.spread(reason.features)),
        "reason_minimal": bool(reason.minimal),
    }
    return line, relevant, irrelevant


def _open_citations(cited: list[int], relevant: Bools, irrelevant: Bools) -> Bools:
    """The cited units that are undecided, unless another is irrelevant already."""
    is_open = np.zeros_like(relevant)
    is_open[cited] = not irrelevant[cited].any()
    return is_open & ~relevant


def _is_sufficient(search: RowSearch, fixed: Bools) -> bool:
    return search.is_sufficient(fixed[search.query.scope.tested])


def _named(names: Sequence[str], chosen: Bools) -> tuple[str, ...]:
    return tuple(compress(names, chosen.tolist()))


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


def worth_deciding(scores: Scores, top: int, relevant: Bools, irrelevant: Bools) -> Bools:
    """The undecided units on which a test still hangs, but for `irrelevant_cited`."""
    tests = against_relevance(scores, relevant, irrelevant, top)
    undecided, (least, greatest) = ~relevant & ~irrelevant, scores.sizes
    if None in (tests.outranks, tests.tied, tests.irrelevant_scored):
        return undecided
    worth = np.zeros_like(undecided)
    if tests.irrelevant_first is None:
        worth |= greatest >= least[relevant].max(initial=0)
    if tests.relevant_unscored is None:
        worth |= least == 0
    return worth & undecided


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
