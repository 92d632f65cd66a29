"""The cheapest reason or contrast, as an implicit hitting set.

A sufficient set must meet every flipping set, and the other way round. So a walk proposes sets
that meet all known ones and beat the best so far, and the oracle judges each. A refusal adds a
set to meet, and the walk goes on from where it stands.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from whyproof.errors import TimeLimit
from whyproof.reasons.evidence import Evidence, Found
from whyproof.reasons.family import Mask, members
from whyproof.reasons.walk import Walk

#: Refused contrasts after which each refusal is worth growing into a whole reason.
PLAIN_REFUSALS = 64


def cost_of(mask: Mask, prices: Sequence[int]) -> int:
    """The sum of the members' prices."""
    return sum(prices[k] for k in members(mask))


def cheapest_reason(evidence: Evidence, prices: Sequence[int], best: Found) -> Found:
    """A cheapest reason; when time is up, the best sufficient set so far, from `best` on."""
    dearest_first = evidence.features[np.argsort(np.negative(prices), kind="stable")]
    with suppress(TimeLimit):
        walk = Walk(prices, evidence.question.deadline, cost_of(best.proved(), prices) - 1)
        while (fixed := _next_sufficient(evidence, walk)) is not None:
            best = evidence.reason_within(fixed, dearest_first)
            walk.most_cost = cost_of(best.proved(), prices) - 1
        return best._replace(optimal=True)
    return best


def smallest_reason_with(evidence: Evidence, size: int, candidate: int, held: bool) -> Mask | None:
    """A reason of the least `size` that holds the candidate, or lacks it. Raises `TimeLimit`."""
    walk = Walk([1] * evidence.count, evidence.question.deadline, size)
    walk.require(candidate, held)
    return _next_sufficient(evidence, walk)


def _next_sufficient(evidence: Evidence, walk: Walk) -> Mask | None:
    while True:  # proving each flipping set minimal would cost more than it saves
        fixed = walk.propose(evidence.flipping)
        if fixed is None or evidence.flip(evidence.everything & ~fixed) is None:
            return fixed


def cheaper_contrasts(evidence: Evidence, walk: Walk, prices: Sequence[int]) -> Iterator[Found]:
    """Ever cheaper contrasts within the walk's limits. Raises `TimeLimit`."""
    refusals = 0
    while (free := walk.propose(evidence.sufficient)) is not None:
        flipping = evidence.flip(free)
        if flipping is not None:
            found = evidence.contrast_within(flipping)
            yield found
            walk.most_cost = cost_of(found.proved(), prices) - 1
        elif (refusals := refusals + 1) > PLAIN_REFUSALS:
            evidence.reason_within(evidence.everything & ~free)
