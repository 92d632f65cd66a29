"""The base classes of references, which say what stands in for the features that are not known.

A new reference is one file: a subclass of `Reference`, or of `ReferenceFromRows` if it is built on
rows, whose `games` returns a subclass of `RowGames`. That gives the expected output of a row for
any known players. Orderings, sampling, `explainer.game` and batches then work with it as they are.
"""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, field, fields
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.attribution.games.outputs import ModelOutput
from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.orderings.quadrature import whole_numbers
from whyproof.errors import WhyproofError, counted
from whyproof.model.floats import as_fraction
from whyproof.model.privacy import only_read_columns
from whyproof.model.rows import Rows, is_flat
from whyproof.settings import Settings

#: Counts for work in floats add up to about this. It fits an int64, and is finer than a float.
TOTAL_COUNT = 2.0**62


class Reference(ABC):
    """What stands in for unknown features. A subclass is a frozen dataclass."""

    #: Whether it is built on rows, and whether the tree kernels solve its games.
    takes_rows: ClassVar[bool] = False
    has_tree_kernels: ClassVar[bool] = False

    @abstractmethod
    def games(self, setup: GameSetup) -> RowGames:
        """The game of every row. Any fitting belongs here: an explainer keeps the result."""

    def checked(self, output: ModelOutput) -> Self:
        """The reference as a result records it. This refuses an output that it does not suit."""
        return self

    def key(self, setup: GameSetup) -> Hashable:
        """What is equal only for references with the same games, or `None` to keep no games."""
        return self

    def without_rows(self) -> Self:
        """A reference that prints alike but holds no rows or weights, for a pickled result."""
        return self

    def for_sending(self, settings: Settings) -> tuple[Self, bool]:
        """The reference for another process, and whether it needs the explainer's data there."""
        return self, False


@dataclass(frozen=True)
class Withheld:
    """Stands for the rows and weights that a stored result leaves out, and describes them."""

    description: str


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceFromRows(Reference):
    """A reference that is built on weighted rows, by default the explainer's `data`."""

    rows: Any = None
    weights: Any = field(default=None, kw_only=True)

    takes_rows = True

    def __post_init__(self) -> None:
        weights = self.weights
        if _is_shap_summary(self.rows):
            if weights is not None:
                raise WhyproofError("shap's summary has weights of its own; leave weights out.")
            weights = self.rows.weights
            object.__setattr__(self, "rows", _summary_rows(self.rows))
        if weights is not None:
            object.__setattr__(self, "weights", _read_weights(weights, self.rows))

    def read_rows(self, settings: Settings) -> Rows:
        """Its rows in the model's layout. They are read anew each time, as they may be edited."""
        name, layout = type(self).__name__, settings.model.layout
        if isinstance(self.rows, Withheld):
            raise WhyproofError(
                f"this {self!r} comes from a pickled result, which leaves its rows and weights "
                f"out; give them again, as in reference={self._with_rows}."
            )
        if self.rows is None:
            if settings.data is not None:
                return settings.data
            raise WhyproofError(
                "this needs rows to stand in for unknown features; pass data= to the Explainer, or "
                f"reference={self._with_rows}."
            )
        rows = layout.row(self.rows) if _is_one_row(self.rows) else layout.rows(self.rows, name)
        if len(rows) == 0:
            raise WhyproofError(f"{name} has no rows; give at least one.")
        return rows

    def counts(self, rows: Rows, exact: bool) -> NDArray[Any]:
        """A whole number for each of its rows, in proportion to the weights.

        With `exact` they are Python integers, and a float counts as its shortest decimal.
        """
        if self.weights is None:
            return np.ones(len(rows), dtype=np.int64)
        if len(self.weights) != len(rows):
            raise WhyproofError(
                f"there are {len(self.weights):,} weights for {len(rows):,} rows; give one for "
                "each row."
            )
        if exact:
            return whole_numbers(np.array([*map(as_fraction, self.weights.tolist())]))[0]
        shares = np.asarray(self.weights, dtype=np.float64)
        relative = shares / shares.max()  # so that the sum cannot overflow
        counts = np.rint(relative / relative.sum() * TOTAL_COUNT).astype(np.int64)
        return np.maximum(counts, shares > 0)

    def checked(self, output: ModelOutput) -> Self:
        """For a model of a single text, a flat sequence is several rows and not one."""
        layout = output.settings.model.layout
        if layout.flat and is_flat(self.rows):
            return self._changed(rows=layout.rows(self.rows).to_frame())
        return self

    def key(self, setup: GameSetup) -> Hashable:
        """Games are kept only for the explainer's `data`, which cannot change."""
        return self if self.rows is None else None

    def without_rows(self) -> Self:
        """A reference that prints alike, but cannot compute."""
        description = self._description
        return self._changed(rows=Withheld(description), weights=None) if description else self

    def for_sending(self, settings: Settings) -> tuple[Self, bool]:
        """Its own rows go along, without the columns that the model never reads."""
        if self.rows is None:
            return self, True
        rows = only_read_columns(settings.model, self.read_rows(settings))
        return self._changed(rows=rows), False

    @property
    def _with_rows(self) -> str:
        """How it is written with rows of its own, for messages."""
        return f"wp.{type(self).__name__}(rows)"

    def _changed(self, **changes: Any) -> Self:
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    def _other_fields(self) -> list[Any]:
        """Every field but the rows, in a form that `==` compares."""
        weights = None if self.weights is None else self.weights.tolist()
        return [weights, *(getattr(self, each.name) for each in fields(self)[2:])]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ReferenceFromRows) or type(other) is not type(self):
            return False
        return other.rows is self.rows and other._other_fields() == self._other_fields()

    def __hash__(self) -> int:
        return hash((type(self), id(self.rows)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._description})"

    @property
    def _description(self) -> str:
        if isinstance(self.rows, Withheld):
            return self.rows.description
        parts = [] if self.weights is None else ["weighted"]
        if (rows := self.rows) is not None:
            count = 1 if _is_one_row(rows) else getattr(rows, "shape", None) or len(rows)
            count = count[0] if isinstance(count, tuple) else count
            parts.insert(0, counted(count))
        return ", ".join(parts)


def _is_shap_summary(rows: Any) -> bool:
    """Whether this is shap's `DenseData`. A frame can have such attributes, but as columns."""
    return {"data", "weights", "group_names"} <= set(getattr(rows, "__dict__", ()))


def _summary_rows(summary: Any) -> Any:
    """Its rows, under the names of the frame that it summarises. For an array shap counts up."""
    rows = summary.data.T if getattr(summary, "transposed", False) else summary.data
    names = list(summary.group_names)
    has_names = len(names) == rows.shape[1] and names != [*map(str, range(len(names)))]
    return pd.DataFrame(rows, columns=names) if has_names else rows


def _is_one_row(rows: Any) -> bool:
    """Whether this is a Series, a dict, a text or a flat sequence, and no table."""
    if isinstance(rows, list | tuple):
        return bool(rows) and (isinstance(rows[0], str) or not hasattr(rows[0], "__len__"))
    return isinstance(rows, dict | str) or len(getattr(rows, "shape", ())) == 1


def _read_weights(given: Any, rows: Any) -> NDArray[Any]:
    """A checked copy of a `weights` argument, which goes with `rows` by position."""
    are_labelled = isinstance(given, pd.Series) and isinstance(rows, pd.DataFrame | pd.Series)
    if are_labelled and not given.index.equals(rows.index) and set(given.index) == set(rows.index):
        raise WhyproofError(
            "the weights have the rows' labels in another order; pass weights.loc[rows.index] to "
            "match them by label, or weights.to_numpy() to match them by position."
        )
    weights = np.array(given, dtype=None if hasattr(given, "dtype") else object)
    if weights.ndim != 1:
        raise WhyproofError(
            f"weights is {reprlib.repr(given)}; give a flat list with a number for each row."
        )
    if weights.dtype.kind not in "fiub":
        for at, weight in enumerate(weights):
            if not isinstance(weight, Real | Decimal | np.bool_):
                raise WhyproofError(f"the weight of row {at} is {weight!r}; give a number.")
    try:
        floats = weights.astype(np.float64)
    except OverflowError:
        raise WhyproofError("a weight is too large for a float; scale the weights down.") from None
    for at in np.flatnonzero(~np.isfinite(floats) | (floats < 0)).tolist():
        raise WhyproofError(
            f"the weight of row {at} is {weights[at]}; give a finite number of at least 0."
        )
    if not floats.any():
        raise WhyproofError("no row has a positive weight; give at least one.")
    return floats if weights.dtype.kind == "f" else weights
