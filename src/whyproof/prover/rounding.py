"""The rounding allowance: from a region of computed sums to a score in whole numbers.

The source adds its leaves in floating point, so a witness's exact sum of leaves can fall a little
short of the region that its computed sum is in. The search itself must round nothing. So each leaf
gets a whole-number *score*, its weighted value in tiny units rounded up, and the region's floor
becomes a *threshold*, lowered by a bound on the source's error. Every witness then scores at least
the threshold, so a box that cannot reach it is proved to hold none.

The bound is the running error bound of "Accuracy and Stability of Numerical Algorithms": an
addition errs by at most the unit roundoff u times its result, and no partial sum is larger than
that of the trees' extreme leaves.

Tied votes would land inside that allowance all the time. But leaves such as 0, 1/2 and 1 are
multiples of a power of two, the `step`, and add up without error, so a point that reaches only
those must clear the floor by a whole step. The threshold is raised to that, and every other leaf
gets a `bonus` that pays for the step and for all rounding.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.model.decision.regions import Region
from whyproof.model.floats import FLOAT32_MAX, roundoff
from whyproof.model.graphs import LEAF, Graphs
from whyproof.model.model import Model
from whyproof.runtime.jit import entry_point

if TYPE_CHECKING:
    from whyproof.prover.member_tables import MemberTables

#: Scores stay below two to this power, which leaves room to add and shift them in 64 bits. A unit
#: is then 512 float64 roundoffs of the largest sum, so the roundings made here come to less than
#: one.
SCORE_BITS = 44
#: Votes are multiples of the largest sum over two to this power, in float64 and in float32. Both
#: are below the length of the significand, so every sum of votes is exact.
STEP_BITS = {False: 30, True: 23}
#: Above this, float64 sums could overflow once they are weighted.
LARGEST_SUM = 1e290
#: The share of the largest sum by which two sums must differ to stay apart in the decision rule's
#: division and scaling. Those take a few float64 roundoffs, and this is about 9,000.
SEPARATION = 1e-12


class Scale(NamedTuple):
    """A leaf scores `weights @ leaf / unit`, rounded up, plus `bonus` unless it is whole steps."""

    weights: Floats
    unit: float
    bonus: int


class LeafScores(NamedTuple):
    """The trees that count under a `Scale`, and for each node the best score below it, else 0."""

    roots: Ints
    ends: Ints
    best: Longs


class Objective(NamedTuple):
    """Every witness in a region scores `threshold` or more under `scale`.

    Attributes
    ----------
    enough
        From this score on, rounding cannot keep a point out of the inequality.
    margin
        A point that scores this much more than another has a greater weighted computed sum too.
    tables
        Of a combination: what its members' scores must reach besides. `enough` and `margin` are
        then only estimates.
    """

    scale: Scale
    threshold: int
    enough: int
    margin: int
    tables: "MemberTables | None" = None

    @property
    def likely(self) -> int:
        """For guesses: the score from which a point tends to be a witness."""
        return self.threshold if self.tables is None else self.enough


class RoundingAllowance:
    """How large the sums of an ensemble get, and how far the source's rounding can move them.

    Attributes
    ----------
    errors, magnitudes
        Per sum: it is never farther from the exact one, and neither it nor a part of it is larger.
    """

    def __init__(self, model: Model) -> None:
        graphs, rule = model.graphs, model.decision
        self._graphs, self._start, self._singles = graphs, rule.start, rule.single_sums
        u = np.where(self._singles, roundoff(True), roundoff(False))
        self._outputs = graphs.output[:, None] + np.arange(graphs.value.shape[1])
        lows, highs = (
            self.by_sum(extreme.reduceat(graphs.value, graphs.starts[:-1]))
            for extreme in (np.minimum, np.maximum)
        )
        sizes = np.maximum(-lows, highs)
        partial = np.maximum(*(abs(rule.start + each.cumsum(axis=0)) for each in (lows, highs)))
        # Each addition errs by u of its result, and of the leaf if that is cast first. Later ones
        # enlarge that error by 1 + u each, and 1.01 covers the rounding of this very bound.
        growth = 1.01 * (1 + u) ** len(sizes)
        self.errors = growth * u * ((partial + sizes) * (sizes > 0)).sum(axis=0)
        # The start may be cast too, and a cast to float32 errs by up to 2^-149 near zero.
        self.errors += u * abs(rule.start) + len(sizes) * 2.0**-149 * self._singles
        self.magnitudes = abs(rule.start) + sizes.sum(axis=0) + self.errors
        if not self.magnitudes.max() < (FLOAT32_MAX if rule.single else LARGEST_SUM):
            raise UnsupportedModel(
                "the model's leaves are so large that their sum can overflow, and nothing can be "
                "proved about it; train it on a rescaled target."
            )
        self._step = _power_of_two_above(self.magnitudes.max()) * 2.0 ** -STEP_BITS[rule.single]
        share = self._share_of_votes(graphs.value[graphs.feature == LEAF])
        # Either choice is sound. In float32 the bonus would be far too coarse, unless no leaf has
        # it.
        self._has_votes = share >= (1.0 if rule.single else 0.25)
        self._has_votes &= not (rule.start % self._step).any()

    def by_sum(self, per_tree: Floats) -> Floats:
        """One leaf's worth of values per tree, spread out to shape (trees, sums)."""
        spread = np.zeros((len(per_tree), len(self._start)))
        np.put_along_axis(spread, self._outputs, per_tree, axis=1)
        return spread

    def scale(self, weights: Floats, parts: Floats) -> Scale:
        """The scale for `weights` of the sums, which are `parts` before any cancel."""
        unit = _power_of_two_above(parts.sum() * self.magnitudes.max()) * 2.0**-SCORE_BITS
        has_bonus = self._has_votes and (parts == abs(np.rint(weights))).all()
        return Scale(weights, unit, self._bonus(weights, unit) if has_bonus else 0)

    def member_scales(self, weights: Floats) -> list[Scale]:
        """A scale for each row of whole-number weights, all in one unit."""
        graphs, unit = self._graphs, self.scale(weights.sum(axis=0), abs(weights).sum(axis=0)).unit
        scales, is_leaf = [], graphs.feature == LEAF
        for own in weights:
            is_own = own[self._outputs].any(axis=1).repeat(np.diff(graphs.starts))
            share = self._share_of_votes(graphs.value[is_own & is_leaf])
            has_bonus = share >= (1.0 if self._singles[own != 0].any() else 0.25)
            has_bonus &= unit <= self._step and not (self._start[own != 0] % self._step).any()
            scales.append(Scale(own, unit, self._bonus(own, unit) if has_bonus else 0))
        return scales

    def highest_score(self, scale: Scale) -> int:
        """No point scores more, and none less than its negative."""
        exact = math.ceil(abs(scale.weights) @ self.magnitudes / scale.unit)
        return exact + len(self._outputs) * (1 + scale.bonus) + 8

    def greatest_total(self, scale: Scale, scores: Any) -> Any:
        """For weights of one size: the most that the computed sums add up to, with their signs."""
        weights, size = scale.weights, abs(scale.weights).max()
        if scale.bonus:  # an exact sum is whole steps, and any other has paid for a step
            return (
                scores * scale.unit / size
            ) // self._step * self._step + weights @ self._start / size
        spare = (scores + 8) * scale.unit
        return (spare + weights @ self._start + abs(weights) @ self.errors) / size

    def leaf_scores(self, scale: Scale) -> LeafScores:
        """The scores of the trees that have a weight."""
        graphs = self._graphs
        trees = np.flatnonzero(scale.weights[self._outputs].any(axis=1))
        best = np.zeros(len(graphs.feature), dtype=np.int64)
        _score_nodes(graphs, trees, scale, self._step, best)
        return LeafScores(graphs.starts[trees], graphs.starts[trees + 1], best)

    def objective(self, region: Region, multipliers: Floats) -> Objective:
        """The sum of a region's inequalities, each taken a whole number of times."""
        weights = multipliers @ region.weights
        scale = self.scale(weights, multipliers @ abs(region.weights))
        # A floor that is out of reach on either side stays so when it is moved this near.
        beyond = 2 * (abs(region.weights) @ self.magnitudes + self._step)
        floors = np.minimum(np.maximum(region.floors, -beyond), beyond)
        if scale.bonus:  # unlike the floor of a quotient, `//` keeps a tiny negative below zero
            floors = (floors // self._step + 1) * self._step
        needed = math.floor((multipliers @ floors - weights @ self._start) / scale.unit)
        spare = 4 + len(weights)  # a unit for each term of `weights @ leaf`, and each step above
        error = math.ceil(abs(weights) @ self.errors / scale.unit) + spare
        apart = math.ceil(SEPARATION * abs(weights) @ self.magnitudes / scale.unit)
        margin = 2 * (error + apart) + len(self._outputs) * (1 + scale.bonus)
        if scale.bonus:
            return Objective(scale, needed - spare, needed - spare, margin)
        return Objective(scale, needed - error, needed + 2 * error, margin)

    def _share_of_votes(self, leaves: Floats) -> float:
        votes = leaves / self._step
        return float((votes == np.rint(votes)).all(axis=1).mean()) if len(votes) else 1.0

    def _bonus(self, weights: Floats, unit: float) -> int:
        return math.ceil(abs(weights) @ (self.errors + self._step) / unit) + 2


def _power_of_two_above(number: float) -> float:
    """Never so small that a unit, 2^44 times smaller, would underflow."""
    return math.ldexp(1.0, max(math.frexp(number)[1], -900))


@entry_point
def _score_nodes(graphs: Graphs, trees: Longs, scale: Scale, step: float, best: Longs) -> None:
    for tree in trees:
        for node in range(graphs.starts[tree + 1] - 1, graphs.starts[tree] - 1, -1):
            if graphs.feature[node] != LEAF:
                best[node] = max(best[graphs.left[node]], best[graphs.right[node]])
                continue
            total, bonus = 0.0, 0
            for at in range(graphs.value.shape[1]):
                weight, value = scale.weights[graphs.output[tree] + at], graphs.value[node, at]
                total += weight * value
                if weight != 0 and math.floor(value / step) * step != value:
                    bonus = scale.bonus
            best[node] = math.ceil(total / scale.unit) + bonus
