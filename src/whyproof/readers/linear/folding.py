"""A linear model at the end of a Pipeline, as one term for each of the original columns.

`pipelines.raw_cells` gives each raw column its cells, and each weighted derived column its value in
each of them. Where a derived column comes from labels, or has been through an encoder or a binner,
that value holds for the whole cell, and its product with the weight is part of the cell's step.

Any other derived column is a curve of its raw column. All its stages are monotone between their own
cuts, up to a `Drift` that joins the margin, so those cuts become the feature's. A raw column may
have one curve, since the sum of two need not be monotone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.features import MISSING, Feature, NumericFeature
from whyproof.model.floats import roundoff
from whyproof.model.linear.terms import Terms
from whyproof.model.model import Model
from whyproof.readers.linear.assembly import linear_parts
from whyproof.readers.pipelines.column_types import FLOAT64, before_rounding, rounded
from whyproof.readers.pipelines.dataflow import Dataflow, Modes
from whyproof.readers.pipelines.estimator_input import EstimatorInput
from whyproof.readers.pipelines.formulas.drift import DRIFTS_IN_MARGIN, Drift, drift_of
from whyproof.readers.pipelines.label_stages import Impute
from whyproof.readers.pipelines.number_stages import Join, Rescale, ToFrame, Validate
from whyproof.readers.pipelines.stages import FlatValues, Mode, Stage, numbers_or_nan

#: Weights and values that are whole multiples of this, like a scorecard's points, can add exactly.
FINEST_EXACT = 2.0**-6


class WeightedInput(EstimatorInput):
    """The last stage before a linear model. It gives the numbers themselves, and not cells."""

    dtype: ClassVar[Any] = np.float64

    def apply(self, values: FlatValues, at: Longs, mode: Mode) -> FlatValues:
        """The numbers, with 0 for a value that is refused."""
        return np.where(self.refuses(values, at, mode), 0.0, numbers_or_nan(values) + 0.0)

    def differs(self, ours: FlatValues, theirs: FlatValues) -> Bools:
        """The margin allows for a few roundings, as between dense and sparse scaling."""
        return abs(ours - theirs) > 8 * roundoff(False) * abs(ours)

    def sums(self, outputs: FlatValues) -> Floats:
        """The estimator's sums for rows of numbers."""
        return self.inner.sums_of(outputs)


class _CurveStage(NamedTuple):
    """A stage, and for each sloped feature its curve's position there, or -1."""

    stage: Stage
    mode: Mode
    positions: Longs


@dataclass(frozen=True, eq=False)
class StagedCurves:
    """The stages between the sloped features, which have these float types, and their weights."""

    dtypes: tuple[Any, ...]
    stages: tuple[_CurveStage, ...]

    @cached_property
    def drifts(self) -> list[Drift]:
        """For each curve: how far its rounded values can be out of order."""
        return [
            drift_of((stage, mode, at[slope]) for stage, mode, at in self.stages if at[slope] >= 0)
            for slope in range(len(self.dtypes))
        ]

    def is_straight(self, slope: int) -> bool:
        """Whether a curve only scales and shifts its numbers, in float32 or better."""
        return all(
            mode.dtype != np.float16
            and (
                isinstance(stage, Validate | Rescale | Join | ToFrame)
                or (isinstance(stage, Impute) and mode.constant is None)
            )
            for stage, mode, at in self.stages
            if at[slope] >= 0
        )

    @np.errstate(all="ignore")
    def __call__(self, numbers: Floats, slopes: Longs) -> Floats:
        """See `Terms.curve_values`."""
        values = numbers.copy()
        for dtype in set(self.dtypes) - {FLOAT64}:
            chosen = np.array([each == dtype for each in self.dtypes])[slopes]
            values[chosen] = rounded(values[chosen], dtype)
        for stage, mode, positions in self.stages:
            at = positions[slopes]
            chosen = at >= 0
            if chosen.any():
                values[chosen] = numbers_or_nan(stage.apply(values[chosen], at[chosen], mode))
        return values


def fold_terms(
    inner: Model,
    flow: Dataflow,
    modes: Modes,
    features: Sequence[Feature],
    values: Mapping[int, FlatValues],
) -> tuple[tuple[Feature, ...], dict[str, Any]]:
    """The features with the cuts of their curves, and `linear_parts` for them.

    `values` gives each weighted column of the `inner` model its value in each raw cell.
    """
    assert inner.terms is not None
    weights = dict(zip(inner.terms.sloped.tolist(), inner.terms.weights, strict=True))
    inputs, sums = flow.stages[-1].inputs, len(inner.decision.start)
    origins = flow.origins()[inputs].tolist()
    is_stepped = flow.downstream(lambda stage: stage.is_discrete)[inputs]
    # Per cell: the step and the size for each sum, and then the number of products.
    tables = [np.zeros((feature.cell_count, 2 * sums + 1)) for feature in features]
    curve_of: dict[int, int] = {}
    for column, weight in weights.items():
        at = origins[column]
        if is_stepped[column] or not isinstance(features[at], NumericFeature):
            cells = np.flatnonzero(values[column])
            products = np.outer(values[column][cells], weight)
            tables[at][cells] += np.column_stack([products, abs(products), np.ones(len(cells))])
        elif curve_of.setdefault(at, column) != column:
            raise UnsupportedModel(
                f"the Pipeline gives its {inner.kind} two numbers that vary with column "
                f"{features[at].name!r}, whose weighted sum can both rise and fall; keep one of "
                "them, or bin the column."
            )
    sloped = sorted(curve_of)
    columns = [curve_of[at] for at in sloped]
    dtypes = tuple(getattr(features[at], "dtype", FLOAT64) for at in sloped)
    curves = StagedCurves(dtypes, _stages_before(flow, modes, inputs[columns]))
    features, (cuts, cut_columns) = list(features), flow.cuts(modes)
    for slope, at in enumerate(sloped):
        old = features[at]
        assert isinstance(old, NumericFeature)
        if np.isnan(curves.drifts[slope]).any():
            raise UnsupportedModel(
                f"the Pipeline puts column {old.name!r} through a rounded function, such as a "
                f"logarithm, and then through another curve, so its {inner.kind} has no known "
                "margin of error; keep one of the two."
            )
        features[at], tables[at] = _recut(old, tables[at], cuts[cut_columns == at], curves, slope)

    sizes = abs(inner.decision.start) + sum(table[:, sums:-1].max(axis=0) for table in tables)
    slopes = np.array([weights[column] for column in columns]).reshape(-1, sums)
    absolute, relative = DRIFTS_IN_MARGIN * np.reshape(curves.drifts, (-1, 2)).T
    terms = Terms(
        steps=np.concatenate([table[:, :sums] for table in tables]),
        first_cells=np.cumsum([0, *map(len, tables)]),
        sloped=np.array(sloped, dtype=np.int64),
        weights=slopes,
        curves=curves,
        fixed_size=float(sizes.max()),
        products=len(sloped) + int(sum(table[:, -1].max() for table in tables)),
        single=inner.terms.single,
        drift=float((absolute @ abs(slopes)).max()),
        drift_share=float(relative.max(initial=0.0)),
    )
    factors = [inner.decision.start, inner.terms.weights, *values.values()]
    is_exact = not sloped and _adds_exactly(terms, factors)
    return tuple(features), linear_parts(features, terms, inner.decision, is_exact)


def _stages_before(flow: Dataflow, modes: Modes, columns: Longs) -> tuple[_CurveStage, ...]:
    """The stages that make these columns of their raw ones, but for those that only pass on."""
    columns, stages = columns.copy(), []
    for (stage, inputs, outputs), mode in zip(flow.stages[::-1], modes[::-1], strict=True):
        is_here = (outputs.start <= columns) & (columns < outputs.stop)
        positions = np.where(is_here, columns - outputs.start, -1)
        columns[is_here] = inputs[positions[is_here]]
        is_plain = isinstance(stage, Validate) and mode == Mode(FLOAT64)
        is_plain |= isinstance(stage, Join | ToFrame) and not any(mode.made_sparse)
        if is_here.any() and not is_plain:
            stages.append(_CurveStage(stage, mode, positions))
    return tuple(stages[::-1])


def _recut(
    feature: NumericFeature, table: Floats, stage_cuts: Floats, curves: StagedCurves, slope: int
) -> tuple[NumericFeature, Floats]:
    """A sloped feature and its table, cut where its step changes and where its curve may turn."""
    lowest, highest = feature.lowest, feature.highest
    turns = before_rounding(stage_cuts, curves.dtypes[slope])
    turns = turns[(lowest <= turns) & (turns < highest)]
    ends = np.sort([lowest, *turns, *np.nextafter(turns, np.inf), highest])
    values, drift = curves(ends, np.full(len(ends), slope)), curves.drifts[slope]
    cuts = feature.cuts[np.diff(table[1:], axis=0).any(axis=1)]
    if not (drift.allows_as_rising(values) or drift.allows_as_rising(-values)):
        cuts = np.union1d(cuts, turns)
    old_cells = 1 + feature.cuts.searchsorted(np.append(cuts, highest))
    return replace(feature, cuts=cuts), table[np.append(MISSING, old_cells)]


def _adds_exactly(terms: Terms, factors: Sequence[FlatValues]) -> bool:
    """Whether every product and partial sum is a small enough multiple of one power of two."""
    is_small = terms.fixed_size < FINEST_EXACT**2 / roundoff(terms.single)
    return is_small and not any((each % FINEST_EXACT).any() for each in factors)
