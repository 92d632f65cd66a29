"""Seeded rows that reach chosen nodes of a model, and sit just beside their thresholds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.features import MISSING, CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX
from whyproof.model.graphs import LEAF, NO_SET, Graphs, goes_left
from whyproof.model.model import Model
from whyproof.runtime.jit import kernel

#: Probes are drawn in pairs, one for each side of a node.
MOST_PAIRS, FEWEST_PAIRS = 128, 8
#: Wide models get fewer probes, down to the fewest, to keep to this many values.
_MOST_VALUES = 2**21
#: The share of probes that take a branch by a missing value, where one goes that way.
_MISSING_SHARE = 0.15


class Probes(NamedTuple):
    """Rows as the model's cells, and as values: numbers in a matrix, and labels by feature."""

    cells: Cells
    numbers: Floats
    labels: dict[int, list[Any]]


def draw_probes(model: Model, seed: int = 0) -> Probes:
    """Rows that the source accepts, with every value at one end of its cell."""
    random, graphs, features = np.random.default_rng(seed), model.graphs, model.features
    nodes = np.flatnonzero(graphs.feature != LEAF)
    pairs = int(np.clip(_MOST_VALUES // (2 * len(features)), FEWEST_PAIRS, MOST_PAIRS))
    is_tested = np.bincount(graphs.feature[nodes], minlength=len(features)) > 0
    tested = np.flatnonzero(is_tested)
    ends, labels, allowed = _cell_values(features, is_tested)
    counts = np.array([feature.cell_count for feature in features])
    starts = np.append(0, counts.cumsum())

    choices = np.flatnonzero(allowed)
    firsts = choices.searchsorted(starts)
    picks = random.random((2 * pairs, len(features)), dtype=np.float32) * np.diff(firsts)
    cells = (choices[firsts[:-1] + picks.astype(np.intp)] - starts[:-1]).astype(np.int32)
    upper = random.integers(2, size=cells.shape, dtype=np.bool_)
    if len(tested):
        targets = np.resize(random.choice(nodes, min(pairs, len(nodes)), replace=False), pairs)
        roots = graphs.starts[graphs.starts.searchsorted(targets, "right") - 1]
        luck = random.random(2 * pairs)
        _steer(graphs, roots.repeat(2), targets.repeat(2), allowed, starts, luck, cells, upper)
    numbers = ends[upper.view(np.uint8), cells + starts[:-1]]
    chosen = {at: [each[cell] for cell in cells[:, at].tolist()] for at, each in labels.items()}
    return Probes(cells, numbers, chosen)


def _cell_values(
    features: Sequence[Feature], is_tested: Bools
) -> tuple[Floats, dict[int, list[Any]], Bools]:
    """For the cells of all features in a row: both ends, labels, and which ones probes may take."""
    lows, highs, labels, takes_missing = [], [], {}, []
    plain = np.array([np.nan, 0.0])
    for at, (feature, tested) in enumerate(zip(features, is_tested.tolist(), strict=True)):
        low = high = plain
        if isinstance(feature, CategoricalFeature):
            labels[at], usable = _labels(feature)
            low = high = np.where(usable, 0.0, np.nan)
        elif tested or len(feature.cuts) or not feature.lowest <= 0 <= feature.highest:
            low, high = _ends(feature)
        lows.append(low)
        highs.append(high)
        takes_missing.append(feature.accepts_missing)
    ends = np.array([np.concatenate(lows), np.concatenate(highs)])
    allowed = ends[0] <= ends[1]
    allowed[np.cumsum([0, *map(len, lows[:-1])])] = takes_missing
    return ends, labels, allowed


def _ends(feature: NumericFeature) -> tuple[Floats, Floats]:
    """Each cell's least and greatest probe. The outer cells get only the end at their cut."""
    # Some of the libraries' calls refuse what float32 cannot hold.
    lowest, highest = max(feature.lowest, -FLOAT32_MAX), min(feature.highest, FLOAT32_MAX)
    cuts = feature.cuts
    low = np.concatenate([[np.nan, lowest], np.nextafter(cuts, np.inf)]).clip(min=lowest)
    high = np.concatenate([[np.nan], cuts, [highest]]).clip(max=highest)
    inside = np.flatnonzero(low <= high)
    first, last = inside[0], inside[-1]
    if first == last:
        low[first] = high[first] = np.clip(0.0, low[first], high[first])
    else:
        low[first], high[last] = high[first], low[last]
    return low, high


def _labels(feature: CategoricalFeature) -> tuple[list[Any], Bools]:
    """A label for each cell, and whether the source takes it."""
    known = feature.categories
    numbers = [label for label in known if isinstance(label, int | float)]
    if len(numbers) == len(known):
        unknown: Any = type(max(numbers, default=0) + 0)(max(numbers, default=0) + 1)
    else:
        unknown = "an unseen label"
    is_plain = all(label is None or isinstance(label, int | float | str) for label in known)
    usable = np.ones(feature.cell_count, dtype=bool)
    usable[-1] = feature.accepts_other and is_plain and feature.cell_of(unknown) == feature.other
    return [np.nan, *known, unknown], usable


@kernel(_nrt=False)
def _steer(
    graphs: Graphs,
    roots: Ints,
    targets: Longs,
    allowed: Bools,
    starts: Longs,
    luck: Floats,
    cells: Cells,
    upper: Bools,
) -> None:
    """Change each probe so that it reaches its target, and leaves it left (even probes) or right.

    `upper` says which end of its cell a value takes: at the target, the end at the threshold.
    """
    for probe in range(len(targets)):
        node, target = np.int64(roots[probe]), targets[probe]
        while True:
            feature = graphs.feature[node]
            left = probe % 2 == 0 if node == target else target < graphs.right[node]
            if node == target or goes_left(graphs, node, cells[probe, feature]) != left:
                count = starts[feature + 1] - starts[feature]
                step = -1 if left else 1
                first = np.int64(graphs.cut[node]) + (0 if left else 1)
                if graphs.members[node] != NO_SET:
                    first = np.int64(luck[probe] * count)
                for turn in range(-1 if luck[probe] < _MISSING_SHARE else 0, count):
                    cell = MISSING if turn < 0 else (first + step * turn) % count
                    fits = allowed[starts[feature] + cell] and goes_left(graphs, node, cell) == left
                    above = np.int64(roots[probe])
                    while fits and above != node:  # the path so far must stay the same
                        went_left = target < graphs.right[above]
                        if graphs.feature[above] == feature:
                            fits = goes_left(graphs, above, cell) == went_left
                        above = graphs.left[above] if went_left else graphs.right[above]
                    if fits:
                        cells[probe, feature] = cell
                        if graphs.members[node] == NO_SET:
                            upper[probe, feature] = left
                        break
            if node == target:
                break
            node = graphs.left[node] if left else graphs.right[node]
