"""Where the computed values of an operation cross some cuts.

**Problem.** A tree tests log(x) <= c. The true logarithm rises, but the computed one is rounded by
an algorithm that promises only a small error. Next to c it may fall for a float or two, so one
bisection could put some x on the wrong side, and a proof would be false for it.

**Idea.** Let f be monotone on a piece of the line, and computed with an error of at most e. Bisect
for a point whose computed value is below c - 2e, and for one whose value is above c + 2e. Then try
every float between them, and make a cut wherever two neighbours lie on different sides of c. The
few floats that break the order thus get cells of their own.

**Why it is sound.** Say f rises. Left of the first point, the computed value is at most the true
one plus e, so at most the true one at that point plus e, so at most the computed one there plus
2e, which is at most c. The right side is alike. This needs no order of the computed values, only
that each bisection ends at a point where its test was seen to hold. Each break between two pieces
gets a cell of its own.

**Cost.** 64 evaluations for all cuts at once, and one for each float in a window. A window holds
16 / r floats or so, where r is the function's relative slope: some hundreds for a logarithm, but
ever more near an asymptote. Past `MOST_FLOATS` the step is refused.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from whyproof.model.arrays import Floats, Longs
from whyproof.model.floats import floats_at, last_where, ranks_of
from whyproof.readers.pipelines.formulas.operations import Operation
from whyproof.readers.pipelines.stages import UnreadableStep

#: The most floats that are tried for one operation on one column.
MOST_FLOATS = 2**28
#: Floats added at each end of a window, for the cuts at overflow, beyond which 2e has no room.
_PADDING = 32
_CHUNK = 2**16


def crossings(operation: Operation, cuts: Floats, dtype: Any, result_dtype: Any) -> Floats:
    """Inputs, floats of `dtype`, after which the result may change sides of a cut or be refused."""

    def results(values: Floats) -> Floats:
        return np.asarray(operation.function(values.astype(dtype)), dtype=np.float64)

    breaks = [-np.inf, np.inf, operation.lowest, operation.highest, *operation.breaks]
    points = np.unique(np.array(breaks + [0] * (not operation.takes_zero), dtype=dtype))
    points = points[~np.isnan(points)]
    below = np.nextafter(points, dtype.type(-np.inf))
    starts, ends = np.nextafter(points, dtype.type(np.inf))[:-1], below[1:]
    starts, ends = (each[starts <= ends].astype(np.float64) for each in (starts, ends))
    first, last = results(starts), results(ends)

    cuts = np.unique(cuts)
    is_coarser = result_dtype.kind == "f" and result_dtype.itemsize < dtype.itemsize
    lower, upper = _levels(cuts, operation.error, result_dtype if is_coarser else dtype)
    # A piece without values has NaN at its ends, which sorts after every level.
    pieces, chosen = _ranges(
        upper.searchsorted(np.minimum(first, last)),
        lower.searchsorted(np.maximum(first, last), "left"),
    )
    starts, ends, falls = starts[pieces], ends[pieces], (last < first)[pieces]

    def last_before(level: Floats) -> Floats:
        found = last_where(lambda values: (results(values) <= level) != falls, starts, ends)
        return found.astype(dtype)

    found = last_before(np.where(falls, upper[chosen], lower[chosen]))
    if operation.error:
        far = last_before(np.where(falls, lower[chosen], upper[chosen]))
        windows = ranks_of(np.minimum(found, far)), ranks_of(np.maximum(found, far))
        low = np.maximum(windows[0] - _PADDING, ranks_of(starts.astype(dtype)))
        high = np.minimum(windows[1] + _PADDING, ranks_of(ends.astype(dtype)))
        found = _changes(results, cuts[chosen], low, high, dtype)
    return np.concatenate([below, points, found], dtype=np.float64)


def _levels(cuts: Floats, error: int, dtype: Any) -> tuple[Floats, Floats]:
    """Each cut less and plus twice the error, where the results are floats of `dtype`."""
    if not error:
        return cuts, cuts
    limits = np.finfo(dtype)
    finite = cuts.clip(-float(limits.max), float(limits.max))
    # Just above a power of two, a unit in the last place is twice as large.
    sizes = np.minimum(np.abs(finite) * (1 + 4 * error * float(limits.eps)), 0.75 * limits.max)
    margin = 2.0 * error * np.spacing(sizes.astype(dtype)).astype(np.float64)
    lower = np.minimum.accumulate((finite - margin)[::-1])[::-1]
    return lower, np.maximum.accumulate(np.minimum(finite + margin, float(limits.max)))


def _changes(
    results: Callable[[Floats], Floats], cuts: Floats, low: Longs, high: Longs, dtype: Any
) -> Floats:
    """The floats of ranks in [low, high) whose next float is on the other side of that cut."""
    if (high.astype(np.float64) - low).sum() > MOST_FLOATS:
        raise UnreadableStep(
            "it is so flat at one of the estimator's thresholds that rounding may put any of "
            f"over {MOST_FLOATS:,} numbers on either side",
            "Use a function that does not level off there, such as np.arcsinh or a "
            "QuantileTransformer",
        )
    window, part = _ranges(np.zeros_like(low), -((low - high) // _CHUNK))
    cuts, low, high = cuts[window], low[window] + part * _CHUNK, high[window]
    high = np.minimum(high, low + _CHUNK)
    batches = np.flatnonzero(np.diff((high - low).cumsum() // _CHUNK)) + 1
    found = [np.empty(0)]
    for batch in np.split(np.arange(len(low)), batches):
        owner, ranks = _ranges(low[batch], high[batch] + 1)
        values = floats_at(ranks, dtype)
        is_left = results(values) <= cuts[batch][owner]
        found.append(values[:-1][(is_left[1:] != is_left[:-1]) & (owner[1:] == owner[:-1])])
    return np.concatenate(found)


def _ranges(starts: Longs, stops: Longs) -> tuple[Longs, Longs]:
    """The numbers of all these ranges in a row, after the position of the range of each."""
    counts = np.maximum(stops - starts, 0)
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) + (starts - counts.cumsum() + counts).repeat(counts)
