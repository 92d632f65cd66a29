"""Column types from a file alone, for a model that cannot tell them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from whyproof.batch.reading.grid import FileOptions, text_of
from whyproof.batch.reading.header import is_number
from whyproof.batch.reading.locate import locate
from whyproof.batch.reading.numbers import MISSING_WORDS
from whyproof.batch.reading.table import naming
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature

_CODE = re.compile(r"0\d+")


def infer_features(
    path: Path, options: FileOptions, names: Sequence[str] | None
) -> tuple[Feature, ...]:
    """A feature for each of `names`, or for every column.

    A column is numeric if each cell is a number or missing, and none is a code such as 01.
    """
    with naming(path):
        header = locate(path, options, names or (), named=names is not None)
        if names is None:
            ignored = header.find(options.ignore).values()
            kept = (name.strip() for at, name in enumerate(header.names) if at not in ignored)
            names = list(filter(None, kept))
        positions = header.require(names, "that the model takes")
        texts: list[dict[str, None]] = [{} for _ in names]
        for cells in header.grid.blocks(header.skip, len(header.names)):
            for seen, at in zip(texts, positions, strict=True):
                trimmed = pc.utf8_trim_whitespace(text_of(cells[at]))
                seen.update(dict.fromkeys(filter(None, pc.unique(trimmed).to_pylist())))
    return tuple(_feature(name, tuple(seen)) for name, seen in zip(names, texts, strict=True))


def _feature(name: str, texts: tuple[str, ...]) -> Feature:
    present = (text for text in texts if text.lower() not in MISSING_WORDS)
    if all(is_number(text) and not _CODE.fullmatch(text) for text in present):
        return NumericFeature(name, np.empty(0))
    return CategoricalFeature(name, texts, accepts_other=True)
