"""`CalibratedClassifierCV`: a calibrator behind each fold's model, and the mean of the folds.

What the calibrators take changed in scikit-learn 1.10. Up to 1.9 it is `decision_function` where
the model has one, and otherwise the probability. From 1.10 on it is the probability where there is
one, which the sigmoid and the temperature turn into logits. A fitted object does not record which
it had, so the installed version decides, as it does when the source predicts.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.decision import curves
from whyproof.model.decision.curves import AT_MOST_ONE, NEGATION, WIDENING
from whyproof.model.decision.quantities import Exceeds, Mapped, Quantity
from whyproof.model.floats import roundoff
from whyproof.readers.combined.members import Members, Outputs, Probabilities, with_complement
from whyproof.readers.node_arrays import require


def calibrates_probabilities() -> bool:
    """Whether the installed scikit-learn follows the way of 1.10."""
    from sklearn import calibration

    return hasattr(calibration, "_ensure_logits")


def calibrated(members: Members, pair: Any, model: Outputs) -> Outputs:
    """The outputs of one fold: a `model`, and the calibrator of its `pair`."""
    is_new = calibrates_probabilities()
    probability = model.probabilities and model.probabilities.second
    response = (probability or model.margin) if is_new else (model.margin or probability)
    if response is None:
        raise UnsupportedModel(
            f"this {model.kind} gives no probabilities to calibrate; train it with a logistic loss."
        )
    [calibrator], single = pair.calibrators, members.dtype(response) == np.float32
    may_be_single = members.may_be_single  # while we compute in float64
    if may_be_single and is_new and response is probability and pair.method != "isotonic":
        # The logit's input is kept that far from 0 and 1.
        response = probability = Mapped(response, curves.blurred(2 * roundoff(True)))
    if pair.method == "temperature":
        require(0 < calibrator.beta_ < np.inf, "its temperature is no positive number")
        logits: Any = curves.centred_logarithms if is_new else curves.logarithms
        logits = logits if response is probability else curves.opposite_margins
        first, second = (
            Mapped(response, curves.temperature(calibrator.beta_, logits, column, single))
            for column in (0, 1)
        )
        if may_be_single:
            blur = curves.blurred(curves.temperature_wobble(calibrator.beta_, True))
            first, second = Mapped(first, blur), Mapped(second, blur)
        both = Probabilities(first, second, 8 * roundoff(single or may_be_single))
        vote = Exceeds(second, 0.5, first, both.slack)
        if not is_new:
            both = Probabilities(Mapped(first, WIDENING), Mapped(second, WIDENING), both.slack)
        return replace(model, prediction=vote, probabilities=both, margin=None)

    curve = curve_of(pair.method, calibrator, is_new and response is probability, single)
    value: Quantity = Mapped(Mapped(response, curve), WIDENING)
    # An interpolation in float32 can pass 1, and the first probability is taken before that is cut.
    both = with_complement(value, single)._replace(second=Mapped(value, AT_MOST_ONE))
    both = both._replace(
        slack=curves.INTERPOLATION_WOBBLE * roundoff(single) + curve.relative_wobble
    )
    outputs = replace(model, prediction=Exceeds(value, 0.5), probabilities=both, margin=None)
    if curve.rises:
        return outputs
    members.notes.append(
        f"The calibrator of a {model.kind} falls as its {model.score_kind} rises, so that model "
        "counts with the opposite sign in the score."
    )
    turn = curves.COMPLEMENT if model.score_kind == "probability" else NEGATION
    return replace(outputs, score=Mapped(model.score, turn))


def curve_of(method: str, calibrator: Any, of_logit: bool, single: bool) -> curves.Curve:
    """A sigmoid or an isotonic calibrator."""
    if method == "sigmoid":
        require(np.isfinite([calibrator.a_, calibrator.b_]).all(), "its sigmoid is not finite")
        return curves.sigmoid(calibrator.a_, calibrator.b_, of_logit, single)
    require(method == "isotonic", f"its method {method!r} is not known")
    knots, levels = calibrator.X_thresholds_, calibrator.y_thresholds_
    is_table = knots.ndim == 1 and knots.shape == levels.shape and np.isfinite(knots).all()
    require(is_table and (np.diff(knots) > 0).all(), "its isotonic knots do not increase")
    steps = np.diff(levels, prepend=0.0, append=1.0)
    require((steps >= 0).all(), "its isotonic levels are no rising probabilities")
    return curves.isotonic(knots, levels.astype(knots.dtype))
