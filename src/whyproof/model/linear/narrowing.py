"""Real numbers that reach a goal, within one interval for each sloped feature.

**Idea.** Interval branch and bound. A part is dropped if even its optimistic sums fall short (see
`intervals`). In the others, each number that all sums want at the same end goes there, two points
are tried, and the interval about which the sums disagree most is halved.

**Guarantee.** Numbers that are returned reach the goal. Only so many parts are kept, so finding
none is a proof only if no part had to be left out.

**Cost.** Three calls of the curves in each round. Mostly the first round settles it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Floats
from whyproof.model.linear.intervals import better_ends, conflicts, dividers
from whyproof.model.linear.slopes import Slopes
from whyproof.runtime.deadline import Deadline

#: The most parts that are kept, and the rounds for each feature. Both affect only speed.
MOST_PARTS, ROUNDS = 64, 48


class Aim(NamedTuple):
    """What is sought: sums for which `is_reached`, which stays so as they go in the `directions`.

    It is given sums with the products' errors added in those directions, or against them if the
    goal must be reached `surely`.
    """

    is_reached: Callable[[Floats], Bools]
    directions: Floats
    surely: bool

    @property
    def errors(self) -> Floats:
        """The sign with which each sum gets the errors of its products."""
        return -self.directions if self.surely else self.directions


class Narrowed(NamedTuple):
    """The `numbers` that were found. Otherwise, whether it is proved that there are none."""

    numbers: Floats | None
    is_proved: bool


def narrow(
    slopes: Slopes, steps: Floats, ends: Floats, is_whole: Bools, aim: Aim, deadline: Deadline
) -> Narrowed:
    """Numbers between the `ends`, (2, sloped), whose products and the `steps` reach the aim."""
    low, high, is_proved = ends[0][:, None], ends[1][:, None], True
    for _ in range(ROUNDS * len(low)):
        deadline.check()
        first, last = (slopes.of_points(each).towards(aim.errors) for each in (low, high))
        best = better_ends(first, last, aim.directions)
        (kept,) = np.nonzero(aim.is_reached(steps + best.sum(axis=0)))
        if not len(kept):
            return Narrowed(None, is_proved)
        if len(kept) > MOST_PARTS:
            kept, is_proved = kept[np.arange(MOST_PARTS) * len(kept) // MOST_PARTS], False
        low, high, first, last = low[:, kept], high[:, kept], first[:, kept], last[:, kept]
        better = np.where((last - first) @ aim.directions > 0, high, low)
        sizes = conflicts(first, last, aim.directions)
        low, high = np.where(sizes > 0, low, better), np.where(sizes > 0, high, better)
        middle = np.where(sizes > 0, dividers(low, high, 2)[..., 0], better)
        middle = np.where(is_whole[:, None] & (sizes > 0), np.floor(middle), middle)
        tried = np.hstack([better, middle])
        if (hits := aim.is_reached(steps + slopes.totals(tried).towards(aim.errors))).any():
            return Narrowed(tried[:, hits.argmax()], True)
        is_halved = (sizes > 0) & (np.arange(len(low))[:, None] == sizes.argmax(axis=0))
        following = np.nextafter(middle, np.inf)
        following = np.where(is_whole[:, None], np.ceil(following), following)
        is_open = np.tile(is_halved.any(axis=0), 2)
        low = np.hstack([low, np.where(is_halved, following, low)])[:, is_open]
        high = np.hstack([np.where(is_halved, middle, high), high])[:, is_open]
        if not is_open.any():
            return Narrowed(None, is_proved)
    return Narrowed(None, False)
