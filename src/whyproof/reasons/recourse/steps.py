"""Finitely many values for a number on which a linear model puts a weight.

Such a model tells all numbers apart, and the prover needs cells. So recourse moves the number in
round steps, with finer ones where the data is dense, and each step is a cell of the row's grid (see
`model.linear.grid`).

The ends of every span and of the row's limits are among the steps, and a term is monotone between
them. So whatever is out of reach with the steps is out of reach with any number, as long as the
goal is one inequality at a time and no relation to another column comes in.
"""

import numpy as np

from whyproof.model.arrays import Floats
from whyproof.reasons.recourse.columns import Column
from whyproof.reasons.recourse.relations import MOST_LINKED_VALUES
from whyproof.reasons.rules.decimals import round_steps

#: The data's range has at least so many round steps, and at most 2.5 times as many.
ROUND_STEPS = 200
#: The quantiles of the data that are steps too, in three digits. Of few values, each is a step.
QUANTILES = 256


def steps_of(column: Column) -> Floats:
    """The increasing numbers that a move can lead to, in any row."""
    spans, held = column.spans, column.ordered
    if not len(spans.least):
        return np.empty(0)
    low, high = float(spans.least[0]), float(spans.greatest[-1])
    steps = [spans.least, spans.greatest, spans.rising, spans.falling, column.distinct]
    if len(column.distinct) > MOST_LINKED_VALUES:
        quantiles = held[np.linspace(0, len(held) - 1, QUANTILES).astype(np.int64)]
        steps[-1] = np.array([float(f"{number:.3g}") for number in quantiles.tolist()])
    if high > low:
        steps.append(round_steps(low, high, ROUND_STEPS, column.is_whole))
    numbers = np.unique(np.concatenate(steps))
    numbers = numbers[numbers == np.floor(numbers)] if column.is_whole else numbers
    return numbers[spans.holding(numbers)[0]]


def has_every_value(column: Column, steps: Floats) -> bool:
    """Whether the steps leave out no value that a move could lead to."""
    widths = column.spans.greatest - column.spans.least
    return not widths.any() or (column.is_whole and (widths + 1).sum() == len(steps))
