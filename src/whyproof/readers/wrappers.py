"""Searches, threshold wrappers and Pipelines around a bare estimator."""

from typing import Any

from whyproof.model.model import Model
from whyproof.readers.estimators import read_estimator


def read_source(source: Any, data: Any = None, missing: float | None = None) -> Model:
    """The model of an estimator in any nesting of wrappers. `data` hints the columns' types."""
    return read_estimator(source, missing)
