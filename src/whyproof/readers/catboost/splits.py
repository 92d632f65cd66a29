"""CatBoost's splits of every kind, as conditions on the cells of the original columns.

A categorical column has the cells of its feature. A numeric one is cut at every border that the
model uses, and its cell `c` holds the numbers above exactly `c` of those.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel, listing
from whyproof.model.arrays import Longs
from whyproof.readers.catboost.hashed_labels import labels_lacking
from whyproof.readers.catboost.statistics import (
    ABOVE,
    EQUAL,
    CountTable,
    Element,
    as_border,
    read_elements,
)
from whyproof.readers.catboost.unfolding import CellSet, Condition
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import require

#: The combinations of cells that the statistics of several columns may have, all together.
MOST_COMBINATIONS = 2**24
#: What makes a model readable whose statistics of several columns are too large.
SINGLE_COLUMNS = "train it with max_ctr_complexity=1, which keeps each statistic to one column."


class Statistic(NamedTuple):
    """A split that compares the statistic at this position in the document with a border."""

    ctr: int
    border: float
    table: CountTable


class Splits:
    """The distinct splits of a document's trees.

    Attributes
    ----------
    distinct
        A plain split is an `Element`, and holds where that is true.
    numbers
        The position among those of each split that was given.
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
        self.numbers = [numbered.setdefault(self._read(each), len(numbered)) for each in given]
        self.distinct = list(numbered)
        elements = [each for each in self.distinct if isinstance(each, Element)]
        elements += [each for table in self._tables.values() for each in table.elements]
        self._elements = set(elements)
        #: Per numeric column, in increasing order.
        self.borders: dict[int, list[float]] = defaultdict(list)
        for _, column, border in sorted(each for each in self._elements if each.kind == ABOVE):
            self.borders[column].append(border)

    def reads(self, number: int) -> tuple[int, ...]:
        """The columns from which CatBoost computes a split."""
        split = self.distinct[number]
        return (split.column,) if isinstance(split, Element) else split.table.columns

    def known_hashes(self) -> dict[int, set[int]]:
        """Per categorical column: the hashes of the labels that the document tells of."""
        hashes: dict[int, set[int]] = {at: set() for at in self._categorical.values()}
        found = [(each.column, each.value) for each in self._elements if each.kind == EQUAL]
        found += [each for table in self._tables.values() for each in table.label_hashes()]
        for column, value in found:
            hashes[column].add(value)
        return hashes

    def conditions(self, features: Sequence[Any], has_data: bool) -> list[Condition]:
        """Each distinct split. The categorical `features` have all their labels by now."""
        hashes = {at: features[at].hashes for at in self._categorical.values()}
        tables = {table.elements: table for table in self._tables.values()}.values()
        if sum(t.grid_size(hashes) for t in tables if len(t.columns) > 1) > MOST_COMBINATIONS:
            raise UnsupportedModel(
                f"this CatBoost model's statistics join columns in more than {MOST_COMBINATIONS:,} "
                f"combinations; {SINGLE_COLUMNS}"
            )
        lines = {
            table: _lines(table, hashes, features, has_data) for table in self._tables.values()
        }
        cells = {at: [2 << cell for cell in range(len(own) + 1)] for at, own in hashes.items()}
        conditions = []
        for split in self.distinct:
            if isinstance(split, Statistic):
                table = split.table
                groups = {
                    at: cells[at] if at in cells else self._intervals(at, table.borders(at))
                    for at in table.columns
                }
                holds = table.exceeds(self._ctrs[split.ctr], split.border)[lines[table]]
            elif split.kind == ABOVE:
                groups = {split.column: self._intervals(split.column, [split.value])}
                holds = np.array([False, True])
            else:
                groups = {split.column: cells[split.column]}
                holds = np.append(hashes[split.column] == split.value, False)
            conditions.append(Condition.of(groups, holds))
        return conditions

    def _intervals(self, column: int, borders: list[float]) -> list[CellSet]:
        """The runs of a numeric column's cells between some of its borders."""
        every = self.borders[column]
        ends = [0, *(bisect_right(every, border) for border in borders), len(every) + 1]
        return [(1 << end) - (1 << start) for start, end in pairwise(ends)]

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
