"""The stages that can take labels: imputing, encoding, and the final estimator's reading."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, WhyproofError
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature
from whyproof.model.rows import Layout
from whyproof.readers.pipelines.forms import (
    FLOAT64,
    Container,
    Form,
    before_rounding,
    precision,
    rounded,
)
from whyproof.readers.pipelines.stages import (
    ABSENT,
    Stage,
    Values,
    around,
    as_numbers,
    column_runs,
    compared_as,
    everywhere,
    flags,
    flattened,
    is_absent,
    is_nan,
    is_sparse,
)


@dataclass(frozen=True, eq=False)
class _FindsMissing(Stage):
    """A stage with an imputer's `missing_values`. Its setting begins with that marker."""

    marker: Any
    takes_numbers = False

    def breaks(self, width: int, setting: Any) -> tuple[Floats, Longs]:
        return everywhere(around(np.array([setting[0]])) if is_number(self.marker) else [], width)

    def labels(self, at: int, setting: Any) -> Sequence[Any]:
        return () if pd.isna(self.marker) else (self.marker,)

    def _marker_for(self, forms: Sequence[Form]) -> Any:
        return compared_as(self.marker, forms) if is_number(self.marker) else None

    def _found(self, values: Values, setting: Any) -> Bools:
        if self.marker is pd.NA:
            return pd.isna(values)
        if isinstance(self.marker, Real) and not is_number(self.marker):
            return is_nan(values)
        marker = setting[0] if is_number(self.marker) else self.marker
        if values.dtype != object:
            return values == marker
        return np.array([v is not pd.NA and v == marker for v in values], dtype=bool)


@dataclass(frozen=True, eq=False)
class Impute(_FindsMissing):
    """Each column's entry of `fills` in place of the marker."""

    fills: Values
    keeps_labels = True

    def bind(self, forms: Sequence[Form]) -> tuple[Hashable, Sequence[Form]]:
        """The setting ends with the type that the fills are cast to."""
        dtype = forms[0].dtype
        truncates = dtype.kind in "iu" and is_number(self.marker)
        return (self._marker_for(forms), dtype if truncates else precision(dtype)), forms

    def apply(self, values: Values, at: Longs, setting: Any) -> Values:
        """The values, filled in."""
        fills = self.fills
        if fills.dtype != object:
            fills = fills.astype(setting[1]).astype(np.float64) + 0.0
        return np.where(self._found(values, setting), fills[at], values)

    def labels(self, at: int, setting: Any) -> Sequence[Any]:
        """The marker, and a fill that shows the column to hold text."""
        fill = self.fills[at]
        return (*super().labels(at, setting), *([fill] if isinstance(fill, str) else []))


@dataclass(frozen=True, eq=False)
class Indicate(_FindsMissing):
    """One at the marker, else zero. `sparse` is `None` where it follows the input."""

    sparse: bool | None
    is_discrete = True

    def bind(self, forms: Sequence[Form]) -> tuple[Hashable, Sequence[Form]]:
        """The setting ends with whether the output is sparse."""
        sparse = is_sparse(forms) if self.sparse is None else self.sparse
        form = Form(Container.SPARSE if sparse else Container.ARRAY, np.dtype(bool))
        return (self._marker_for(forms), sparse), [form] * len(forms)

    def apply(self, values: Values, at: Longs, setting: Any) -> Values:
        """Zeros and ones."""
        return flags(self._found(values, setting), sparse=setting[1])


@dataclass(frozen=True, eq=False)
class Forbid(Indicate):
    """A column in which the marker is an error."""

    def refuses(self, values: Values, at: Longs, setting: Any) -> Bools:
        """The marker."""
        return self._found(values, setting)


@dataclass(frozen=True, eq=False)
class Lookup(Stage):
    """A value's position among its column's `categories`. Unknown values come after them all."""

    categories: Sequence[Sequence[Any]]
    accepts_unknown: bool
    is_discrete = True
    takes_numbers = False

    def apply(self, values: Values, at: Longs, setting: Any) -> Values:
        """The positions."""
        codes = np.empty(len(values))
        for column, run in column_runs(at):
            positions, unknown = self._positions[column], len(self.categories[column])
            codes[run] = [positions.get(_key(value), unknown) for value in values[run].tolist()]
        return codes

    def refuses(self, values: Values, at: Longs, setting: Any) -> Bools:
        """Infinity, and perhaps unknown values."""
        if not self.accepts_unknown:
            counts = np.array([len(labels) for labels in self.categories])
            return self.apply(values, at, setting) == counts[at]
        return np.zeros(len(values), dtype=bool) if values.dtype == object else np.isinf(values)

    def breaks(self, width: int, setting: Any) -> tuple[Floats, Longs]:
        """Around each category that is a number, and the infinities."""
        numbers = [[-np.inf, np.inf, *filter(is_number, labels)] for labels in self.categories]
        return flattened([around(np.array(each, dtype=np.float64)) for each in numbers])

    def labels(self, at: int, setting: Any) -> Sequence[Any]:
        """The categories, except NaN."""
        return [label for label in self.categories[at] if _key(label) != _NAN_KEY]

    @cached_property
    def _positions(self) -> list[dict[Hashable, int]]:
        return [{_key(label): at for at, label in enumerate(each)} for each in self.categories]


@dataclass(frozen=True, eq=False)
class Expand(Stage):
    """An encoder's output columns, from the positions that `Lookup` found.

    Attributes
    ----------
    table
        Shape (positions, output columns): what the encoder itself gave. Sparse for dummies.
    dtype
        The type of the output, or `None` where it follows the input.
    """

    table: Any
    dtype: Any
    sparse: bool = False
    is_discrete = True

    @property
    def makes_dummies(self) -> bool:
        """Whether every output is zero or one."""
        return not isinstance(self.table, np.ndarray)

    def bind(self, forms: Sequence[Form]) -> tuple[Hashable, Sequence[Form]]:
        """The outputs have the encoder's form."""
        container = Container.SPARSE if self.sparse else Container.ARRAY
        dtype = forms[0].dtype if self.dtype is None else self.dtype
        return None, [Form(container, dtype)] * len(forms)

    def apply(self, values: Values, at: Longs, setting: Any) -> Values:
        """The entries of the table."""
        codes = values.astype(np.intp)
        if not self.makes_dummies:
            return self.table[codes, at]
        outputs = np.empty(len(values))
        starts, ones = self.table.indptr, self.table.indices
        for column, run in column_runs(at):
            dummy = np.full(self.table.shape[0], ABSENT if self.sparse else 0.0)
            dummy[ones[starts[column] : starts[column + 1]]] = 1.0
            outputs[run] = dummy.take(codes[run], mode="clip")
        return outputs


@dataclass(frozen=True, eq=False)
class Final(Stage):
    """The final estimator's cells. Those of a feature that no node tests are not worked out.

    Attributes
    ----------
    refuses_sparse_nan
        True for scikit-learn's trees, which take NaN only in dense input.
    """

    features: Sequence[Feature]
    tested: Bools
    layout: Layout
    refuses_sparse_nan: bool
    takes_numbers = False

    def bind(self, forms: Sequence[Form]) -> tuple[Hashable, Sequence[Form]]:
        """The setting is the precision, and whether it matters that the table is sparse."""
        container, dtype = forms[0]
        is_matrix = container in (Container.ARRAY, Container.SPARSE)
        if is_matrix and self.layout.coded:
            raise WhyproofError(
                "the Pipeline's estimator was fitted on category columns; pass the rows as a frame."
            )
        rounds = self.layout.single_integers and is_matrix and dtype.kind in "iu"
        sparse = is_sparse(forms) and (self.layout.absent != 0 or self.refuses_sparse_nan)
        return (np.dtype(np.float32) if rounds else FLOAT64, sparse), forms

    def apply(self, values: Values, at: Longs, setting: Any) -> Values:
        """The cells, with 1 for a value that is refused."""
        cells = np.ones(len(values), dtype=np.int32)
        accepted = ~self.refuses(values, at, setting)
        values = self._as_read(values, setting)
        for column, run in column_runs(at):
            if self.tested[column]:
                feature, chosen = self.features[column], accepted[run]
                cells[run][chosen] = feature.encode(_typed_for(feature, values[run][chosen]))
        return cells

    def refuses(self, values: Values, at: Longs, setting: Any) -> Bools:
        """What the estimator's own features refuse."""
        values = self._as_read(values, setting)
        numbers = as_numbers(values)
        lowest, highest, takes_nan = self._limits
        refused = (numbers < lowest[at]) | (numbers > highest[at])
        refused |= np.isnan(numbers) & ~(pd.isna(values) & takes_nan[at])
        if setting[1] and self.refuses_sparse_nan:
            refused |= np.isnan(numbers)
        if self.categorical.any():
            for column, run in column_runs(at):
                if self.categorical[column]:
                    feature = self.features[column]
                    refused[run] = _refused_labels(feature, _typed_for(feature, values[run]))
        return refused

    def breaks(self, width: int, setting: Any) -> tuple[Floats, Longs]:
        """The cuts and the limits of the numeric features."""
        cuts, at = flattened([getattr(feature, "cuts", ()) for feature in self.features])
        lowest, highest, _ = self._limits
        cuts = np.concatenate([cuts, np.nextafter(lowest, -np.inf), highest])
        return before_rounding(cuts, setting[0]), np.concatenate([at, *[np.arange(width)] * 2])

    def labels(self, at: int, setting: Any) -> Sequence[Any]:
        """The categories of a categorical feature."""
        return getattr(self.features[at], "categories", ())

    @cached_property
    def categorical(self) -> Bools:
        """Which features are categorical."""
        return np.array([isinstance(feature, CategoricalFeature) for feature in self.features])

    @cached_property
    def _limits(self) -> tuple[Floats, Floats, Bools]:
        return (
            np.array([getattr(feature, "lowest", -np.inf) for feature in self.features]),
            np.array([getattr(feature, "highest", np.inf) for feature in self.features]),
            np.array([feature.accepts_missing for feature in self.features]),
        )

    def _as_read(self, values: Values, setting: Any) -> Values:
        if values.dtype == object:
            return values
        values = rounded(values, setting[0])
        return np.where(is_absent(values), self.layout.absent, values) if setting[1] else values


def is_number(value: Any) -> bool:
    """Whether a label is a number other than NaN."""
    return isinstance(value, Real | np.bool_) and value == value


#: Stands for NaN in a dictionary, where NaN would not find itself.
_NAN_KEY = (Real, "NaN")


def _key(label: Any) -> Hashable:
    return _NAN_KEY if isinstance(label, float | np.floating) and label != label else label


def _typed_for(feature: Feature, values: Values) -> Values:
    """Codes travel as floats, but CatBoost knows a category by its text."""
    if isinstance(feature, NumericFeature):
        return as_numbers(values)
    if values.dtype == object:
        return values
    return np.array([int(v) if v.is_integer() else v for v in values.tolist()], dtype=object)


def _refused_labels(feature: Feature, labels: Values) -> Bools:
    refused = np.zeros(len(labels), dtype=bool)
    left = np.arange(len(labels))
    while len(left):
        try:
            feature.encode(labels[left])
            break
        except BadValue as error:
            refused[left[error.row]] = True
            left = np.delete(left, error.row)
    return refused
