"""Boxes of cells around a row, and how far one side can be pushed before a witness appears."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from whyproof.model.arrays import Bools, Cells, Longs
from whyproof.reasons.oracle import Question

#: A mask over the cells of each feature.
Box = list[Bools]


def only(cells: Any, like: Bools) -> Bools:
    """A mask as long as `like` that holds one cell, or an array of them."""
    mask = np.zeros(len(like), dtype=np.bool_)
    mask[cells] = True
    return mask


def box_around(row: Cells, allowed: Sequence[Bools], free: Bools) -> Box:
    """The row's cells, and for the `free` features their whole domain too."""
    box = []
    for cell, cells, is_free in zip(row.tolist(), allowed, free.tolist(), strict=True):
        mask = cells.copy() if is_free else np.zeros(len(cells), dtype=np.bool_)
        mask[cell] = True
        box.append(mask)
    return box


def close_in(
    question: Question, box: Box, feature: int, cells: Longs, known: Cells | None = None
) -> Iterator[tuple[int, Cells | None]]:
    """Find the first of `cells` in which the feature admits a witness, the rest being in `box`.

    Each step yields how many leading cells are proved to admit none, and the witness with the
    earliest cell so far, which starts as `known`. Every step is valid, and the last is exact.
    """

    def position(point: Cells) -> int:
        return int((cells == point[feature]).argmax())

    box = list(box)
    clear, blocked = 0, len(cells) if known is None else position(known)
    try_all = True
    while clear < blocked:
        # Witnesses are often on the edge already, so every other step tries all cells before.
        stop = blocked if try_all else (clear + blocked + 1) // 2
        box[feature] = only(cells[clear:stop], box[feature])
        point = question.witness_in(box)
        if point is None:
            clear = stop
        else:
            known, blocked = point, position(point)
        try_all = not try_all
        yield clear, known
