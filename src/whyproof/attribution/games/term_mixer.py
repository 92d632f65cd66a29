"""The outputs of a linear model on many mixes of a row and a stand-in."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.graph_mixer import GraphMixer
from whyproof.attribution.mixers import EncodedRow, Mixer, Mixes
from whyproof.model.arrays import Cells, Floats, Longs
from whyproof.model.domain import Domain
from whyproof.model.linear.slopes import SlopedModel, sloped_features, sloped_numbers
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.runtime.jit import entry_point


class TermMixer(Mixer):
    """Adds one term for each feature, in the order of `Model.sums_of`.

    A cell of a sloped feature is one of the `numbers` that can stand in for it, and one more cell
    is any other number. Other features have the model's cells.

    Attributes
    ----------
    tables
        Per feature: the terms of the cells that can stand in, as (cells, k).
    """

    batch = 2**18
    is_thread_safe = True

    def __init__(
        self,
        model: Model,
        of_sums: Callable[[Floats], Floats],
        is_label: bool,
        numbers: Sequence[Floats],
    ) -> None:
        self.model, self._of_sums = model, of_sums
        self.used, self.is_decimal = model.is_tested, is_label
        self._numbers = dict(zip(sloped_features(model), map(np.unique, numbers), strict=True))
        self.tables = _tables(model, self._numbers)
        self.cell_counts = [
            len(each) + (at in self._numbers) for at, each in enumerate(self.tables)
        ]
        self._table = np.concatenate(self.tables)
        self._first_cells: Longs = np.cumsum([0, *map(len, self.tables[:-1])])

    def encode(self, rows: Rows) -> Cells:
        """The model's cells, and for a sloped feature the number's place among the known ones."""
        cells = np.empty((len(rows), len(self.tables)), dtype=np.int32)
        for at, column in enumerate(self.encode_columns(rows)):
            cells[:, at] = column
        return cells

    def encode_columns(self, rows: Rows) -> Iterator[Cells]:
        """The same, one feature at a time, which keeps a sparse matrix sparse."""
        given = sloped_numbers(self.model, rows)
        for at, cells in enumerate(self.model.encode_columns(rows)):
            if (known := self._numbers.get(at)) is None:
                yield cells
                continue
            numbers = next(given)
            places = known.searchsorted(numbers).clip(max=len(known) - 1)
            is_known = (known[places] == numbers) | (np.isnan(known[places]) & np.isnan(numbers))
            yield np.where(is_known, places, len(known))

    def cell_weights(self, domain: Domain) -> list[list[int]]:
        """Each listed number is one value."""
        weights = super().cell_weights(domain)
        for at, known in self._numbers.items():
            weights[at] = [1] * len(known)
        return weights

    def encoded_row(self, rows: Rows, cells: Cells, at: int) -> EncodedRow:
        """The row, with each feature's term as its `values`."""
        row = rows.take(slice(at, at + 1))
        return EncodedRow(cells[at], [terms[0] for terms in self.model.term_columns(row)])

    def outputs(self, cells: Cells) -> Floats:
        """The outputs of stand-ins."""
        sums = np.tile(self.model.decision.start, (len(cells), 1))
        for at in np.flatnonzero(self.used).tolist():
            sums += self.tables[at][cells[:, at]]
        return self._of_sums(sums)

    def mix(self, row: EncodedRow, mixes: Mixes) -> Floats:
        """The outputs of the mixes."""
        sums = np.repeat(self.model.decision.start[:, None], mixes.size, axis=1)
        used, own = np.flatnonzero(self.used), np.array(row.values)
        _add_terms(self._table, self._first_cells, used, own, mixes, mixes.known, sums)
        return self._of_sums(np.ascontiguousarray(sums.T))


class SlopeMixer(Mixer):
    """For graphs and products together. Its cells are those of a `TermMixer` for the products.

    Attributes
    ----------
    known, cells_of_known
        Per sloped feature: the numbers that can stand in, and their cells in the model.
    """

    is_thread_safe = True

    def __init__(
        self,
        model: SlopedModel,
        of_sums: Callable[[Floats], Floats],
        is_label: bool,
        numbers: Sequence[Floats],
    ) -> None:
        self.model, self._of_sums, self.known = model, of_sums, [*map(np.unique, numbers)]
        self._products = TermMixer(model.products, np.asarray, False, self.known)
        self._graphs = GraphMixer(model.stepped, np.asarray, False)
        self.used, self.is_decimal, self.batch = model.is_tested, is_label, self._graphs.batch
        self.cell_counts = self._products.cell_counts
        pairs = zip(model.slopes.sloped.tolist(), self.known, strict=True)
        self.cells_of_known = {at: model.features[at].encode(known) for at, known in pairs}

    def encode(self, rows: Rows) -> Cells:
        """See `TermMixer`."""
        return self._products.encode(rows)

    def cell_weights(self, domain: Domain) -> list[list[int]]:
        """See `TermMixer`."""
        return self._products.cell_weights(domain)

    def model_cells(self, cells: Cells) -> Cells:
        """Those of stand-ins."""
        cells = cells.copy()
        for at, own in self.cells_of_known.items():
            cells[:, at] = own[cells[:, at]]
        return cells

    def encoded_row(self, rows: Rows, cells: Cells, at: int) -> EncodedRow:
        """Its `values` are its products, and last its cells in the model."""
        row, own = self._products.encoded_row(rows, cells, at), rows.take(slice(at, at + 1))
        return row._replace(values=[*row.values, self.model.encode(own)[0]])

    def outputs(self, cells: Cells) -> Floats:
        """The outputs of stand-ins."""
        steps = self._graphs.outputs(self.model_cells(cells))
        return self._of_sums(steps + self._products.outputs(cells))

    def mix(self, row: EncodedRow, mixes: Mixes) -> Floats:
        """The outputs of the mixes."""
        *products, cells = row.values
        on_cells = mixes._replace(stand_ins=self.model_cells(mixes.stand_ins))
        steps = self._graphs.mix(EncodedRow(np.asarray(cells)), on_cells)
        return self._of_sums(steps + self._products.mix(row._replace(values=products), mixes))


def _tables(model: Model, numbers: dict[int, Floats]) -> list[Floats]:
    """Per feature: its terms in each cell, or if it is sloped at each of its numbers."""
    if isinstance(model, SlopedModel):
        counts, width = np.array([*map(len, numbers.values())]), model.slopes.width
        products = model.slopes.of_runs(np.concatenate([*numbers.values()]), counts).values
        own = dict(zip(numbers, np.split(products, counts.cumsum()[:-1]), strict=True))
        return [own.get(at, np.zeros((f.cell_count, width))) for at, f in enumerate(model.features)]
    terms = model.terms
    assert terms is not None
    tables = [terms.steps_of(at) for at in range(len(model.features))]
    for slope, (at, known) in enumerate(numbers.items()):
        slopes, cells = np.full(len(known), slope), model.features[at].encode(known)
        tables[at] = terms.sloped_terms(terms.curve_values(known, slopes), slopes, cells)
    return tables


@entry_point
def _add_terms(
    table: Floats,
    first_cells: Longs,
    used: Longs,
    own: Floats,
    mixes: Mixes,
    is_known: NDArray[np.uint8],
    sums: Floats,
) -> None:
    for source in range(len(mixes.stand_ins)):
        start, stop = mixes.first[source], mixes.first[source + 1]
        for feature in used:
            known = is_known[mixes.player_of[feature], start:stop]
            for output in range(len(sums)):
                other = table[first_cells[feature] + mixes.stand_ins[source, feature], output]
                term, total = own[feature, output], sums[output, start:stop]
                for at in range(len(total)):
                    total[at] += term if known[at] else other
