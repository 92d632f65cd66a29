"""A local search for a small set of units with the greatest strength.

Each round measures how the sums of the mixed rows change when one unit alone is fixed or freed.
Adding up such changes estimates the sums under any other set at almost no cost, and is wrong only
where two of the units meet in one tree. The round follows the best swaps by that estimate, counts
the sets that it passes in earnest, and moves to a better one. So a few passes over the trees stand
for hundreds of sets.

The result is never weaker than the start. It is not proved to be the strongest that there is.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from whyproof.measures.strength import Mixed, RowStrength
from whyproof.model.arrays import Bools, Floats, Longs

#: The candidates outside the set that are tried in swaps: those that add most in the first round.
POOL = 8
#: The single swaps that are counted in earnest before the search gives up.
LAST_TRIES = 2


def strongest(
    strength: RowStrength,
    start: Mixed,
    candidates: Bools,
    sizes: range,
    qualifies: Callable[[int], bool] = lambda unit: True,
) -> Mixed:
    """The strongest set that is found from `start`, with one of these `sizes`.

    A candidate joins only if it `qualifies`, which is asked as late as possible.
    """
    best, pool = start, np.flatnonzero(candidates & strength.tested | start.fixed)
    while best.agreeing < strength.count and len(pool):
        changes = np.stack([strength.change(best, unit) for unit in pool.tolist()])
        merits = np.where(best.fixed[pool], np.inf, strength.estimate(best.sums + changes))
        kept = np.argsort(-merits, kind="stable")[: np.count_nonzero(best.fixed) + POOL]
        pool, changes = pool[kept], changes[kept]
        for toggled in _Swaps(strength, best, pool, changes, sizes, qualifies).proposals():
            if strength.estimate(best.sums + strength.change(best, toggled)) <= best.agreeing:
                continue
            fixed = best.fixed.copy()
            fixed[toggled] ^= True
            if (trial := strength.mixed(fixed, near=best)).agreeing > best.agreeing:
                best = trial
                break
        else:
            break
    return best


@dataclass(frozen=True)
class _Swaps:
    """Sets near `mixed`, judged by the `changes` that each unit of the `pool` makes alone."""

    strength: RowStrength
    mixed: Mixed
    pool: Longs
    changes: Floats
    sizes: range
    qualifies: Callable[[int], bool]

    def proposals(self) -> Iterator[Longs]:
        """Units to toggle: as far as the estimate leads, then less far, then other single swaps."""
        singles = self._after([])
        path, reached = list(islice(singles, 1)), self.mixed.agreeing
        while path and path[-1][0] > reached:
            reached, toggled = path[-1]
            path += [step for step in islice(self._after(toggled), 1) if step[0] > reached]
        for _, toggled in chain(reversed(path), islice(singles, LAST_TRIES)):
            yield self.pool[toggled]

    def _after(self, toggled: list[int]) -> Iterator[tuple[int, list[int]]]:
        """Each further swap, addition or removal with its estimate, the most promising first.

        Units are given by their places in the pool, and none is toggled twice.
        """
        is_member = self.mixed.fixed[self.pool].tolist()
        places = [at for at in range(len(self.pool)) if at not in toggled]
        leaving = [[], *([at] for at in places if is_member[at])]
        joining = [[], *([at] for at in places if not is_member[at])]
        size = len(leaving) - 1 + sum(not is_member[at] for at in toggled)
        now = self.mixed.sums + self.changes[toggled].sum(axis=0)
        joined = np.array([now + self.changes[one[0]] if one else now for one in joining])
        steps = []
        for out in leaving:
            estimates = self.strength.estimate(joined + self.changes[out[0]] if out else joined)
            for one, estimate in zip(joining, estimates.tolist(), strict=True):
                if out + one and size - len(out) + len(one) in self.sizes:
                    steps.append((estimate, out, one))
        for estimate, out, one in sorted(steps, key=lambda step: -step[0]):
            if not one or self.qualifies(int(self.pool[one[0]])):
                yield estimate, toggled + out + one
