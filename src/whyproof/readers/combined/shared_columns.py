"""The columns of a combination: cells that no member tells apart, and rows that all read alike."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whyproof.errors import BadValue, UnsupportedModel, WhyproofError
from whyproof.model.arrays import Bools, Cells, Floats
from whyproof.model.codes import CodeFeature
from whyproof.model.features import MISSING, CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT64_MAX
from whyproof.model.rows import WHOLE_FLOATS, Column, Layout, Rows, as_frame
from whyproof.readers.pipelines.column_types import FLOAT64, before_rounding, rounded
from whyproof.readers.pipelines.raw_features import RawLabels, RawNumbers

#: In place of a cell, for a value that a member refuses.
_REFUSED = -1
#: Beyond this, float32 cannot hold every integer.
_WHOLE_SINGLES = 2**24


@dataclass(frozen=True, eq=False)
class MixedNumbers(NumericFeature):
    """A column of numbers that some members round to float32, and others do not."""

    may_round_later = True


@dataclass(frozen=True, eq=False, kw_only=True)
class NarrowNumbers(RawNumbers):
    """A column of float32, say, which one member's steps need in that type.

    Other members can have `fine_cuts` between two such numbers. Those are moved to where the
    rounding changes, since a cell without a number of the type would have no example.
    """

    fine_cuts: Floats

    def encode(self, column: Column) -> Cells:
        """The cell of each value, unless it depends on the rounding."""
        if (crosses := self._crosses(self.numbers(column))).any():
            problem = (
                f"a member gives this value another effect as {self.dtype}, for which the model "
                "was read; pass data= with rows of the same types as these, or convert them."
            )
            raise BadValue(self.name, int(crosses.argmax()), problem)
        return super().encode(column)

    def unambiguous(self, numbers: Floats) -> Floats:
        """Also those that rounding takes across a fine cut."""
        numbers = super().unambiguous(numbers)
        return np.where(self._crosses(numbers), rounded(numbers, self.dtype), numbers)

    def _crosses(self, numbers: Floats) -> Bools:
        before, after = map(self.fine_cuts.searchsorted, (numbers, rounded(numbers, self.dtype)))
        return np.asarray(before != after)


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedLabels(CategoricalFeature):
    """A column of labels that the members know differently, as folds do that lack rare ones.

    Each of the `parts` encodes a value by its own rules, and `table[c]` holds their cells for cell
    `c`. So a value gets a cell only if every member agrees.
    """

    parts: tuple[Feature, ...]
    table: Cells

    def encode(self, column: Column) -> Cells:
        """The cell of each value."""
        try:
            found = np.column_stack([part.encode(column) for part in self.parts])
        except BadValue as error:
            raise BadValue(self.name, error.row, error.problem) from None
        cells = self._by_label.encode(column)
        for row in np.flatnonzero((self.table[cells] != found).any(axis=1)).tolist():
            if (cell := self._by_parts.get(found[row].tobytes())) is None:
                problem = "is a category to some members only; spell it as in the training rows."
                raise BadValue(self.name, row, f"{column[row]!r} {problem}")
            cells[row] = cell
        return cells

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column of the type that the most particular member wants."""
        columns = [each.column(values) for each in self.parts]
        kinds = (pd.Categorical, pd.Series)
        return next((c for kind in kinds for c in columns if isinstance(c, kind)), columns[0])

    @cached_property
    def _by_label(self) -> CategoricalFeature:
        return CategoricalFeature(self.name, self.categories, accepts_other=True)

    @cached_property
    def _by_parts(self) -> dict[bytes, int]:
        return {cells.tobytes(): cell for cell, cells in enumerate(self.table)}


def shared_feature(
    name: str, parts: Sequence[Feature], is_sloped: bool = False
) -> tuple[Feature, list[Cells]]:
    """One feature for all `parts`, and for each of them its own cell in every cell of that.

    One that `is_sloped`, because a linear model weighs its numbers, must stay numeric.
    """
    read = [each for each in parts if not each.is_ignored] or list(parts[:1])
    if not read:  # no member of a bag drew this column
        return NumericFeature(name, np.empty(0)), []
    feature = read[0]
    numeric = [each for each in read if isinstance(each, NumericFeature)]
    is_open = all(getattr(each, "accepts_other", True) for each in read)
    if all(_are_alike(feature, each) for each in read[1:]):
        maps = [np.arange(feature.cell_count, dtype=np.int32)] * len(read)
    elif len(numeric) == len(read) or (
        is_open and (is_sloped or any(len(f.cuts) for f in numeric))
    ):
        feature, maps = _shared_numbers(name, read)
    elif is_sloped:
        raise UnsupportedModel(
            f"column {name!r} is a number with a weight to one model, and to another a category "
            "that must be known; let that encoder ignore unknown labels, or encode it for both."
        )
    else:
        feature, maps = shared_labels(name, read)
    by_part = dict(zip(read, maps, strict=True))
    ignored = np.ones(feature.cell_count, dtype=np.int32)
    return replace(feature, name=name), [by_part.get(each, ignored) for each in parts]


def _are_alike(one: Any, other: Any) -> bool:
    """Whether two features, or two values of their fields, are the same in all but their names."""
    if type(one) is not type(other):
        return False
    if isinstance(one, NumericFeature | CategoricalFeature):
        names = (each.name for each in fields(one) if each.name != "name")
        return all(_are_alike(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, tuple):
        return len(one) == len(other) and all(map(_are_alike, one, other))
    return one is other or bool(np.array_equal(one, other))


def _shared_numbers(name: str, read: list[Feature]) -> tuple[Feature, list[Cells]]:
    parts = [each if isinstance(each, NumericFeature) else _as_points(each) for each in read]
    if any(type(each).encode is not NumericFeature.encode for each in parts):
        raise _unshared(name)
    folded = [each for each in parts if isinstance(each, RawNumbers)]
    # A Pipeline's cuts are for numbers of one type, which examples must then have.
    first: NumericFeature = min(folded, key=lambda f: f.dtype.itemsize) if folded else parts[0]
    if not folded and len({each.single for each in parts}) > 1:
        first = MixedNumbers(name, first.cuts)
    cuts = greatest = np.unique(np.concatenate([each.cuts for each in parts]))
    if isinstance(first, RawNumbers) and first.dtype != FLOAT64:
        is_inside = abs(cuts) <= np.finfo(first.dtype).max
        moved = np.where(is_inside, before_rounding(cuts, first.dtype), cuts)
        if (moved != cuts).any():
            own = {each.name: getattr(first, each.name) for each in fields(RawNumbers)}
            first = NarrowNumbers(**own, fine_cuts=cuts[moved != cuts])
            cuts, firsts = np.unique(moved, return_index=True)
            greatest = np.where(is_inside[firsts], rounded(cuts, first.dtype), cuts)
    feature = replace(
        first,
        cuts=cuts,
        accepts_missing=all(each.accepts_missing for each in parts),
        lowest=max(each.lowest for each in parts),
        highest=min(each.highest for each in parts),
    )
    maps = []
    for each in read:
        if isinstance(each, NumericFeature):
            cells: Any = 1 + each.cuts.searchsorted(greatest)
        else:  # a cell that ends at a label holds nothing else
            cells = each.encode(greatest)
        maps.append(np.array([MISSING, *cells, each.cell_count - 1], dtype=np.int32))
    return feature, maps


def _as_points(feature: CategoricalFeature) -> NumericFeature:
    """An encoder's column of numeric labels, as numbers in which each label has a cell."""
    is_plain = type(feature) is RawLabels and not (feature.readers or feature.needs_objects)
    are_numbers = all(isinstance(v, Real) and abs(v) < WHOLE_FLOATS for v in feature.categories)
    if not (is_plain and are_numbers):
        raise _unshared(feature.name)
    labels = np.array(feature.categories, dtype=np.float64)
    cuts = np.unique([np.nextafter(labels, -np.inf), labels])
    return NumericFeature(
        feature.name, cuts, feature.accepts_missing, False, -FLOAT64_MAX, FLOAT64_MAX
    )


def shared_labels(
    name: str, parts: list[Feature], further: Iterable[Hashable] = ()
) -> tuple[Feature, list[Cells]]:
    """As `shared_feature`, with a cell for each label of a part, and each `further` one."""
    labelled = [each for each in parts if isinstance(each, CategoricalFeature)]
    numeric = [each for each in parts if isinstance(each, NumericFeature)]
    accepts_other = all(each.accepts_other for each in labelled)
    labels = list(dict.fromkeys(chain(*(each.categories for each in labelled), further)))
    with suppress(TypeError):
        labels = sorted(labels)  # type: ignore[type-var]
    cells = np.column_stack([cells_of_labels(each, labels) for each in parts])
    is_taken = (cells != _REFUSED).all(axis=1)
    if not is_taken.any():
        raise _unshared(name)
    categories = tuple(label for label, taken in zip(labels, is_taken, strict=True) if taken)
    others = [each.cell_count - 1 for each in parts]  # one that no value can have goes unused
    table = np.vstack([[MISSING] * len(parts), cells[is_taken], others]).astype(np.int32)
    maps = [*map(np.ascontiguousarray, table.T)]
    bare = [replace(each, categories=()) for each in labelled]
    if isinstance(parts[0], CodeFeature) and all(_are_alike(bare[0], each) for each in bare):
        return replace(parts[0], categories=categories), maps
    if any(len(each.cuts) for each in numeric):
        table = np.vstack([table[:-1], [_REFUSED] * len(parts)]).astype(np.int32)
    flags = all(each.accepts_missing for each in parts), accepts_other
    wants_dtype = any(each.needs_category_dtype for each in labelled)
    return SharedLabels(
        name, categories, *flags, wants_dtype, parts=tuple(parts), table=table
    ), maps


def cells_of_labels(feature: Feature, labels: Sequence[Hashable]) -> Cells:
    """The cell of each label, or a negative number for one that the feature refuses."""
    try:
        return feature.encode(np.fromiter(labels, dtype=object, count=len(labels)))
    except WhyproofError:
        if len(labels) == 1:
            return np.array([_REFUSED], dtype=np.int32)
    half = len(labels) // 2
    return np.hstack([cells_of_labels(feature, each) for each in (labels[:half], labels[half:])])


def _unshared(name: str) -> UnsupportedModel:
    return UnsupportedModel(
        f"the members read column {name!r} in ways that have no cells in common, such as one as "
        "numbers and one as the codes of native categories; encode it once, in a step before all "
        "of them."
    )


@dataclass(frozen=True)
class SharedLayout(Layout):
    """A layout that lets through only the rows which all members read as it does.

    Attributes
    ----------
    others
        The members' layouts that can differ from this one: in the arithmetic of their steps, or in
        what they make of an array.
    rounds_whole_tables
        Whether a table of integers reaches the members as an array, which they round to float32.
    """

    others: tuple[Layout, ...] = field(default=(), compare=False, repr=False)
    rounds_whole_tables: bool = False

    @property
    def depends_on_types(self) -> bool:  # type: ignore[override]
        """Whether some member computes in the types of its columns."""
        return any(each.depends_on_types for each in self.others)

    def check_types(self, rows: Rows) -> None:
        """Refuse rows that some member's steps compute otherwise with."""
        for other in self._renamed:
            other.check_types(rows)

    def should_reload_for(self, sample: Rows) -> bool:
        """Whether some member asks for that."""
        return any(each.should_reload_for(sample) for each in self._renamed)

    def rows(self, X: Any, argument: str = "X") -> Rows:
        """Read several rows."""
        rows = super().rows(X, argument)
        if isinstance(X, Rows):
            return rows
        is_frame = as_frame(X, wanted=()) is not None
        for other in self._renamed:
            theirs = other.rows(X, argument) if _has_own_checks(other) or not is_frame else rows
            if not is_frame and not all(map(_are_equal, rows.columns, theirs.columns)):
                raise WhyproofError(
                    f"the members' libraries take {argument} for different values, as they can "
                    "with sparse matrices, large integers and category codes; pass a frame."
                )
        if self.rounds_whole_tables and all(each.dtype.kind in "iub" for each in rows.columns):
            for name, column in zip(rows.names, rows.columns, strict=True):
                if (is_large := abs(np.asarray(column, dtype=float)) > _WHOLE_SINGLES).any():
                    problem = "the members round so large an integer; convert it to float64."
                    raise BadValue(name, int(is_large.argmax()), problem)
        return rows

    def row(self, row: Any) -> Rows:
        """Read one row."""
        rows = super().row(row)
        for other in self._renamed if isinstance(row, pd.Series | dict) else ():
            if other.depends_on_types:
                other.row(row)
        return rows

    @cached_property
    def _renamed(self) -> list[Layout]:
        """The others under the names that this one has by now."""
        own = {key: getattr(self, key) for key in ("names", "named", "labels", "underscores")}
        return [replace(each, **own) for each in self.others]


def shared_layout(layouts: Sequence[Layout]) -> Layout:
    """The layout of members that all take the same rows."""
    first = min(layouts, key=lambda each: (not each.named, each.underscores))
    spellings = {tuple(n.replace(" ", "_") for n in each.names) for each in layouts if each.named}
    if len(spellings) > 1 or any(len(each.names) != len(first.names) for each in layouts):
        raise UnsupportedModel(
            "the members were fitted on different columns; fit them on the same table, and let "
            "each one's Pipeline select its own."
        )
    plain = Layout(**{each.name: getattr(first, each.name) for each in fields(Layout)})
    others = {
        id(each) if _has_own_checks(each) or each.coded else _array_rules(each): each
        for each in layouts
        if _has_own_checks(each) or each.coded or _array_rules(each) != _array_rules(plain)
    }
    return SharedLayout(**vars(plain), others=tuple(others.values())) if others else plain


def _has_own_checks(layout: Layout) -> bool:
    return type(layout) is not Layout


def _array_rules(layout: Layout) -> Hashable:
    return layout.absent == 0, bool(layout.coded), layout.single_integers, layout.single_objects


def _are_equal(one: Column, other: Column) -> bool:
    one, other = np.asarray(one), np.asarray(other)
    is_gap = pd.isna(one)
    return bool((is_gap == pd.isna(other)).all() and (one[~is_gap] == other[~is_gap]).all())
