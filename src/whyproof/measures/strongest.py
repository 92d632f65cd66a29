"""A local search for a small set of units with the greatest strength.

Each round measures how the sums of the mixed rows change when one unit alone is fixed or freed.
Adding up such changes estimates the sums under any other set at almost no cost, and is wrong only
where two of the units meet in one tree. The round follows the best swaps by that estimate, counts
the sets that it passes in earnest, and moves to a better one. So a few passes over the trees stand
for hundreds of sets.

The result is never weaker than the start. It is not proved to be the strongest that there is.
"""

from collections.abc import Callable, Iterator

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
        merits = np.where(best.fixed[pool], np.inf, strength.agreeing(best.sums + changes))
        kept = np.argsort(-merits, kind="stable")[: np.count_nonzero(best.fixed) + POOL]
        pool, changes = pool[kept], changes[kept]
        for toggled in _proposals(strength, best, pool, changes, sizes, qualifies):
            if strength.agreeing(best.sums + strength.change(best, toggled)) <= best.agreeing:
                continue
            fixed = best.fixed.copy()
            fixed[toggled] ^= True
            if (trial := strength.mixed(fixed, near=best)).agreeing > best.agreeing:
                best = trial
                break
        else:
            break
    return best


def _proposals(
    strength: RowStrength,
    mixed: Mixed,
    pool: Longs,
    changes: Floats,
    sizes: range,
    qualifies: Callable[[int], bool],
) -> Iterator[list[int]]:
    """Lists of units to toggle: the furthest that the estimate leads, and then ever less."""
    change_of = dict(zip(pool.tolist(), changes, strict=True))

    def swaps(toggled: list[int]) -> Iterator[tuple[int, list[int]]]:
        """One more swap, addition or removal with its estimate, the most promising first."""
        members = [[unit] for unit in change_of if mixed.fixed[unit] and unit not in toggled]
        others = [[unit] for unit in change_of if not mixed.fixed[unit] and unit not in toggled]
        size = len(members) + sum(not mixed.fixed[unit] for unit in toggled)
        steps = [
            leaving + joining
            for leaving in [[], *members]
            for joining in [[], *others]
            if leaving + joining and size - len(leaving) + len(joining) in sizes
        ]
        now = sum((change_of[unit] for unit in toggled), mixed.sums)
        sums = [sum((change_of[unit] for unit in step), now) for step in steps]
        estimates = strength.agreeing(np.array(sums)).tolist() if steps else []
        for estimate, step in sorted(zip(estimates, steps, strict=True), key=lambda e: -e[0]):
            if mixed.fixed[step[-1]] or qualifies(step[-1]):
                yield estimate, toggled + step

    singles = swaps([])
    path = [next(singles, None)]
    while path[-1] is not None and path[-1][0] > mixed.agreeing:
        further = next(swaps(path[-1][1]), None)
        if further is None or further[0] <= path[-1][0]:
            break
        path.append(further)
    yield from (each[1] for each in reversed(path) if each is not None)
    yield from (toggled for _, (_, toggled) in zip(range(LAST_TRIES), singles, strict=False))
