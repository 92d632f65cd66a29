"""`CalibratedClassifierCV` for more than two classes, where it is one model with a temperature.

A temperature keeps the order of the classes, so the class is the model's own, except where rounding
merges or swaps the two best. The rule gets a margin for that (`model.decision.margin`).

A sigmoid or an isotonic calibrator for each class, or a mean of several softmaxes, makes the class
depend on all sums at once, and no bound that is both sound and quick is known for that.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.decision.curves import Values, centred_logits
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion
from whyproof.model.floats import roundoff
from whyproof.model.model import Model
from whyproof.readers.combined.calibration import calibrates_probabilities
from whyproof.readers.node_arrays import require
from whyproof.readers.sklearn.wrappers import combination_name, unwrap

#: The logits of the two best classes are below 37 in size, and each takes fewer than 6 roundings. A
#: softmax then separates what differs by 4 unit roundoffs. This many of those cover both.
MERGES = 512


def is_tempered(source: Any) -> bool:
    """Whether this is one model of several classes under a temperature."""
    if combination_name(source) != "CalibratedClassifierCV":
        return False
    pairs = getattr(source, "calibrated_classifiers_", [])
    if len(pairs) != 1 or pairs[0].method != "temperature" or len(source.classes_) <= 2:
        return False
    return combination_name(unwrap(pairs[0].estimator).final) is None


def tempered(model: Model, source: Any) -> Model:
    """The model inside such a source, with its calibrated probabilities."""
    rule, [pair] = model.decision, source.calibrated_classifiers_
    [calibrator], is_new = pair.calibrators, calibrates_probabilities()
    require(0 < calibrator.beta_ < np.inf, "its temperature is no positive number")
    keeps_order = rule.link in (Link.SOFTMAX, Link.IDENTITY) and not rule.calibrators
    is_whole = len(model.classes or ()) == len(source.classes_)
    if not (keeps_order and is_whole and rule.has_probability) or model.has_slopes:
        raise UnsupportedModel(
            "a temperature for several classes is read on a forest, or on trees with a softmax "
            f"that have seen every class, and not on this {model.kind}; pass that model itself, "
            "which predicts the same classes."
        )
    takes_margins = not is_new and hasattr(pair.estimator, "decision_function")
    leaves = np.maximum.reduceat(abs(model.graphs.value).max(axis=1), model.graphs.starts[:-1])
    largest = float(abs(rule.raw(abs(rule.start) + leaves.sum())).max())
    steepness = min(rule.slope, 1.0) * min(float(calibrator.beta_), 1.0)
    error = rule.link_error + roundoff(rule.single) * (MERGES / steepness + 4 * largest)
    calibrate = partial(_probabilities, calibrator, is_new)
    plain = replace(rule, link=Link.IDENTITY) if takes_margins else rule
    decision = replace(
        plain,
        criterion=Criterion.MAXIMUM,
        calibrators=(calibrate,),
        link_error=error,
        score_kind=model.score_name,
    )
    classes = tuple(source.classes_.tolist())
    layout = replace(model.layout, offset_rule=None)
    return replace(model, layout=layout, decision=decision, classes=classes)


def _probabilities(calibrator: Any, takes_logarithms: bool, responses: Values) -> Values:
    if not len(responses):
        return responses
    return calibrator.predict(centred_logits(responses) if takes_logarithms else responses)
