"""An Explainer from a model file and a file of training rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from whyproof.batch.chunks import DataFile
from whyproof.datafiles.inference import infer_features
from whyproof.datafiles.matched_file import FileProblem, MatchedFile, with_train_hint
from whyproof.errors import UnsupportedModel
from whyproof.model.blackbox import BlackBox
from whyproof.model.features import CategoricalFeature
from whyproof.model.model import Model
from whyproof.readers.load import load, with_users_names
from whyproof.readers.pickles import holds_objects, load_object
from whyproof.readers.registry import column_names
from whyproof.readers.sklearn.wrappers import encoder_categories

#: The rows of DATA that show its types, where there are no training rows.
SAMPLE_ROWS = 1000


class Loaded(NamedTuple):
    """The source and the `data` of an Explainer, and the notes on reading the training rows."""

    source: Any
    rows: Any = None
    notes: tuple[str, ...] = ()


def load_source(
    path: Path,
    data: DataFile | None,
    train: DataFile | None,
    missing: float | None,
    trust_pickle: bool,
) -> Loaded:
    """Read a model and any training rows.

    The source is a `Model`, or else an estimator that can only be a black box. A `Model` is read
    for the types of `train`, or else of `data`, and takes that file's names where it stores none.
    """
    source = load_object(path, trust_pickle) if holds_objects(path) else path
    read = partial(load, source, missing=missing)
    try:
        model = read()
    except UnsupportedModel as refusal:
        if train is None:
            if BlackBox.can_wrap(source):
                raise UnsupportedModel(
                    f"{path}: {refusal} With --train, it can be attributed as a black box."
                ) from None
            raise UnsupportedModel(with_train_hint(str(refusal))) from None
        table = _inferred_table(train, source)
        frame = table.read_plain().to_frame()
        try:  # some libraries need the columns' types to be read
            labels = frame.select_dtypes(exclude=["number", "bool"])
            model = _named_after(read(data=frame.astype(dict.fromkeys(labels, "category"))), train)
        except UnsupportedModel:
            if BlackBox.can_wrap(source):
                return Loaded(source, frame, table.side_notes)
            raise
        return _read_for(model, train)
    if train is None:
        return Loaded(_named_after(_for_types_of(data, model, read), data) if data else model)
    return _with_training_rows(train, model, read)


def _with_training_rows(train: DataFile, model: Model, read: Callable[..., Model]) -> Loaded:
    """The model as `read` gives it for these rows, and the rows. `model` was read without any."""
    table = train.table(model)
    has_labels = any(isinstance(feature, CategoricalFeature) for feature in model.features)
    learns_from_rows = has_labels or model.layout.depends_on_types
    rows = table.read_plain(checked=not learns_from_rows)
    model = _named_after(read(data=rows.to_frame()) if learns_from_rows else model, train)
    # Only the new model can check stored values, and say which labels it does not know.
    if learns_from_rows and table.has_types:
        return _read_for(model, train)
    is_outdated = learns_from_rows and table.has_unknown_labels
    notes = _read_for(model, train).notes if is_outdated else table.side_notes
    return Loaded(model, replace(table.with_whole_types(rows), names=model.feature_names), notes)


def _read_for(model: Model, train: DataFile) -> Loaded:
    table = train.table(model)
    return Loaded(model, table.read(), table.side_notes)


def _for_types_of(data: DataFile, model: Model, read: Callable[..., Model]) -> Model:
    """The model for the types of the rows to explain. Their values must not narrow its domain."""
    if not model.layout.depends_on_types:
        return model
    with suppress(FileProblem):  # reported later, if it is in a row that is asked for
        if not (table := data.table(model)).has_types:
            return model
        sample = table.read_plain(SAMPLE_ROWS, checked=False)
        if model.layout.should_reload_for(sample):
            return read(data=sample)
    return model


def _inferred_table(train: DataFile, source: Any) -> MatchedFile:
    names, encoded = column_names(source), encoder_categories(source)
    features = infer_features(train.path, train.options, names, encoded)
    return MatchedFile(train.path, features, True, train.options)


def _named_after(model: Model, file: DataFile) -> Model:
    """The model under the file's column names, if it has none or has lost their spaces."""
    layout = model.layout
    if layout.named and not layout.underscores:
        return model
    table = file.table(model)
    names = [table.header.names[at].strip() for at in table.positions]
    if layout.named:
        pairs = zip(names, layout.names, strict=True)
        names = [new if new.replace(" ", "_") == old else old for new, old in pairs]
    elif not all(names) or len(set(names)) < len(names):
        return model
    elif names == [str(at) for at in range(len(names))]:  # labels, but the names stay x0, x1...
        return with_users_names(model, pd.DataFrame(columns=range(len(names))))
    model = with_users_names(model, pd.DataFrame(columns=names))
    return replace(model, layout=replace(model.layout, named=True))
