"""`CalibratedClassifierCV` for more than two classes.

A temperature keeps the order of the classes, so the class is the model's own, except where rounding
merges or swaps the two best. The rule gets a margin for that (`model.decision.margin`). A sigmoid
or an isotonic calibrator for each class gives a rule of `model.decision.class_calibration`.
Several folds of those are averaged by `model.decision.class_folds`.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.decision.class_calibration import MOST_FOLDS, CalibratedClasses
from whyproof.model.decision.curves import Values, centred_logits
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.floats import roundoff
from whyproof.model.graphs import Graphs, end_to_end
from whyproof.model.model import Model
from whyproof.readers.builder import MOST_NODES
from whyproof.readers.combined.calibration import calibrates_probabilities, curve_of
from whyproof.readers.combined.estimators import PAIRWISE
from whyproof.readers.library import Library
from whyproof.readers.node_arrays import require
from whyproof.readers.registry import library_of
from whyproof.readers.sklearn.wrappers import combination_name, unwrap

#: The logits of the two best classes are below 37 in size, and each takes fewer than 6 roundings. A
#: softmax then separates what differs by 4 unit roundoffs. This many of those cover both.
MERGES = 512
#: A softmax with another `exp` is within this share of ours, apart from its roundings.
OTHER_EXP = 1e-12


def has_several_classes(source: Any) -> bool:
    """Whether this calibrates a plain model of more than two classes, in a way that is read."""
    if combination_name(source) != "CalibratedClassifierCV":
        return False
    pairs = getattr(source, "calibrated_classifiers_", [])
    if not 0 < len(pairs) <= MOST_FOLDS or len(source.classes_) <= 2:
        return False
    is_plain = combination_name(unwrap(pairs[0].estimator).final) is None
    return is_plain and (len(pairs) == 1 or pairs[0].method != "temperature")


def calibrated_fold(model: Model, pair: Any) -> Model:
    """The model inside a `pair`, with its calibrated probabilities."""
    model = _tempered(model, pair) if pair.method == "temperature" else _curved(model, pair)
    return replace(model, layout=replace(model.layout, offset_rule=None))


def _curved(model: Model, pair: Any) -> Model:
    is_new = calibrates_probabilities()
    takes_margins = hasattr(pair.estimator, "decision_function")
    takes_margins &= not (is_new and hasattr(pair.estimator, "predict_proba"))
    rule, library = model.decision, library_of(unwrap(pair.estimator).final)
    if (obstacle := _obstacle(model, library, takes_margins)) is not None:
        raise UnsupportedModel(
            f"a calibrator for each of several classes is not read on this {model.kind}, which "
            f"{obstacle}."
        )
    if takes_margins:
        rule = replace(rule, link=Link.IDENTITY, link_error=0.0)
    elif rule.link == Link.SOFTMAX:
        error = rule.link_error + OTHER_EXP * (not _has_our_softmax(rule, library))
        rule = replace(rule, by_numpy=library.package == "sklearn", link_error=error)
    of_logit = is_new and not takes_margins
    curves = tuple(curve_of(pair.method, each, of_logit, rule.single) for each in pair.calibrators)
    require(len(curves) == len(rule.start), "its calibrators do not match its classes")
    rule = replace(rule, score_kind=model.score_name, has_probability=True)
    stored = model.stored if rule.link == Link.SOFTMAX else one_sum_each(model.graphs)
    return replace(model, stored=stored, decision=CalibratedClasses.of(rule, curves))


def _obstacle(model: Model, library: Library, takes_margins: bool) -> str | None:
    """What keeps a model's responses from being read, and the remedy."""
    rule = model.decision
    if len(model.classes or ()) < 3:
        return "was trained on only two of them; give every fold rows of each class"
    if model.has_slopes:
        return "puts weights on numbers; bin its numeric columns, or fit one class against the rest"
    if takes_margins:
        ones = np.ones((1, len(rule.start)))
        is_raw = (library.raw_scores_from_sums(rule, ones) == rule.raw(ones)).all()
        return None if is_raw else "does not average its margins; use another boosting_type"
    if model.terms is not None and model.terms.single:
        return "has float32 weights; fit it on float64 columns"
    if rule.link not in (Link.SOFTMAX, Link.IDENTITY) or rule.calibrators:
        return "has a link of its own for each class; train it with a softmax objective"
    return None


def _has_our_softmax(rule: DecisionRule, library: Library) -> bool:
    """Whether the source's probabilities are ours to the last bit, in any batch."""
    if library.package == "sklearn":  # AdaBoost divides where we multiply
        return rule.slope == 1 and len(rule.start) < PAIRWISE
    if library.package == "xgboost":  # multi:softmax leaves its probabilities to SciPy
        return rule.criterion is Criterion.LINKED_MAXIMUM
    return library.package == "lightgbm"


def one_sum_each(graphs: Graphs) -> Graphs:
    """A copy of each tree for each of its sums, since the prover scores each class apart."""
    if graphs.value.size > MOST_NODES:
        raise UnsupportedModel(f"its classes have more than {MOST_NODES:,} nodes; use fewer trees.")
    columns = enumerate(graphs.value.T[:, :, None])
    return end_to_end([graphs._replace(output=graphs.output + k, value=own) for k, own in columns])


def _tempered(model: Model, pair: Any) -> Model:
    rule = model.decision
    [calibrator], is_new = pair.calibrators, calibrates_probabilities()
    require(0 < calibrator.beta_ < np.inf, "its temperature is no positive number")
    keeps_order = rule.link in (Link.SOFTMAX, Link.IDENTITY) and not rule.calibrators
    if not (keeps_order and rule.has_probability) or model.has_slopes:
        raise UnsupportedModel(
            "a temperature for several classes is read on a forest, or on trees with a softmax, "
            f"and not on this {model.kind}; pass that model itself, which predicts the same "
            "classes."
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
    return replace(model, decision=decision)


def _probabilities(calibrator: Any, takes_logarithms: bool, responses: Values) -> Values:
    if not len(responses):
        return responses
    return calibrator.predict(centred_logits(responses) if takes_logarithms else responses)
