"""The one entry to every reader. It also gives a model the names of the user's columns."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from whyproof.errors import WhyproofError
from whyproof.model.model import Model
from whyproof.model.rows import Layout, as_frame, unnamed
from whyproof.readers.builder import with_codes
from whyproof.readers.check import check_against_source, check_combination
from whyproof.readers.combined.assembly import read_combination
from whyproof.readers.linear.scorecards import is_scorecard
from whyproof.readers.pickles import holds_objects, load_object
from whyproof.readers.pipelines.folding import fold
from whyproof.readers.registry import read_file, read_final, refuse_missing
from whyproof.readers.sklearn.wrappers import combination_name, unwrap


def load(
    source: Any, *, data: Any = None, missing: float | None = None, trust_pickle: bool = False
) -> Model:
    """Read a model exactly, or refuse it.

    Parameters
    ----------
    source
        A fitted estimator, Pipeline or booster, the path of a model file, or a `Model`.
    data
        Training or other representative rows. They supply the column names and category labels
        that the model's library does not keep.
    missing
        The number that an XGBoost model was told to treat as missing. Its files and boosters do
        not store this.
    trust_pickle
        Whether to open pickle and joblib files, which can run any code.

    Raises
    ------
    UnsupportedModel
        If the model cannot be represented exactly, or disagrees with its source when probed.
    WhyproofError
        If the model is not fitted, or the file is unreadable, damaged or of another kind.
    """
    if missing is not None and not isinstance(missing, Real):
        raise WhyproofError(f"missing is {missing!r}; give the number that XGBoost was given.")
    if isinstance(source, Model):
        refuse_missing(missing, "model, which is loaded already")
        return _with_users_labels(source, data)
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        if not holds_objects(path):
            return with_users_names(read_file(path, missing, data), data)
        source = load_object(path, trust_pickle)
    parts = unwrap(source)
    if combination_name(parts.final) is None:
        model = _read_checked(source, missing, data)
    else:
        refuse_missing(missing, type(parts.final).__name__)
        model = read_combination(
            source, lambda each, has_rows: _read_checked(each, None, data if has_rows else None)
        )
        check_combination(model, source)
    model = model if parts.threshold is None else replace(model, has_threshold=True)
    return with_users_names(model, data)


def _read_checked(source: Any, missing: float | None, data: Any) -> Model:
    """The model of an estimator that combines no others."""
    parts = unwrap(source)
    model = fold(parts, missing, data) if parts.steps else read_final(parts, missing, data)
    if is_scorecard(source):
        model = replace(model, kind=f"Scorecard with {type(parts.final).__name__}")
    check_against_source(model, source, missing)
    return model


def with_users_names(model: Model, data: Any) -> Model:
    """The model under the labels in `data`, where its library has none or has respelled them.

    A feature's name is its label as text. Columns that are labelled by position stay x0, x1...
    """
    layout = model.layout
    has_other_labels = isinstance(data, pd.DataFrame) and data.columns.inferred_type != "string"
    may_differ = _is_nameless(layout) or layout.underscores or has_other_labels
    labels = _labels_in(layout, data) if may_differ else ()
    if labels in ((), layout.names):
        return model
    names = layout.names if labels == tuple(range(len(labels))) else tuple(map(str, labels))
    features = model.features
    if names != layout.names:
        features = tuple(replace(f, name=name) for f, name in zip(features, names, strict=True))
    layout = replace(layout, names=names, labels=() if labels == names else labels)
    return replace(model, features=features, layout=with_codes(layout, features))


def _with_users_labels(model: Model, data: Any) -> Model:
    """A loaded model keeps its names. If it has none, rows are still held to those of `data`."""
    layout = model.layout
    labels = _labels_in(layout, data) if _is_nameless(layout) and not layout.labels else ()
    if labels in ((), layout.names):
        return model
    return replace(model, layout=replace(layout, labels=labels))


def _is_nameless(layout: Layout) -> bool:
    return not layout.named and layout.names == unnamed(len(layout.names))


def _labels_in(layout: Layout, data: Any) -> tuple[Hashable, ...]:
    """Each feature's column label in `data`. Empty if it has none, or two that read alike."""
    if (frame := as_frame(data, wanted=())) is None:
        return ()
    columns = frame.columns.tolist()
    labels = tuple(columns[at] for at in layout.positions(columns, "data"))
    return labels if len(set(map(str, labels))) == len(set(labels)) == len(labels) else ()
