"""Rows without the data that they need not carry, for whatever is kept or sent elsewhere.

A Pipeline often drops a column of names or identity numbers. And a slice of a table still holds
parts of the whole: a categorical column every category, a `MultiIndex` every label, and an Arrow
array its whole buffer. A pickle would give them away.
"""

from typing import Any

import numpy as np
import pandas as pd

from whyproof.model.blackbox import BlackBox
from whyproof.model.model import Model
from whyproof.model.rows import Rows


def only_read_columns(model: Model | BlackBox, rows: Rows) -> Rows:
    """The rows under their positions, with `None` in each column that the model never reads.

    A column that a step computes with before it is dropped stays: the step may refuse its values,
    and its type decides the arithmetic of the step's other columns.
    """
    columns = rows.columns
    if isinstance(model, Model) and any(feature.is_ignored for feature in model.features):
        blank = np.full(len(rows), None)
        ignored = {at for at, feature in enumerate(model.features) if feature.is_ignored}
        columns = [blank if at in ignored else columns[at] for at in range(len(columns))]
    index = rows.index if isinstance(rows.index, pd.RangeIndex) else pd.RangeIndex(len(rows))
    return Rows(rows.names, columns, index)


def detached_rows(rows: Rows) -> Rows:
    """The same rows, with nothing of any others."""
    columns = rows.columns
    if isinstance(columns, list | tuple):  # a matrix's columns hold nothing else
        columns = [detached(column) for column in columns]
    return Rows(rows.names, columns, detached(rows.index))


def detached(values: Any) -> Any:
    """A column or an index with the same values, and no others."""
    if isinstance(values, np.ndarray | pd.RangeIndex):  # a view is pickled without its base
        return values
    if isinstance(values, pd.MultiIndex):
        levels = [detached(values.get_level_values(at)) for at in range(values.nlevels)]
        return pd.MultiIndex.from_arrays(levels, names=values.names)
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.categories.equals(pd.RangeIndex(len(values.categories))):
            return values  # Codes give nothing away, and a model may need them all.
        return values.remove_unused_categories()
    if hasattr(getattr(values.dtype, "pyarrow_dtype", None), "index_type"):  # Arrow's categories
        rebuilt = pd.array(values.tolist(), values.dtype)
        return pd.Index(rebuilt, name=values.name) if isinstance(values, pd.Index) else rebuilt
    return values.take(np.arange(len(values)))
