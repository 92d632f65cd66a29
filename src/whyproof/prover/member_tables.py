"""From a total of terms to an objective: a whole-number score for each member, and its worth.

Each member's leaves are scored as in `rounding`, so a score bounds the member's computed sum from
above. The decision rule bounds its term for all sums up to there, and that is the score's *worth*.
Worths are tabulated at about `LEVELS` knots, and a score between two counts as the higher one. A
jump, as in a vote, is found to the last unit.

The members' scores are weighted so that a unit is worth about the same in each. That only steers
the hill climb and the choice of splits.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from whyproof.model.arrays import Floats, Longs
from whyproof.model.decision.demands import Term, TotalOfTerms
from whyproof.model.decision.quantities import Vote
from whyproof.prover.member_bounds import MEMBER, MemberArrays
from whyproof.prover.pruning import PrunedTrees
from whyproof.prover.rounding import LeafScores, RoundingAllowance, Scale

#: The steps into which the range of a member's worth is divided.
LEVELS = 2048
#: The weights of all members' scores add up to about this, or to one for each.
TOTAL_WEIGHT = 256
#: A gap between two knots is divided into at most so many at a time.
_PIECES = 64
#: Above every score, and above every finite worth.
_HIGHEST, _LARGEST_WORTH = 1 << 60, 1e300


@dataclass(frozen=True, eq=False)
class MemberTables:
    """The tables of one total of terms, with the `scores` of all its members' trees.

    Attributes
    ----------
    least, likely
        A total score that every witness has, and one at which members that agree reach the floor.
    """

    terms: list[Term]
    scales: list[Scale]
    scores: LeafScores
    arrays: MemberArrays
    least: int
    likely: int

    @classmethod
    def of(cls, total: TotalOfTerms, rounding: RoundingAllowance) -> "MemberTables":
        """The tables for one demand."""
        terms, sizes = total.terms, rounding.magnitudes
        windows = _windows(total, sizes)
        slopes = np.array([_slope(*each, sizes) for each in zip(terms, windows, strict=True)])
        weights = np.maximum(np.rint(TOTAL_WEIGHT * slopes / (slopes.sum() or 1.0)), 1.0)
        scales = rounding.member_scales(weights[:, None] * [term.direction for term in terms])
        tables = [_table(*each, rounding) for each in zip(terms, scales, windows, strict=True)]
        own = [rounding.leaf_scores(scale) for scale in scales]
        roots, ends, best = zip(*own, strict=True)
        scores = LeafScores(np.concatenate(roots), np.concatenate(ends), reduce(np.add, best))

        members = np.zeros(len(terms), dtype=MEMBER)
        members["knot_end"] = np.cumsum([len(knots) for knots, _ in tables])
        members["knot"][1:] = members["knot_end"][:-1]
        members["scored_end"] = np.cumsum([len(each.roots) for each in own])
        none = np.empty((0, len(terms)), dtype=np.int64)
        knots, worths = (np.concatenate(each) for each in zip(*tables, strict=True))
        arrays = MemberArrays(members, knots, worths, float(total.floor), none, none, np.empty(0))
        tops = [rounding.highest_score(scale) for scale in scales]
        return cls(terms, scales, scores, arrays, -sum(tops), _likely(tables, tops, total.floor))

    def for_climbing(self) -> MemberArrays:
        """Arrays for one search, before it has any masks."""
        return self.arrays._replace(members=self.arrays.members.copy())

    def for_box(self, pruned: PrunedTrees) -> MemberArrays | None:
        """Arrays for the masks of these trees, or `None` if even their best leaves fall short."""
        arrays, roots = self.for_climbing(), pruned.nodes[pruned.starts[:-1]]
        members, varies = arrays.members, roots["least"] < roots["most"]
        firsts = np.append(0, members["scored_end"][:-1])
        best = self.entries(np.add.reduceat(roots["most"], firsts))
        if not arrays.worths[best].sum() > arrays.floor:
            return None
        members["constant"] = np.add.reduceat(roots["most"] * ~varies, firsts)
        members["tree_end"] = varies.cumsum()[members["scored_end"] - 1]
        members["tree"][1:] = members["tree_end"][:-1]
        counts = pruned.box.space.cell_counts
        chains = np.empty((len(counts), len(members)), dtype=np.int64)
        return arrays._replace(chains=chains, totals=np.empty(counts.sum() + 2 * len(counts)))

    def entries(self, scores: Longs) -> Longs:
        """Where in the tables each member's score is."""
        spans, knots = self.arrays.members[["knot", "knot_end"]].tolist(), self.arrays.knots
        pairs = zip(spans, scores, strict=True)
        return np.array([first + knots[first:end].searchsorted(s) for (first, end), s in pairs])

    def sums_below(self, ceiling: Longs, rounding: RoundingAllowance) -> tuple[Floats, Floats]:
        """Bounds on the sums of all points whose members score at most this."""
        lows, highs = -rounding.magnitudes, rounding.magnitudes.copy()
        for term, scale, score in zip(self.terms, self.scales, ceiling, strict=True):
            if len(own := np.flatnonzero(term.direction)) == 1:
                end = term.direction[own] * rounding.greatest_total(scale, score)
                end = end.clip(lows[own], highs[own])
                (highs if term.direction[own] > 0 else lows)[own] = end
        return lows, highs

    def with_ceiling(self, ceiling: Longs) -> "MemberTables":
        """The tables, without the points whose members score at most this."""
        ceilings = np.vstack([self.arrays.ceilings, ceiling])
        return replace(self, arrays=self.arrays._replace(ceilings=ceilings))


@np.errstate(over="ignore", invalid="ignore")
def _worths(term: Term, totals: Floats, sizes: Floats) -> Floats:
    found = np.nan_to_num(term.most(totals, sizes), nan=_LARGEST_WORTH)
    return found.clip(-_LARGEST_WORTH, _LARGEST_WORTH)


def _windows(total: TotalOfTerms, sizes: Floats) -> Floats:
    """Per term, the worths that make a difference: below them no point passes, and above all do."""
    ends = np.array([_worths(term, np.array([-np.inf, np.inf]), sizes) for term in total.terms])
    floor = float(np.clip(total.floor, -_LARGEST_WORTH, _LARGEST_WORTH))
    others = 1 - np.eye(len(ends))
    for side, sign in (0, -1.0), (1, 1.0):
        rest = ends[:, 1 - side]
        limit = floor - others @ rest + sign * 1e-6 * (abs(floor) + others @ abs(rest) + 1e-9)
        ends[:, side] = limit.clip(ends[:, 0], ends[:, 1])
    return ends


def _slope(term: Term, window: Floats, sizes: Floats) -> float:
    """Roughly what a term gains for each unit of its sum, where it changes most."""
    size = float(abs(term.direction) @ sizes) or 1.0
    totals = np.linspace(-size, size, 1025)
    worths = np.maximum.accumulate(_worths(term, totals, sizes))
    low, high = worths.searchsorted(np.interp([0.15, 0.85], [0, 1], window))
    span = size if isinstance(term.quantity, Vote) else max(high - low, 1) * size / 512
    return float(np.ptp(window) / span)


def _table(
    term: Term, scale: Scale, window: Floats, rounding: RoundingAllowance
) -> tuple[Longs, Floats]:
    def worths_at(scores: Longs) -> Floats:
        totals = rounding.greatest_total(scale, scores)
        return _worths(term, totals, rounding.magnitudes).clip(*window)

    top, step = rounding.highest_score(scale), np.ptp(window) / LEVELS
    knots = np.unique(np.linspace(-top, top, _PIECES + 1).astype(np.int64))
    worths = worths_at(knots)
    while len(gaps := np.flatnonzero((np.diff(worths) > step) & (np.diff(knots) > 1))):
        pieces = np.minimum(np.ceil(np.diff(worths)[gaps] / step), _PIECES).astype(np.int64) + 1
        gap, count = gaps.repeat(pieces), pieces.repeat(pieces)
        place = np.arange(len(gap)) - (pieces.cumsum() - pieces).repeat(pieces)
        new = knots[gap] + np.diff(knots)[gap] * place // count
        knots, firsts = np.unique(np.append(knots, new), return_index=True)
        worths = np.maximum.accumulate(np.append(worths, worths_at(new))[firsts])
    knots, worths = np.append(knots, _HIGHEST), np.append(worths, window[1])
    worths = np.maximum.accumulate(worths)
    is_last = np.append(np.diff(worths) > 0, True)
    return knots[is_last], worths[is_last]


def _likely(tables: list[tuple[Longs, Floats]], tops: list[int], floor: float) -> int:
    lows, highs = np.array([(worths[0], worths[-1]) for _, worths in tables]).T
    span = (highs - lows).sum()
    share = np.clip(floor - lows.sum(), 0, span) / (span or 1.0)
    wanted = zip(tables, lows + share * (highs - lows), tops, strict=True)
    return sum(
        min(int(knots[max(worths.searchsorted(worth, "right") - 1, 0)]), top)
        for (knots, worths), worth, top in wanted
    )
