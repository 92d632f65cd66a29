"""Seeded rows that reach chosen nodes of a model, and sit just beside their thresholds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.features import MISSING, CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX
from whyproof.model.graphs import LEAF, NO_SET, Graphs, goes_left
from whyproof.model.model import Model
from whyproof.runtime.jit import entry_point

#: Probes are drawn in pairs, one for each side of a node.
MOST_PAIRS, FEWEST_PAIRS = 128, 8
#: Wide models get fewer probes, down to the fewest, to keep to this many values. In them,
#: features that no node tests keep one value.
_MOST_VALUES = 2**16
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
    pairs = min(max(_MOST_VALUES // (2 * len(features)), FEWEST_PAIRS), MOST_PAIRS)
    starts = np.cumsum([0, *(feature.cell_count for feature in features)])
    ends, allowed = _ends(features, starts)
    labels = {}
    for at, feature in enumerate(features):
        if isinstance(feature, CategoricalFeature):
            labels[at], allowed[starts[at] + 1 : starts[at + 1]] = _labels(feature)

    choices = np.flatnonzero(allowed)
    firsts = choices.searchsorted(starts)
    cells = np.tile((choices[firsts[1:] - 1] - starts[:-1]).astype(np.int32), (2 * pairs, 1))
    upper = np.zeros(cells.shape, dtype=np.bool_)
    nodes = np.flatnonzero(graphs.feature != LEAF)
    is_tested = np.bincount(graphs.feature[nodes], minlength=len(features)) > 0
    varied = np.flatnonzero(is_tested | (len(features) <= _MOST_VALUES // (2 * MOST_PAIRS)))
    draws = random.integers(2**31, size=(2 * pairs, len(varied)))
    picks = firsts[varied] + (draws * np.diff(firsts)[varied] >> 31)
    cells[:, varied], upper[:, varied] = choices[picks] - starts[varied], draws & 1
    if len(nodes):
        targets = np.resize(random.choice(nodes, min(pairs, len(nodes)), replace=False), pairs)
        roots = graphs.starts[graphs.starts.searchsorted(targets, "right") - 1]
        luck = random.random(2 * pairs)
        _steer(graphs, roots.repeat(2), targets.repeat(2), allowed, starts, luck, cells, upper)
    numbers = np.tile(ends[starts[:-1] + cells[0], 0], (2 * pairs, 1))
    numbers[:, varied] = ends.take(2 * (cells[:, varied] + starts[varied]) + upper[:, varied])
    chosen = {at: [each[cell] for cell in cells[:, at].tolist()] for at, each in labels.items()}
    return Probes(cells, numbers, chosen)


@np.errstate(over="ignore")
def _ends(features: Sequence[Feature], starts: Longs) -> tuple[Floats, Bools]:
    """For the cells of all features in a row: the least and greatest probe, and if there is any.

    A feature's outer cells get only the end at their cut.
    """
    counts, missing = np.diff(starts), starts[:-1]
    is_numeric = np.array([isinstance(feature, NumericFeature) for feature in features])
    numeric = [feature for feature in features if isinstance(feature, NumericFeature)]
    has_cut = is_numeric.repeat(counts)
    has_cut[missing] = has_cut[starts[1:] - 1] = False
    ends = np.tile([-np.inf, np.inf], (starts[-1], 1))
    low, high = ends.T
    high[has_cut] = np.concatenate([[], *(each.cuts for each in numeric if len(each.cuts))])
    low[1:][has_cut[:-1]] = np.nextafter(high[has_cut], np.inf)
    # Some of the libraries' calls refuse what float32 cannot hold.
    lowest, highest = np.full((2, len(features)), [[-FLOAT32_MAX], [FLOAT32_MAX]])
    lowest[is_numeric] = np.maximum([each.lowest for each in numeric], -FLOAT32_MAX)
    highest[is_numeric] = np.minimum([each.highest for each in numeric], FLOAT32_MAX)
    np.maximum(low, lowest.repeat(counts), out=low)
    np.minimum(high, highest.repeat(counts), out=high)
    ends[missing] = np.nan

    allowed = low <= high
    inside = np.flatnonzero(allowed)
    bounds = inside.searchsorted(starts)
    first, last = inside[bounds[:-1]], inside[bounds[1:] - 1]
    only = first[first == last]
    ends[only] = np.clip(0.0, low[only], high[only])[:, None]
    low[first], high[last] = high[first], low[last]
    allowed[missing] = [feature.accepts_missing for feature in features]
    return ends, allowed


def _labels(feature: CategoricalFeature) -> tuple[list[Any], Bools]:
    """A label for each cell, and for each but the missing one whether the source takes it."""
    known = feature.categories
    numbers = [label for label in known if isinstance(label, int | float)]
    if len(numbers) == len(known):
        unknown: Any = max(numbers, default=0) + 1
    else:
        unknown = "an unseen label"
    is_plain = all(label is None or isinstance(label, int | float | str) for label in known)
    usable = np.ones(len(known) + 1, dtype=bool)
    usable[-1] = feature.accepts_other and is_plain and feature.cell_of(unknown) == feature.other
    return [np.nan, *known, unknown], usable


@entry_point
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
        node, target = int(roots[probe]), targets[probe]
        while True:
            feature = graphs.feature[node]
            left = probe % 2 == 0 if node == target else target < graphs.right[node]
            if node == target or goes_left(graphs, node, cells[probe, feature]) != left:
                count = starts[feature + 1] - starts[feature]
                step = -1 if left else 1
                first = int(graphs.cut[node]) + (0 if left else 1)
                if graphs.members[node] != NO_SET:
                    first = int(luck[probe] * count)
                for turn in range(-1 if luck[probe] < _MISSING_SHARE else 0, count):
                    cell = MISSING if turn < 0 else (first + step * turn) % count
                    fits = allowed[starts[feature] + cell] and goes_left(graphs, node, cell) == left
                    above = int(roots[probe])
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
