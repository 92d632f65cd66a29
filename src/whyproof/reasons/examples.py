"""From any witness to one that a person can use: near the row, and without missing values."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Cells, Longs
from whyproof.model.features import MISSING
from whyproof.reasons.boxes import Box, close_in, only
from whyproof.reasons.options import Options
from whyproof.reasons.oracle import Question

#: Halvings in the search for the least share of its way that every feature may go.
BALANCING_STEPS = 3


def nearest_witness(
    question: Question, box: Box, options: Mapping[int, Options], point: Cells
) -> Cells:
    """A witness in `box`, which holds the witness `point` and frees the features of `options`.

    No value of it can come nearer to the row's unless another moves away, and it uses a last
    resort, such as a missing value, only if it must. When time is up, the best so far is returned.
    """
    with suppress(TimeLimit):
        for nearer in _approach(question, list(box), options, point):
            point = nearer
    return point


def _approach(
    question: Question, box: Box, options: Mapping[int, Options], point: Cells
) -> Iterator[Cells]:
    ways = {feature: each.nearest_first for feature, each in options.items()}
    for rank, feature in product(range(2), ways):
        avoided, way = options[feature].last_resorts[rank], ways[feature]
        if avoided[way].any():
            trial = [*box[:feature], box[feature] & ~avoided, *box[feature + 1 :]]
            better = question.witness_in(trial) if avoided[point[feature]] else point
            if better is not None:
                box, point, ways[feature] = trial, better, way[~avoided[way]]
                yield point
    # Without balancing, the first feature would hardly move, and the last go to an extreme.
    low, high = 0.0, 1.0
    for _ in range(BALANCING_STEPS if len(ways) > 1 else 0):
        share = (low + high) / 2
        trial = list(box)
        for feature, way in ways.items():
            if options[feature].is_numeric and way[-1] != MISSING:
                trial[feature] = only(_first_share(way, share), box[feature])
        if (nearer := question.witness_in(trial)) is None:
            low = share
        else:
            box, point, high = trial, nearer, share
            yield point
    for feature, way in ways.items():
        for _, nearer in close_in(question, box, feature, way, point):
            point = point if nearer is None else nearer
            yield point
        box[feature] = only(point[feature], box[feature])


def _first_share(way: Longs, share: float) -> Longs:
    return way[: 1 + math.ceil(share * (len(way) - 1))]
