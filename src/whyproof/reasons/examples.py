"""From any witness to one that a person can use: near the row, and without missing values."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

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

    No value of it can come nearer to the row's unless another moves away, and it has a missing
    value only if every witness in the box has. When time is up, the best so far is returned.
    """
    with suppress(TimeLimit):
        for nearer in _approach(question, list(box), options, point):
            point = nearer
    return point


def _approach(
    question: Question, box: Box, options: Mapping[int, Options], point: Cells
) -> Iterator[Cells]:
    ways = {feature: each.nearest_first for feature, each in options.items()}
    gaps = [feature for feature, way in ways.items() if len(way) > 1 and way[-1] == MISSING]
    for feature in gaps:
        trial = [*box[:feature], only(ways[feature][:-1], box[feature]), *box[feature + 1 :]]
        real = point if point[feature] != MISSING else question.witness_in(trial)
        if real is not None:
            box, point, ways[feature] = trial, real, ways[feature][:-1]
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
