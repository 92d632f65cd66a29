"""A model's output on mixes: a row's own values where known, and a stand-in's elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs, Words
from whyproof.model.domain import Domain
from whyproof.model.floats import as_fraction
from whyproof.model.graphs import pack_cells
from whyproof.model.rows import Column, Rows
from whyproof.runtime.jit import subroutine
from whyproof.runtime.threads import core_count

#: The most entries, features times mixes, of one `Mixes`.
MOST_ENTRIES = 2**24
_ONE, _LAST_BIT = np.uint64(1), np.uint64(63)


class Mixes(NamedTuple):
    """Mixes of one row. Those from `first[s]` to `first[s+1] - 1` use `stand_ins[s]`.

    `unknown` has a bitset of mixes for each player, from `no_mixes`, and `player_of` gives each
    feature's line in it.
    """

    stand_ins: Cells
    first: Longs
    unknown: Words
    player_of: Ints

    @classmethod
    def one_each(cls, stand_ins: Cells, known: Bools) -> "Mixes":
        """One mix with each stand-in, where `known` has shape (features, stand-ins)."""
        unknown, features = no_mixes(*known.shape), np.arange(len(known), dtype=np.int32)
        unknown[:, :-1] = pack_cells(~known)
        return cls(stand_ins, np.arange(len(stand_ins) + 1), unknown, features)

    @property
    def size(self) -> int:
        """The number of mixes."""
        return int(self.first[-1])

    @property
    def known(self) -> NDArray[np.uint8]:
        """Ones and zeros, in shape (players, mixes)."""
        bits = ~self.unknown.view(np.uint8)
        return np.unpackbits(bits, axis=1, count=self.size, bitorder="little")

    def head(self, count: int) -> "Mixes":
        """The first mixes."""
        return self._replace(first=np.minimum(self.first, count))


def no_mixes(players: int, mixes: int) -> Words:
    """An empty bitset for each player. A spare word lets `word_at` and `set_at` pass the end."""
    return np.zeros((players, (mixes + 63) // 64 + 1), dtype=np.uint64)


@subroutine
def word_at(bitset: Words, start: int) -> Any:
    """The 64 bits from this one on."""
    at, shift = start >> 6, np.uint64(start & 63)
    return bitset[at] >> shift | bitset[at + 1] << _ONE << (_LAST_BIT - shift)


@subroutine
def set_at(bitset: Words, start: int, word: Any) -> None:
    """Set the bits of a word, from this one on."""
    at, shift = start >> 6, np.uint64(start & 63)
    bitset[at] |= word << shift
    bitset[at + 1] |= word >> _ONE >> (_LAST_BIT - shift)


@subroutine
def first_bits(count: int) -> Any:
    """A word with at least one of its lowest bits set, and with all of them from 64 on."""
    return ~np.uint64(0) >> np.uint64(64 - min(count, 64))


class EncodedRow(NamedTuple):
    """A row as cells. For a black box, `values[feature][cell]` says what a cell stands for."""

    cells: Cells
    values: Sequence[Column] = ()


class Mixer(ABC):
    """Evaluates one output of a model on mixes."""

    used: Bools  # per feature: false if the output surely ignores it
    cell_counts: list[int]  # per feature
    batch: int  # how many mixes to ask for at once
    is_thread_safe: bool  # whether several threads may call it without being asked for
    is_decimal: bool  # whether an output counts as its shortest decimal, as if a user had typed it

    @abstractmethod
    def encode(self, rows: Rows) -> Cells:
        """Two values of a feature get one cell only if the model treats them alike."""

    def cell_weights(self, domain: Domain) -> list[list[int]]:
        """Per feature of a finite domain: how many of its values each cell holds."""
        return [values.counts() or [] for values in domain]

    def encoded_row(self, rows: Rows, cells: Cells, at: int) -> EncodedRow:
        """One of the rows that have these cells."""
        return EncodedRow(cells[at])

    @abstractmethod
    def outputs(self, cells: Cells) -> Floats:
        """The outputs, (rows, k), of stand-ins."""

    @abstractmethod
    def mix(self, row: EncodedRow, mixes: Mixes) -> Floats:
        """The outputs, (mixes, k)."""

    def whole(self, row: EncodedRow, cells: Cells) -> Floats:
        """The outputs, (lines, k), of lines in which each cell is the row's or a stand-in's."""
        known = cells == row.cells
        stand_ins = np.where(known, 0, cells)  # the row's cell may be one that no stand-in has
        return self.mix(row, Mixes.one_each(stand_ins, known.T))

    def threads(self, n_jobs: int | None) -> int:
        """How many threads call it."""
        return n_jobs or (core_count() if self.is_thread_safe else 1)

    def fractions(self, outputs: Floats) -> NDArray[Any]:
        """Outputs as exact numbers."""
        distinct, which = np.unique(outputs, return_inverse=True)
        convert = as_fraction if self.is_decimal else Fraction
        return np.array([*map(convert, distinct.tolist())])[which].reshape(outputs.shape)

    def differing(self, row: EncodedRow, stand_ins: Cells, player_of: Ints, players: int) -> Bools:
        """Where each stand-in differs from the row: shape (stand-ins, players)."""
        differs = np.zeros((len(stand_ins), players), dtype=np.bool_)
        stand_in, feature = np.nonzero((stand_ins != row.cells) & self.used)
        differs[stand_in, player_of[feature]] = True
        return differs

    def part_size(self, batches: int = 1) -> int:
        """The mixes in so many batches, or fewer if those would take too much memory."""
        return min(batches * self.batch, MOST_ENTRIES // len(self.used))
