"""CatBoost's categorical columns, of which a model keeps hashes and not labels.

A label's hash is the low 32 bits of CityHash64, version 1.0, of its text. Labels are found in the
user's data, in a table that the file may hold, or among small numbers. For any other hash that the
model knows, a stand-in label with that hash is made up, which CatBoost treats as the real one.
"""

import string
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from typing import Any

import numpy as np
from clickhouse_cityhash.cityhash import CityHash64

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.arrays import Longs
from whyproof.model.features import CategoricalFeature
from whyproof.model.rows import WHOLE_FLOATS, Column

#: Labels that one model may need made up, at a few milliseconds each.
MOST_MADE_UP = 2048
#: Stands for all the labels that no tree tests, where none of them is known.
OTHER = "(other)"

_SUFFIX = b"(hashed)"
#: CityHash's multiplier for mixing two words.
_MULTIPLIER = 0x9DDFEA08EB382D69
_IS_PLAIN = np.isin(np.arange(256), list((string.ascii_letters + string.digits).encode()))


@dataclass(frozen=True, eq=False)
class HashedFeature(CategoricalFeature):
    """A column of text or whole numbers, which are the same category if their hashes are."""

    accepts_missing: bool = False

    @cached_property
    def hash_cells(self) -> dict[int | None, int]:
        """The cell of each category's hash."""
        return {hash_of(label): cell for cell, label in enumerate(self.categories, start=1)}

    @cached_property
    def hashes(self) -> Longs:
        """The hash of each category."""
        return np.array([hash_of(label) for label in self.categories], dtype=np.int64)

    def cell_of(self, label: Hashable) -> int:
        """The cell of a label that is not missing."""
        return self._cells.get(label) or self.hash_cells.get(hash_of(label), self.other)

    def accepts(self, label: Hashable) -> bool:
        """Whether CatBoost takes this unknown label."""
        return hash_of(label) is not None

    def column(self, values: Sequence[Any]) -> Column:
        """Values as a column that CatBoost accepts."""
        return np.fromiter(map(_plain, values), dtype=object, count=len(values))


def hash_of(label: Any) -> int | None:
    """The hash of a label, or `None` if it is neither text nor a whole number."""
    label = _plain(label)
    if isinstance(label, int):
        label = str(int(label))
    if isinstance(label, str):
        label = label.encode(errors="surrogatepass")
    return CityHash64(label) & 0xFFFFFFFF if isinstance(label, bytes) else None


def find_labels(
    tested: Iterable[int], seen: Iterable[Hashable] | None, table: dict[int, str]
) -> tuple[list[Hashable], list[int]]:
    """A column's labels, from those `seen` in data or a stored table; and the hashes left over."""
    labels = {hash_of(label): _plain(label) for label in seen or ()}
    labels.pop(None, None)
    unknown = []
    for wanted in sorted(set(tested) - labels.keys()):
        label = _small_numbers().get(wanted, table.get(wanted))
        if label is not None and hash_of(label) == wanted:
            labels[wanted] = label
        else:
            unknown.append(wanted)
    ordered = sorted(labels.values(), key=lambda label: (type(label).__name__, label))
    return ordered, unknown


def labels_lacking(problem: str, has_data: bool) -> WhyproofError:
    """The error for labels that cannot be made up. With rows at hand, it is theirs."""
    if has_data:
        return WhyproofError(f"{problem}, and data lacks some; pass the training rows as data=.")
    return UnsupportedModel(f"{problem}; pass the training rows as data=.")


def hashed_feature(
    name: str, labels: list[Hashable], unknown: list[int], whole: bool
) -> HashedFeature:
    """The feature. `whole` says whether the labels are all that the column holds."""
    categories = (*labels, *map(label_with_hash, unknown), *(() if whole else (OTHER,)))
    return HashedFeature(name, tuple(dict.fromkeys(categories)), accepts_other=True)


def label_with_hash(wanted: int) -> str:
    """A stand-in label with this hash, such as "k3Jd9aQz(hashed)".

    Each step of the hash of 16 bytes can be undone, which gives the first 8 bytes from the last 8
    and the 64-bit hash. Its high 32 bits are free, and are counted up until those 8 bytes are
    letters and digits, as they are once in (256 / 62)^8, or about 85,000, tries.
    """
    last = int.from_bytes(_SUFFIX, "little")
    rotated = np.uint64(((last + 16) >> 16 | (last + 16) << 48) % 2**64)
    inverse = np.uint64(pow(_MULTIPLIER, -1, 2**64))
    chunks = (np.arange(start, start + 2**14, dtype=np.uint64) for start in count(0, 2**14))
    while True:
        x = ((next(chunks) << 32 | np.uint64(wanted)) ^ np.uint64(last)) * inverse
        x = (x ^ x >> 47) * inverse ^ rotated
        first = ((x ^ x >> 47) * inverse ^ rotated).astype("<u8")
        plain = first[_IS_PLAIN[first.view(np.uint8)].view(np.uint64) == 0x0101010101010101]
        if len(plain):
            return (plain[:1].tobytes() + _SUFFIX).decode()


def _plain(label: Any) -> Any:
    """A whole float as an integer: a row of a frame of numbers holds its small integers so."""
    label = label.item() if isinstance(label, np.generic) else label
    is_whole = isinstance(label, float) and label.is_integer() and abs(label) < WHOLE_FLOATS
    return int(label) if is_whole else label


@cache
def _small_numbers() -> dict[int | None, int]:
    return {hash_of(number): number for number in range(-1, 1000)}
