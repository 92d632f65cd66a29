"""The original columns of a Pipeline, as its first step knows them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from whyproof.model.rows import Layout, unnamed
from whyproof.readers.pipelines.libraries import library_step
from whyproof.readers.pipelines.stages import UnreadableStep
from whyproof.readers.sklearn.wrappers import sklearn_name, transformers_of


def input_layout(steps: Sequence[Any]) -> Layout:
    """The input columns of the first of these steps, or of those inside them, that knows them."""
    for step in steps:
        kind = sklearn_name(step)
        if kind == "Pipeline":
            layout = input_layout([each for _, each in transformers_of(step, with_last=True)])
        elif kind == "FeatureUnion":
            layout = input_layout([each for _, each in step.transformer_list])
        else:
            layout = _own_layout(step)
        if layout.names:
            return layout
    return Layout((), named=False)


def _own_layout(step: Any) -> Layout:
    names, count = getattr(step, "feature_names_in_", None), getattr(step, "n_features_in_", 0)
    if foreign := library_step(step):
        with suppress(UnreadableStep, AttributeError):  # which tracing the step then reports
            names = foreign.input_names()
            count = len(names or ())
    if names is not None and all(isinstance(name, str) for name in names):
        return Layout(tuple(map(str, names)))
    return Layout(unnamed(count or 0), named=False)
