"""An Explainer from a model file and a file of training rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whyproof.api.explainer import Explainer
from whyproof.batch.chunks import DataFile
from whyproof.batch.reading.header import is_number
from whyproof.batch.reading.inference import infer_features
from whyproof.batch.reading.table import Table
from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.blackbox import BlackBox
from whyproof.model.features import CategoricalFeature, Feature, NumericFeature
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.readers.hints import with_users_names
from whyproof.readers.load import holds_objects, load
from whyproof.readers.pickles import load_object


def load_source(
    path: Path, data: DataFile, train: DataFile | None, missing: float | None, trust_pickle: bool
) -> tuple[Any, Any]:
    """The source and the `data` of an Explainer.

    The source is a `Model`, named after the files' columns where it stores no names, or else an
    estimator that can only be a black box.
    """
    source = load_object(path, trust_pickle) if holds_objects(path) else path
    try:
        model = load(source, missing=missing)
    except UnsupportedModel as refusal:
        if train is None:
            if BlackBox.can_wrap(source):
                raise UnsupportedModel(
                    f"{path}: {refusal} With --train, it can be attributed as a black box."
                ) from None
            hint = " On the command line, data= is --train FILE." * ("data=" in str(refusal))
            raise UnsupportedModel(f"{refusal}{hint}") from None
        frame = _inferred_frame(train, source)
        try:  # some libraries need the columns' types to be read
            typed = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
            model = load(source, data=typed, missing=missing)
        except UnsupportedModel:
            if BlackBox.can_wrap(source):
                return source, frame
            raise
    model = _named_after(model, train or data)
    return model, train and train.table(model.features, model.layout).read()


def features_of(explainer: Explainer) -> tuple[Feature, ...]:
    """The columns that a file must have. A black box takes their types from its data."""
    if isinstance(explainer.model, Model):
        return explainer.model.features
    columns = explainer.data.columns if explainer.data is not None else ()
    return tuple(
        NumericFeature(name, np.empty(0))
        if column.dtype.kind in "fiub"
        else CategoricalFeature(
            name, tuple(pd.Series(column).dropna().unique()), accepts_other=True
        )
        for name, column in zip(explainer.feature_names, columns, strict=True)
    )


def read_row(explainer: Explainer, data: DataFile, number: int) -> tuple[Rows, tuple[str, ...]]:
    """One row of a file, counting from 0, and the notes on reading it."""
    table = data.table(features_of(explainer), explainer.model.layout)
    if number >= 0:
        for rows, _ in table.chunks(start=number, stop=number + 1):
            return rows, table.notes
    if (count := table.count()) == 0:
        raise table.no_rows()
    raise WhyproofError(f"{data.path}: there is no row {number}; give one from 0 to {count - 1}.")


def _inferred_frame(train: DataFile, source: Any) -> pd.DataFrame:
    names = getattr(source, "feature_names_in_", None)
    features = infer_features(train.path, train.options, None if names is None else list(names))
    return Table(train.path, features, True, train.options).read().to_frame()


def _named_after(model: Model, file: DataFile) -> Model:
    """The model under the file's column names, if it has none or has lost their spaces."""
    layout = model.layout
    if layout.named and not layout.underscores:
        return model
    table = file.table(model.features, layout)
    names = [table.header.names[at].strip() for at in table.positions]
    if layout.named:
        pairs = zip(names, layout.names, strict=True)
        names = [new if new.replace(" ", "_") == old else old for new, old in pairs]
    elif not all(names) or all(map(is_number, names)) or len(set(names)) < len(names):
        return model
    model = with_users_names(model, pd.DataFrame(columns=names))
    return replace(model, layout=replace(model.layout, named=True))
