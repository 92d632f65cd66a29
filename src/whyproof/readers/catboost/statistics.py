"""CatBoost's target statistics, or CTRs, as numbers over the cells of the original columns.

A *projection* lists some elements: the label of a column, whether a number exceeds a border, or
whether a label is a given one. Their values are hashed to a 64-bit key, a table holds counts for
each key seen in training, and a split compares a smoothed ratio of those counts with a border.
Every other key gets the prior alone, be it of an unseen label or of an unseen combination.

The tables hold no labels. So the key of every combination of known cells is worked out, and *each
stored key must be among those*: otherwise a label that the model knows would count as unseen. An
unseen label is taken to match no key, which fails only if two 64-bit hashes collide.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Floats, Longs, Words
from whyproof.model.joint_splits import Singles
from whyproof.readers.library import Document
from whyproof.readers.node_arrays import require

#: Each element's value v turns the key h into M (h + M v), modulo 2^64.
_M = 0x4906BA494954CB65
#: The key of an empty slot of a table, whose counts are left over from another.
_EMPTY = 2**64 - 1
#: The most elements of a projection. CatBoost itself allows 8.
MOST_ELEMENTS = 16

LABEL, ABOVE, EQUAL = "cat_feature_value", "float_feature", "cat_feature_exact_value"


class Element(NamedTuple):
    """One input of a key. `value` is the border of an `ABOVE`, or the hash of an `EQUAL`."""

    kind: str
    column: int
    value: Any = None


class CountTable:
    """The stored keys of one projection, in increasing order, with their counts."""

    def __init__(self, elements: tuple[Element, ...], stored: Document) -> None:
        self.elements = elements
        flat, stride = stored["hash_map"], int(stored["hash_stride"])
        require(1 < stride <= len(flat) and len(flat) % stride == 0, "a table of counts is cut off")
        keys = np.array([int(key) for key in flat[::stride]], dtype=np.uint64)
        counts = np.array([flat[at::stride] for at in range(1, stride)], dtype=np.float64).T
        require(np.isfinite(counts).all(), "a count is NaN or infinite")
        order = keys.argsort()[: np.count_nonzero(keys != _EMPTY)]
        self.keys: Words = keys[order]
        require((self.keys[1:] != self.keys[:-1]).all(), "a table of counts repeats a key")
        # The last line is for any other key.
        self._counts: Floats = np.vstack([counts[order], np.zeros(stride - 1)])
        self._denominator = float(stored.get("counter_denominator", 0))

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """The columns that it reads."""
        return tuple(dict.fromkeys(element.column for element in self.elements))

    @cached_property
    def labelled(self) -> list[int]:
        """The columns whose labels enter the key."""
        return [element.column for element in self.elements if element.kind == LABEL]

    def borders(self, column: int) -> list[float]:
        """Those with which a numeric column is compared, in increasing order."""
        return sorted({each.value for each in self.elements if each.column == column})

    def label_hashes(self) -> Iterator[tuple[int, list[int]]]:
        """Its column of labels, with hashes of those that the keys give away.

        A key is a weighted sum of its elements. If all but one label are truth values, each choice
        of those can be undone, and the right one leaves a number of 32 bits.
        """
        if len(self.labelled) == 1:
            pairs = list(zip(self.elements, self._factors, strict=True))
            inverse = next(pow(f, -1, 2**64) for each, f in pairs if each.kind == LABEL)
            for terms in product(*((0, f) for each, f in pairs if each.kind != LABEL)):
                rest = np.uint64(sum(terms) % 2**64)
                values = ((self.keys - rest) * np.uint64(inverse)).view(np.int64)
                hashes = values[values == values.astype(np.int32)] & 0xFFFFFFFF
                yield self.labelled[0], hashes.tolist()

    def grid_size(self, hashes: Mapping[int, Longs]) -> int:
        """The number of combinations in `lines`."""
        counts = (hashes[at] if at in hashes else self.borders(at) for at in self.columns)
        return math.prod(len(each) + 1 for each in counts)

    def lines(self, hashes: Mapping[int, Longs]) -> Longs | None:
        """Each combination's line of the table, or `None` if none of them has some stored key.

        A categorical column's axis has its `hashes` and then any other label. A numeric one has
        the intervals between its `borders`.
        """
        terms = dict.fromkeys(self.columns, np.zeros(1, dtype=np.uint64))
        for (kind, column, value), factor in zip(self.elements, self._factors, strict=True):
            if kind == ABOVE:
                values = np.array([*self.borders(column), np.inf]) > value
            elif kind == EQUAL:
                values = np.append(hashes[column] == value, False)
            else:  # CatBoost widens the hash as a signed number
                values = np.append(hashes[column], 0).astype(np.int32)
            terms[column] = terms[column] + values.astype(np.uint64) * np.uint64(factor)
        keys = reduce(np.add.outer, terms.values())
        lines = self.keys.searchsorted(keys)
        lines[np.append(self.keys, np.uint64(_EMPTY))[lines] != keys] = len(self.keys)
        for column in self.labelled:
            lines.swapaxes(0, self.columns.index(column))[-1] = len(self.keys)
        is_found = np.zeros(len(self.keys) + 1, dtype=np.bool_)
        is_found[lines] = True
        return lines if is_found[:-1].all() else None

    @np.errstate(all="ignore")
    def values(self, ctr: Document) -> Singles:
        """A statistic for each line, in CatBoost's float32 arithmetic."""
        counts, kind, at = self._counts, ctr["ctr_type"], int(ctr["target_border_idx"])
        require(0 <= at < counts.shape[1], "a statistic names a class that its table lacks")
        total: Any = counts.sum(axis=1)
        if kind == "Borders":
            good = counts[:, at + 1 :].sum(axis=1)
        elif kind == "Buckets":
            good = counts[:, at]
        elif kind in ("Counter", "FeatureFreq"):
            good, total = counts[:, 0], self._denominator
        elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
            good, total = counts[:, 0], counts[:, 1]
        else:
            raise UnsupportedModel(
                f"CatBoost's statistic {str(kind)[:40]!r} is not read; train with the default "
                "simple_ctr and combinations_ctr."
            )
        names = "prior_numerator", "prior_denomerator", "shift", "scale"
        numerator, denominator, shift, scale = (np.float32(float(ctr[name])) for name in names)
        ratio = (good.astype(np.float32) + numerator) / (np.float32(total) + denominator)
        return (ratio + shift) * scale

    @cached_property
    def _factors(self) -> list[int]:
        return [pow(_M, power, 2**64) for power in range(len(self.elements) + 1, 1, -1)]


def read_elements(
    ctr: Document, numeric: Mapping[int, int], categorical: Mapping[int, int]
) -> tuple[Element, ...]:
    """A statistic's projection. The mappings give the column of each feature of their kind."""
    elements = []
    value: float | None
    for each in ctr["elements"]:
        if (kind := each["combination_element"]) == ABOVE:
            column, value = numeric[each["float_feature_index"]], as_border(each["border"])
        else:
            require(kind in (LABEL, EQUAL), "a statistic has an unknown kind of element")
            column = categorical[each["cat_feature_index"]]
            value = each["value"] & 0xFFFFFFFF if kind == EQUAL else None
        elements.append(Element(kind, column, value))
    require(0 < len(elements) <= MOST_ELEMENTS, "a statistic has too few or too many elements")
    return tuple(elements)


def as_border(number: Any) -> float:
    """A border as the float32 that CatBoost compares with."""
    border = float(np.float32(float(number)))
    require(math.isfinite(border), "a threshold is NaN or infinite")
    return border
