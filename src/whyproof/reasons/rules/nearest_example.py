"""From any witness to one that a person can use: near the row, and without missing values."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Cells, Longs
from whyproof.model.features import MISSING
from whyproof.reasons.row_query import RowQuery
from whyproof.reasons.rules.cell_values import CellValues

#: Halvings in the search for the least share of its way that every feature may go.
BALANCING_STEPS = 3


def nearest_witness(query: RowQuery, values: Mapping[int, CellValues], point: Cells) -> Cells:
    """A witness that changes the same features as `point`, which are those of `values`.

    No value of it can come nearer to the row's unless another moves away, and it uses a last
    resort, such as a missing value, only if it must. When time is up, the best so far is returned.
    """
    with suppress(TimeLimit):
        for nearer in _approach(query, values, point):
            point = nearer
    return point


def _approach(query: RowQuery, values: Mapping[int, CellValues], point: Cells) -> Iterator[Cells]:
    box = query.box(point != query.row)
    ways = {feature: each.nearest_first for feature, each in values.items()}
    for rank, feature in product(range(3), ways):
        avoided, way = values[feature].last_resorts[rank], ways[feature]
        if avoided[way].any():
            trial = box.where(feature, way[~avoided[way]])
            better = query.witness_in(trial) if avoided[point[feature]] else point
            if better is not None:
                box, point, ways[feature] = trial, better, way[~avoided[way]]
                yield point
    # Without balancing, the first feature would hardly move, and the last go to an extreme.
    low, high = 0.0, 1.0
    for _ in range(BALANCING_STEPS if len(ways) > 1 else 0):
        share, trial = (low + high) / 2, box
        for feature, way in ways.items():
            if values[feature].is_numeric and way[-1] != MISSING:
                trial = trial.where(feature, _first_share(way, share))
        if (nearer := query.witness_in(trial)) is None:
            low = share
        else:
            box, point, high = trial, nearer, share
            yield point
    for feature, way in ways.items():
        nearer = query.first_witness(box, feature, way, known=point).point
        point = point if nearer is None else nearer
        yield point
        box = box.where(feature, point[feature])


def _first_share(way: Longs, share: float) -> Longs:
    return way[: 1 + math.ceil(share * (len(way) - 1))]
