"""Offsets: columns that a library adds to the margin beside the trees, such as log exposure.

An offset is no feature. It travels behind the features in `Rows`, and every question about a row is
put to the model `at` that row's offset. That model has plain graphs again: its sums start at the
offset, or end with one more graph that is a single leaf. So its sums are the source's bit for bit,
and the prover and the solvers need to know nothing of offsets.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NoReturn, Self, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.errors import BadValue, WhyproofError, listing, repeated
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.decision.rule import DecisionRule
from whyproof.model.features import Feature, NumericFeature, as_numbers
from whyproof.model.floats import FLOAT32_MAX
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.model.model import Model
from whyproof.model.rows import Layout, OffsetRule, Rows, as_frame


@dataclass(frozen=True)
class OffsetLayout(Layout):
    """The layout `inner`, whose rows also keep the `offset` columns, if they have them."""

    inner: Layout = field(kw_only=True)
    offset: tuple[str, ...] = field(kw_only=True)

    def check_types(self, rows: Rows) -> None:
        """Refuse what `inner` does."""
        self.inner.check_types(rows)

    def positions(self, labels: list[Any], argument: str, by_name: bool = False) -> Sequence[int]:
        """Where each feature is among the labels of a frame's columns."""
        return self.inner.positions(labels, argument, by_name)

    def rows(self, X: Any, argument: str = "X") -> Rows:
        """Read several rows."""
        if isinstance(X, Rows):
            return X
        rows = self.inner.rows(without_columns(X, self.offset), argument)
        frame = as_frame(X, self.offset)
        if frame is None or not set(self.offset) <= set(map(str, frame.columns)):
            return rows
        return _joined(rows, Layout(self.offset).rows(frame, argument))

    def row(self, row: Any) -> Rows:
        """Read a Series, a dict or a one-row frame."""
        row = row._asdict() if hasattr(type(row), "_asdict") else row
        if not isinstance(row, pd.Series | Mapping):
            return super().row(row)
        own = {label: value for label, value in row.items() if str(label) in self.offset}
        if isinstance(row, pd.Series):
            rows = self.inner.row(row.drop(list(own)))
        else:
            rows = self.inner.row({label: row[label] for label in row if label not in own})
        return _joined(rows, Layout(self.offset).row(own)) if own else rows


@dataclass(frozen=True, eq=False, repr=False)
class OffsetModel(Model):
    """A model whose rows bring an offset for each of its sums.

    Attributes
    ----------
    source
        The model as it was read.
    held
        The offset that its graphs and its decision rule hold. Without one, its sums start at NaN,
        and only the methods that take whole rows work.
    """

    layout: OffsetLayout
    source: Model = field(kw_only=True, compare=False)
    held: tuple[float, ...] | None = field(default=None, kw_only=True)

    @cached_property
    def is_dropped(self) -> Bools:
        """Per feature: whether a Pipeline drops it."""
        return self.source.is_dropped

    def given_offsets(self, rows: Rows, argument: str = "what was passed") -> Floats:
        """The rows' offsets, checked, before the library rounds them: shape (rows, sums)."""
        names, first = self.layout.offset, len(self.features)
        if rows.names[first:] != names:
            raise WhyproofError(
                f"{argument} lacks the offset {listing(names)}; pass a frame, Series or dict "
                "that has it beside the features."
            )
        columns = [as_numbers(name, rows.columns[at]) for at, name in enumerate(names, first)]
        for name, column in zip(names, columns, strict=True):
            for row in np.flatnonzero(~(abs(column) <= FLOAT32_MAX)).tolist():
                problem = f"the offset is {column[row]}; give a finite number, or drop the row."
                raise BadValue(name, row, problem)
        return np.column_stack(columns) + 0.0

    def rounded(self, offsets: Floats) -> Floats:
        """Offsets as the library reads them."""
        return offsets.astype(np.float32).astype(np.float64) if self._rule.single else offsets

    def at(self, offset: Floats) -> Self:
        """The model of the rows with one offset, as `given_offsets` has it."""
        model = replace(self.without_offset, held=tuple(offset.tolist()))
        if self._rule.is_start:
            return replace(model, decision=replace(model.decision, start=self.rounded(offset)))
        return replace(model, stored=_with_last_leaves(self.graphs, self.rounded(offset)))

    @cached_property
    def without_offset(self) -> Self:
        """The model for an offset of zero, with only the source's own graphs."""
        zeros = np.zeros(len(self.layout.offset))
        return replace(self, decision=replace(self.decision, start=zeros), held=tuple(zeros))

    def sums_of(self, X: Any) -> Floats:
        """The sums of the rows, each with its own offset unless one is `held`."""
        rows = self.layout.rows(X)
        if self.held is not None:
            return self.sums(self.encode(rows))
        cells, offsets = self.encode(rows), self.rounded(self.given_offsets(rows))
        sums = offsets if self._rule.is_start else np.zeros_like(offsets)
        self._add_leaves(cells, sums)
        return sums if self._rule.is_start else sums + offsets

    def row_keys(self, rows: Rows) -> NDArray[Any]:
        """The cells, and behind them the bits of the offsets."""
        return np.hstack([self.encode(rows), self.given_offsets(rows).view(np.int64)])

    def at_keys(self, keys: Longs) -> tuple[Self, Cells]:
        """The model and the cells of the row that has these `row_keys`."""
        cells, offset = np.split(keys, [len(self.features)])
        return self.at(offset.view(np.float64)), cells.astype(np.int32)

    def sums(self, cells: Cells) -> Floats:
        """Each row's sums of leaves, with the offset that is `held`."""
        return super().sums(cells) if self.held is not None else self._refuse()

    def only_tested(self) -> tuple[Model, Longs]:
        """The model that the prover takes, with the offset that is `held`."""
        return super().only_tested() if self.held is not None else self._refuse()

    def frame(self, columns: Sequence[Sequence[Any]]) -> pd.DataFrame:
        """A frame that the source accepts, and behind its columns the offset that is `held`."""
        frame = self.source.frame(columns)
        for name, value in held_offset(self).items():
            frame[name] = value
        return frame

    @property
    def _rule(self) -> OffsetRule:
        assert self.layout.offset_rule is not None
        return self.layout.offset_rule

    def _refuse(self) -> NoReturn:
        raise WhyproofError(
            f"this call is not about single rows, so the offset {listing(self.layout.offset)} has "
            "no value in it; make an Explainer without offset."
        )


def offset_names(offset: Any) -> tuple[str, ...]:
    """An `offset` argument as the names of its columns."""
    labels = offset if isinstance(offset, list) else [] if offset is None else [offset]
    if not all(isinstance(label, Hashable) for label in labels):
        raise WhyproofError(
            "offset takes the name of a column, not its values; add them to the rows, as in "
            "X.assign(offset=values), and give offset='offset'."
        )
    if twice := repeated(map(str, labels)):
        raise WhyproofError(f"offset names {listing(twice)} twice; give each class its own column.")
    return tuple(map(str, labels))


def with_offset(model: Model, names: tuple[str, ...]) -> OffsetModel:
    """The model whose rows bring their offsets in these columns."""
    decision, rule = model.decision, model.layout.offset_rule
    if isinstance(model, OffsetModel):
        raise WhyproofError("this model has its offset already; leave offset out.")
    if rule is None or type(decision) is not DecisionRule:
        raise WhyproofError(
            "offset is read for XGBoost without dart, for LightGBM and for CatBoost, alone or in a "
            f"Pipeline, and not for this {model.kind}; leave it out."
        )
    if (decision.divisor, decision.scale) != (1, 1) or np.any(decision.bias):
        raise WhyproofError(
            f"this {model.kind} scales or shifts its sum of trees, as no model does that is "
            "trained with an offset; leave offset out."
        )
    if len(names) != len(decision.start):
        wanted = "one column" if len(decision.start) == 1 else "a list with a column for each class"
        raise WhyproofError(f"offset is {listing(names)}; give {wanted}.")
    if shared := [name for name in names if name in _columns_read(model)]:
        raise WhyproofError(
            f"offset {listing(shared)} is also a column that the model takes, which a proof may "
            "change while it holds the offset fixed; give a copy of it under another name."
        )
    own = {each.name: getattr(model.layout, each.name) for each in fields(Layout)}
    layout = replace(OffsetLayout(**own, inner=model.layout, offset=names), named=True)
    note = (
        f"The offset {listing(names)} is added to the margin as {rule.name} is. It is part of the "
        "base value, and proofs hold it fixed at each row's value."
    )
    parts = {each.name: getattr(model, each.name) for each in fields(Model)}
    parts["decision"] = replace(decision, start=np.full(len(names), np.nan))
    parts |= {"layout": layout, "notes": (*model.notes, note)}
    return OffsetModel(**parts, source=model)


def awaits_offset(model: Any) -> TypeGuard[OffsetModel]:
    """Whether the model's sums depend on an offset that each row brings."""
    return isinstance(model, OffsetModel) and model.held is None


def held_offset(model: Model) -> dict[str, float]:
    """The value at which the model holds each column of its offset, if it holds one."""
    if not isinstance(model, OffsetModel) or model.held is None:
        return {}
    return dict(zip(model.layout.offset, model.held, strict=True))


def inputs_of(model: Model) -> tuple[Feature, ...]:
    """What the columns of the model's rows hold: its features, and then any offset."""
    names = model.layout.offset if isinstance(model, OffsetModel) else ()
    limits: dict[str, Any] = {"lowest": -FLOAT32_MAX, "highest": FLOAT32_MAX}
    return (*model.features, *(NumericFeature(n, np.empty(0), False, **limits) for n in names))


def without_columns(X: Any, names: Sequence[str]) -> Any:
    """A table without the columns of these names. Anything else stays as it is."""
    if not names or (frame := as_frame(X, wanted=())) is None:
        return X
    is_kept = [str(label) not in names for label in frame.columns]
    if hasattr(X, "get_columns"):  # a Pipeline can compute otherwise on a frame of Polars
        return X.select(frame.columns[is_kept].tolist())
    return frame.loc[:, is_kept]


def _columns_read(model: Model) -> set[str]:
    return {*model.feature_names, *map(str, model.layout.labels)}


def _joined(rows: Rows, offsets: Rows) -> Rows:
    return Rows((*rows.names, *offsets.names), [*rows.columns, *offsets.columns], rows.index)


def _with_last_leaves(graphs: Graphs, values: Floats) -> Graphs:
    """The graphs, and behind them single leaves that add one value to each sum."""
    leaves = values.reshape(-1, graphs.value.shape[1])
    count = len(leaves)
    added: dict[str, Any] = {
        "starts": len(graphs.feature) + np.arange(1, count + 1),
        "output": np.arange(count),
        "sets": (),
        "value": leaves,
    }
    blank = {"feature": LEAF, "left": -1, "right": -1, "members": NO_SET}
    return Graphs._make(
        np.concatenate([old, np.array(added.get(name, [blank.get(name, 0)] * count), old.dtype)])
        for name, old in graphs._asdict().items()
    )
