"""The quantity that is explained: the score, the probability or the label."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Floats
from whyproof.model.blackbox import BlackBox
from whyproof.model.graphs import LEAF
from whyproof.model.head import Head, Link, Rule
from whyproof.model.model import Model

OUTPUTS = ("score", "probability", "label")


class Values(NamedTuple):
    """`values` is (rows, players, k) and `base` is (k,). `orders` counts those drawn for a row."""

    values: NDArray[Any]
    base: NDArray[Any]
    errors: NDArray[Any] | None = None
    orders: int | None = None


def check_output(model: Model | BlackBox, output: str) -> None:
    """Refuse an output that the model does not have."""
    if not isinstance(output, str) or output not in OUTPUTS:
        raise WhyproofError(f"output is {output!r}; choose 'score', 'probability' or 'label'.")
    if isinstance(model, BlackBox):
        has_probability = model.has_probability
    else:
        has_probability = model.head.has_probability and model.head.rule is not Rule.NUMBER
        has_probability &= model.classes is not None
    if output == "probability" and not has_probability:
        raise WhyproofError(f"this {model.kind} gives no probabilities; use output='score'.")
    if output == "label" and model.classes is None:
        remedy = ", or give the Explainer a threshold" if has_probability else ""
        raise WhyproofError(f"this {model.kind} has no classes; use output='score'{remedy}.")


def output_labels(classes: Sequence[Hashable] | None, count: int) -> tuple[Hashable, ...]:
    """The names of several outputs: the classes, or else their numbers."""
    return tuple(classes if classes is not None and len(classes) == count else range(count))


def output_position(labels: Sequence[Hashable], target: Hashable) -> int:
    """Which output belongs to the class `target`."""
    if len(labels) == 1:
        raise WhyproofError(
            "there is a single output, which for two classes is the second's; leave target out."
        )
    if target not in labels:
        raise WhyproofError(f"target is {target!r}; choose from {listing(labels)}.")
    return labels.index(target)


def label_values(classes: Sequence[Hashable]) -> Floats:
    """Each class as its number, or text classes as indicators: shape (classes, outputs)."""
    if all(isinstance(label, Real | np.bool_) for label in classes):
        return np.array(classes, dtype=np.float64)[:, None]
    return np.eye(len(classes))[:, int(len(classes) == 2) :]


def label_span(model: Model | BlackBox, output: str) -> float:
    """The largest change of a label, or 0 for any other output."""
    return float(np.ptp(label_values(model.classes or (0,)))) if output == "label" else 0.0


def output_of_sums(model: Model, output: str, sums: Floats) -> Floats:
    """Shape (rows, outputs), bit for bit as the source gives it."""
    head = model.head
    if output == "label":
        assert model.classes is not None
        return label_values(model.classes)[head.decide(sums)]
    values = head.raw(sums) if output == "score" else head.linked(sums)
    return np.ascontiguousarray(values[:, head.score_sums], dtype=np.float64)


def is_score(model: Model, output: str) -> bool:
    """Whether the output equals the additive score."""
    if output == "label":
        return model.diagram is not None
    return output == "score" or model.head.link == Link.IDENTITY


def as_sum_of_leaves(model: Model, output: str) -> Model | None:
    """A model whose score is this output, or `None` if it is no sum of leaves."""
    if is_score(model, output):
        return model
    graphs, head = model.graphs, model.head
    if len(graphs.output) != 1 or graphs.value.shape[1] != len(head.start):
        return None
    precision = np.float32 if head.single else np.float64
    sums = head.start.astype(precision) + graphs.value.astype(precision)
    values = output_of_sums(model, output, sums.astype(np.float64))
    values[graphs.feature != LEAF] = 0
    head = Head(Rule.REGRESSION, np.zeros(values.shape[1]))
    return replace(model, graphs=graphs._replace(value=values), head=head, classes=None)
