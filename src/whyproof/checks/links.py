"""How far apart two models' sums must be, if their predictions are to differ.

A link that is a straight line carries a gap over to the sums as it is. A link of one sum is
tabulated. Each result is a bound that may let in too much, but never too little.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyproof.checks.differences import Demand
from whyproof.model.arrays import Floats
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.margin import margin_of
from whyproof.model.decision.quantities import Affine
from whyproof.model.decision.rule import DecisionRule
from whyproof.model.floats import roundoff
from whyproof.model.model import Model
from whyproof.prover.rounding import RoundingAllowance

#: No link errs, or goes against its direction, by this share of 1 plus its value.
WOBBLE = 1e-5
#: The points at which a link is tabulated, and their scale near the boundary. Both affect speed.
CURVE_POINTS, CURVE_SCALE = 8193, 0.05
#: This share of 1 plus the largest raw value is more than the rounding of a bound.
HAIR = 1e-12


def sizes_of(model: Model) -> Floats:
    """The largest size of each sum."""
    return np.asarray(RoundingAllowance(model).magnitudes)


def last_margin(rule: DecisionRule) -> float:
    """How far the source's last sum, or a regressor's value, can be from ours."""
    return float(margin_of(rule, rule.sum_error)) if rule.has_margin else 0.0


@dataclass(frozen=True)
class Response:
    """A model's linked value as a function of its *level*: the last raw value, but for its bias.

    If it `is_mirrored`, the level has the other sign, and the value is the first class's
    probability. So the model looks as if its two classes had changed places.
    """

    model: Model
    is_mirrored: bool = False

    @property
    def weights(self) -> Floats:
        """Those of the sums that give the level."""
        return np.eye(len(self.model.decision.start))[-1] * self._unit * self._sign

    @cached_property
    def size(self) -> float:
        """The largest size of the level."""
        return float(sizes_of(self.model)[-1] * self._unit)

    @property
    def boundary(self) -> float:
        """The level above which the class is the second."""
        return self.model.decision.boundary * self._unit * self._sign

    @property
    def margin(self) -> float:
        """How far from the boundary the class can change. A mirror moves ties to the second."""
        return last_margin(self.model.decision) * self._unit + self.is_mirrored * self.hair

    @property
    def hair(self) -> float:
        """A difference of levels that rounding cannot undo."""
        return HAIR * (1 + self.size)

    @property
    def has_one_curve(self) -> bool:
        """Whether the linked value rises with the level, and depends on nothing else."""
        if not isinstance(rule := self.model.decision, CombinedRule):
            return True
        direction = rule.value.direction(len(rule.start))
        return direction is not None and bool((direction == abs(self.weights)).all())

    def curve(self, levels: Floats) -> tuple[Floats, Floats]:
        """For rising levels: the least linked value from each on, and the most up to each."""
        rule, own = self.model.decision, self._sign * levels[:: self._sign] / self._unit
        sums = np.tile(own[:, None], len(rule.start))
        if isinstance(rule, CombinedRule):
            least = rule.value.bounds(sums, np.full_like(sums, sums.max()))[0].astype(np.float64)
            most = rule.value.bounds(np.full_like(sums, sums.min()), sums)[1].astype(np.float64)
        else:
            least = most = rule.linked(sums)[:, -1].astype(np.float64)
        if self.is_mirrored:
            least, most = 1 - most[::-1], 1 - least[::-1]
        room = WOBBLE * (1 + self.is_mirrored)
        return least - room * (1 + abs(least)), np.maximum.accumulate(most + room * (1 + abs(most)))

    def line(self, column: int) -> Affine | None:
        """A column of the linked values as a straight line of the sums, if it is one."""
        line = _line(self.model, column)
        if line is None or not self.is_mirrored:
            return line
        return Affine(-line.weights, 1 - line.offset, line.error + HAIR)

    @property
    def _unit(self) -> float:
        return self.model.decision.scale / self.model.decision.divisor

    @property
    def _sign(self) -> int:
        return -1 if self.is_mirrored else 1


def _line(model: Model, column: int) -> Affine | None:
    rule, sizes = model.decision, sizes_of(model)
    if isinstance(rule, CombinedRule):
        return rule.value.affine(sizes)
    if not rule.is_linear:
        return None
    chosen = np.eye(len(sizes))[rule.score_sums][column]
    weights, bias = chosen * rule.scale / rule.divisor, float(chosen @ rule.arrays.bias)
    error = 8 * roundoff(rule.single) * (weights @ sizes + abs(bias))
    return Affine(weights, bias, float(error + last_margin(rule) * weights.sum()))


def lines_of(low: Response, high: Response, column: int) -> tuple[Affine, Affine] | None:
    """The `line` of each, if both have one."""
    one, other = low.line(column), high.line(column)
    return None if one is None or other is None else (one, other)


def between(low: Affine, high: Affine, gap: float, sign: float, is_ordered: bool) -> Demand:
    """That `high` is more than `gap` above `low`, which is the first model's if `sign` is 1."""
    floor = gap * (1 - 2.0**-50) - (high.offset - low.offset) - low.error - high.error
    first, second = (low, high)[:: int(sign)]
    return Demand(sign * first.weights, sign * second.weights, floor, is_ordered)


@np.errstate(over="ignore", invalid="ignore")
def may_be_likelier(low: Response, high: Response, gap: float) -> bool:
    """Whether, under two thresholds, the lower class can come with a probability `gap` higher."""
    ends = []
    for side, each in enumerate((low, high)):
        end = each.boundary + (1 - 2 * side) * (each.margin + each.hair)
        levels = np.array([-each.size, min(max(end, -each.size), each.size), each.size])
        ends.append(each.curve(levels)[1 - side][1])
    return not ends[0] - ends[1] <= gap


@np.errstate(over="ignore", invalid="ignore")
def least_rise(low: Response, high: Response, gap: float, by_class: bool) -> float:
    """By more than this, `high`'s level is above `low`'s where their predictions differ.

    `by_class`, each is on its side of its boundary. With a gap, both links are tabulated. While
    the lower level is between two points, its link is at least that at the earlier one, and the
    higher level must be past the last point whose link is not `gap` above that.
    """
    margins = low.margin + high.margin
    reach = (1.01 * max(low.size, high.size) or 1.0) + margins  # strictly beyond every level
    most, least, middle, floor = math.inf, -math.inf, 0.0, -math.inf
    if by_class:
        most = min(max(low.boundary + low.margin, -reach), reach)
        least = min(max(high.boundary - high.margin, -reach), reach)
        middle, floor = most, least - most
    if not gap:
        return floor
    end = math.asinh(2 * reach / CURVE_SCALE)
    points = middle + CURVE_SCALE * np.sinh(np.linspace(-end, end, CURVE_POINTS))
    points = np.unique(points.clip(-reach, reach))
    lower, higher = low.curve(points)[0], high.curve(points)[1]
    if len(points) < 2 or not np.isfinite([lower, higher]).all():
        return floor
    short = higher.searchsorted(lower + gap) - 1
    rises = np.maximum(points[short.clip(0)], least)[:-1] - points[1:]
    return max(floor, float(rises[points[:-1] <= most].min()) - margins)
