"""CatBoost's splits of every kind, as comparisons of a statistic with a border.

The statistic of a plain split on a number is the number's cell, and that of a one-hot split is 1
for its label. A numeric column is cut at every border that the model uses.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel, listing
from whyproof.model.arrays import Bools, Ints, Longs
from whyproof.model.joint_splits import Singles, StatisticTable
from whyproof.readers.catboost.hashed_labels import labels_lacking
from whyproof.readers.catboost.statistics import (
    ABOVE,
    EQUAL,
    CountTable,
    Element,
    as_border,
    read_elements,
)
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import require

#: The combinations of cells that the statistics of several columns may have, all together.
MOST_COMBINATIONS = 2**24
#: What makes a model readable whose statistics of several columns are too large.
SINGLE_COLUMNS = "train it with max_ctr_complexity=1, which keeps each statistic to one column."

_NAN_IS_LOW = {"AsIs": True, "AsFalse": True, "AsTrue": False}


class Statistic(NamedTuple):
    """A split that compares the statistic at this position in the document with a border."""

    ctr: int
    border: float
    table: CountTable


class Comparisons(NamedTuple):
    """Splits as `JointTrees` has them."""

    tables: tuple[StatisticTable, ...]
    statistic: Longs
    border: Singles

    def each(self) -> Iterator[tuple[StatisticTable, Bools]]:
        """Each split's table, and for each of its lines whether the split holds."""
        statistics = [(table, values) for table in self.tables for values in table.values]
        for at, border in zip(self.statistic.tolist(), self.border, strict=True):
            yield statistics[at][0], statistics[at][1] > border


class Splits:
    """The distinct splits of a document's trees.

    Attributes
    ----------
    distinct
        A plain split is an `Element`, and holds where that is true.
    numbers
        The position among those of each split that was given.
    nan_is_low
        Per numeric column: whether a missing value counts as lower than every border.
    """

    def __init__(self, document: Document, given: Sequence[Document]) -> None:
        require_distinct_statistics(document)
        self._document, info = document, document["features_info"]
        self._numeric, self._categorical = (
            {each["feature_index"]: each["flat_feature_index"] for each in info.get(kind, ())}
            for kind in ("float_features", "categorical_features")
        )
        # Splits are numbered through the borders of numbers, the one-hot labels and the statistics.
        plain = sum(len(each.get("borders") or ()) for each in info.get("float_features", ()))
        plain += sum(len(each.get("values") or ()) for each in info.get("categorical_features", ()))
        self._ctrs = info.get("ctrs") or []
        borders = ((at, each) for at, ctr in enumerate(self._ctrs) for each in ctr["borders"])
        self._ctr_borders = dict(enumerate(borders, start=plain))
        self._tables: dict[str, CountTable] = {}
        numbered: dict[Element | Statistic, int] = {}
        keys, number_of = [tuple(each.items()) for each in given], {}
        for key in dict.fromkeys(keys):
            number_of[key] = numbered.setdefault(self._read(dict(key)), len(numbered))
        self.numbers = np.array([number_of[key] for key in keys], dtype=np.int64)
        self.distinct = list(numbered)
        elements = [each for each in self.distinct if isinstance(each, Element)]
        elements += [each for table in self._tables.values() for each in table.elements]
        self._elements = set(elements)
        #: Per numeric column, in increasing order.
        self.borders: dict[int, list[float]] = defaultdict(list)
        for _, column, border in sorted(each for each in self._elements if each.kind == ABOVE):
            self.borders[column].append(border)
        self.nan_is_low = {
            each["flat_feature_index"]: _NAN_IS_LOW[each.get("nan_value_treatment", "AsIs")]
            for each in info.get("float_features", ())
        }

    @property
    def are_joint(self) -> bool:
        """Whether CatBoost computes some of them from several columns."""
        return any(len(table.columns) > 1 for table in self._tables.values())

    def known_hashes(self) -> dict[int, set[int]]:
        """Per categorical column: the hashes of the labels that the document tells of."""
        hashes: dict[int, set[int]] = {at: set() for at in self._categorical.values()}
        found = [(each.column, [each.value]) for each in self._elements if each.kind == EQUAL]
        found += [each for table in self._tables.values() for each in table.label_hashes()]
        for column, values in found:
            hashes[column].update(values)
        return hashes

    def comparisons(self, features: Sequence[Any], has_data: bool) -> Comparisons:
        """The distinct splits. The categorical `features` have all their labels by now."""
        hashes = {at: features[at].hashes for at in self._categorical.values()}
        grids = {table.elements: table for table in self._tables.values()}.values()
        if sum(t.grid_size(hashes) for t in grids if len(t.columns) > 1) > MOST_COMBINATIONS:
            raise UnsupportedModel(
                f"this CatBoost model's statistics join columns in more than {MOST_COMBINATIONS:,} "
                f"combinations; {SINGLE_COLUMNS}"
            )
        # A table is a `CountTable`, or the column of plain splits. It lists its statistics.
        wanted: dict[Any, dict[Any, int]] = defaultdict(dict)
        places, borders = [], []
        for split in self.distinct:
            source: Any
            if isinstance(split, Statistic):
                source, name, border = split.table, split.ctr, split.border
            elif split.kind == ABOVE:
                source, name = split.column, None
                border = bisect_left(self.borders[source], split.value)
            else:
                source, name, border = split.column, split.value, 0
            places.append((source, wanted[source].setdefault(name, len(wanted[source]))))
            borders.append(border)
        firsts = dict(zip(wanted, accumulate([0, *map(len, wanted.values())]), strict=False))
        tables = []
        for source, names in wanted.items():
            if isinstance(source, CountTable):
                columns, lines = source.columns, _lines(source, hashes, features, has_data)
                axes = [self._places(at, hashes, source.borders(at)) for at in columns]
                values: list[Any] = [source.values(self._ctrs[at]) for at in names]
            else:
                columns, axes = (source,), [self._places(source, hashes, self.borders.get(source))]
                lines = np.arange(axes[0].max() + 1)
                values = [lines if n is None else np.append(hashes[source] == n, 0) for n in names]
            arrays = lines.astype(np.int32), np.array(values, dtype=np.float32)
            tables.append(StatisticTable(columns, tuple(axes), *arrays))
        statistic = np.array([firsts[source] + at for source, at in places], dtype=np.int64)
        return Comparisons(tuple(tables), statistic, np.array(borders, dtype=np.float32))

    def _places(self, column: int, hashes: dict[int, Longs], borders: Any) -> Ints:
        """For each cell, from missing on: its label's position, or the `borders` that it passes."""
        if column in hashes:  # a missing label is refused, and stands with the unseen ones
            return np.arange(-1, len(hashes[column]) + 1, dtype=np.int32) % (
                len(hashes[column]) + 1
            )
        lowest = [-np.inf if self.nan_is_low[column] else np.inf, -np.inf, *self.borders[column]]
        return np.searchsorted(borders, lowest, "right").astype(np.int32)

    def _read(self, split: Document) -> Element | Statistic:
        kind = split["split_type"]
        if kind == "FloatFeature":
            column = self._numeric[split["float_feature_index"]]
            return Element(ABOVE, column, as_border(split["border"]))
        if kind == "OneHotFeature":
            column = self._categorical[split["cat_feature_index"]]
            return Element(EQUAL, column, split["value"] & 0xFFFFFFFF)
        if kind != "OnlineCtr":
            raise UnsupportedModel(
                f"CatBoost's split {str(kind)[:40]!r} is not read; leave out text and embedding "
                "features."
            )
        at, border = self._ctr_borders.get(split["split_index"], (0, None))
        require(border == split["border"], "a split does not match its statistic")
        name = self._ctrs[at]["identifier"]
        if name not in self._tables:
            elements = read_elements(self._ctrs[at], self._numeric, self._categorical)
            self._tables[name] = CountTable(elements, self._document["ctr_data"][name])
        return Statistic(at, as_border(border), self._tables[name])


def require_distinct_statistics(document: Document) -> None:
    """Refuse statistics that differ only in their tables, which the export has mixed up."""
    ctrs = document["features_info"].get("ctrs") or ()
    names = "identifier", "target_border_idx", "prior_numerator", "prior_denomerator", "scale"
    if len({tuple(ctr[name] for name in names) for ctr in ctrs}) < len(ctrs):
        raise lost_tables()


def lost_tables() -> UnsupportedModel:
    """For a model with several tables of one name, of which the export keeps only one."""
    return UnsupportedModel(
        "CatBoost's JSON export loses some of this model's target statistics; sum models without "
        "ctr_merge_policy='KeepAllTables', and give each type of CTR one TargetBorderCount."
    )


def _lines(
    table: CountTable, hashes: dict[int, Longs], features: Sequence[Any], has_data: bool
) -> Longs:
    if (lines := table.lines(hashes)) is None:
        names = listing(features[at].name for at in table.labelled)
        problem = f"this CatBoost model has statistics of labels of {names} that it does not store"
        raise labels_lacking(problem, has_data)
    return lines
