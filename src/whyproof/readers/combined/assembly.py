"""From a combination's members and outputs to one `Model`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Longs
from whyproof.model.decision.class_folds import CalibratedFolds
from whyproof.model.decision.combined import CombinedRule, is_general
from whyproof.model.decision.curves import Curve
from whyproof.model.decision.demands import can_be_bounded
from whyproof.model.decision.quantities import Mapped, Vote
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.features import Feature
from whyproof.model.floats import roundoff
from whyproof.model.graphs import end_to_end
from whyproof.model.linear.slopes import SlopedModel, Slopes, as_sloped, sloped_features
from whyproof.model.model import Model
from whyproof.model.restating import restate
from whyproof.model.rows import Layout
from whyproof.readers.builder import MOST_NODES
from whyproof.readers.combined.estimators import read_outputs
from whyproof.readers.combined.members import (
    EXP_WOBBLE,
    SUMS_PER_MEMBER,
    Members,
    Outputs,
    behind,
)
from whyproof.readers.combined.several_classes import (
    calibrated_fold,
    has_several_classes,
    one_sum_each,
)
from whyproof.readers.combined.shared_columns import SharedLayout, shared_feature, shared_layout
from whyproof.readers.node_arrays import Damaged
from whyproof.readers.pipelines.folded_model import FoldedModel
from whyproof.readers.pipelines.input_layout import input_layout
from whyproof.readers.sklearn.wrappers import Unwrapped, unwrap

#: Members, each with the columns that are its features, unless it takes them all.
Placed = Sequence[tuple[Model, Longs | None]]


@dataclass(frozen=True, eq=False, repr=False)
class CombinedModel(Model):
    """Several members over the cells that they share."""

    dropped: Bools = field(kw_only=True)

    @cached_property
    def is_dropped(self) -> Bools:
        """Per feature: whether every member's Pipeline drops it."""
        return self.dropped


def read_combination(source: Any, read: Callable[[Any, bool], Model]) -> Model:
    """The model of an estimator that combines others, not yet compared with it as a whole.

    `read` is as for `Members`.
    """
    parts = unwrap(source)
    try:
        is_several = has_several_classes(parts.final)
        model = _read_classes(parts, read) if is_several else _read(source, read)
    except (Damaged, AttributeError, LookupError) as error:
        raise UnsupportedModel(
            f"this {type(parts.final).__name__} cannot be read ({error}); fit it again with the "
            "installed sklearn, or update whyproof."
        ) from error
    return replace(model, kind=f"Pipeline with {model.kind}") if parts.steps else model


def _read_classes(parts: Unwrapped, read: Callable[[Any, bool], Model]) -> Model:
    source, pairs = parts.final, parts.final.calibrated_classifiers_
    models = [calibrated_fold(read(behind(parts.steps, p.estimator), True), p) for p in pairs]
    model, classes = models[0], source.classes_.tolist()
    seen = [np.array([*map(classes.index, pair.estimator.classes_.tolist())]) for pair in pairs]
    if len(set(np.concatenate(seen))) < len(classes):
        raise UnsupportedModel(
            f"this {model.kind} was trained without some of the classes that it is calibrated for; "
            "train it on rows of every class."
        )
    if len(models) > 1:
        rule = CalibratedFolds.of([cast(Any, m.decision) for m in models], seen, len(classes))
        members = [(_with_one_sum_each(each), None) for each in models]
        model = _joined(members, source, rule, [fold.sums.start for fold in rule.folds])
    notes = tuple(dict.fromkeys(note for each in models for note in each.notes))
    kind = f"{type(source).__name__} of {type(unwrap(pairs[0].estimator).final).__name__}"
    return replace(model, classes=tuple(classes), kind=kind, notes=notes)


def _with_one_sum_each(model: Model) -> Model:
    return replace(model, stored=one_sum_each(model.graphs))


def _read(source: Any, read: Callable[[Any, bool], Model]) -> Model:
    members = Members(read)
    outputs, found = read_outputs(members, source), members.found
    notes = dict.fromkeys([*(note for each in found for note in each.model.notes), *members.notes])
    is_alone = len(found) == 1 and found[0].columns is None and outputs.score is found[0].score
    if is_alone and (rule := _rule_of_one(found[0].model, outputs)) is not None:
        model = replace(found[0].model, decision=rule)
    else:
        rules = [each.model.decision for each in found]
        start = np.concatenate([np.append(each.start, 0.0)[:SUMS_PER_MEMBER] for each in rules])
        rule = _rule(
            outputs, start, np.repeat([each.single for each in rules], SUMS_PER_MEMBER).tolist()
        )
        firsts = range(0, len(start), SUMS_PER_MEMBER)
        model = _joined([each[:2] for each in found], unwrap(source).final, rule, firsts)
    return replace(model, classes=outputs.classes, kind=outputs.kind, notes=tuple(notes))


def _rule_of_one(model: Model, outputs: Outputs) -> DecisionRule | None:
    """`None` for weights on numbers whose prediction is no steady function of their sum."""
    own = model.decision
    rule = _rule(outputs, own.start, [own.single] * len(own.start))
    if not model.has_slopes or not is_general(rule):
        return replace(rule, sum_error=own.sum_error)
    if outputs.classes is not None:
        return None
    value = outputs.prediction
    inverses: list[Curve] = []
    while isinstance(value, Mapped) and isinstance(value.inner, Mapped):  # the last is its link
        inverses.insert(0, value.curve)
        value = value.inner
    if any(each.wobble for each in inverses):
        return None
    error = own.link_error + EXP_WOBBLE * roundoff(False)
    functions = tuple(_OnColumn(each.function) for each in inverses)
    return replace(own, calibrators=functions, link_error=error)


@dataclass(frozen=True)
class _OnColumn:
    """A function of a flat array, for a column."""

    function: Callable[[Any], Any]

    def __call__(self, values: Any) -> Any:
        return self.function(values.ravel()).reshape(values.shape)


def _rule(outputs: Outputs, start: Any, singles: Sequence[bool]) -> CombinedRule:
    both, is_regressor = outputs.probabilities, outputs.classes is None
    value = outputs.prediction if is_regressor else outputs.score if both is None else both.second
    if not all(can_be_bounded(each, len(start)) for each in (value, outputs.prediction)):
        raise UnsupportedModel(
            f"in this {outputs.kind}, a member that combines others goes through a calibrator, a "
            "vote or a link before it is combined again; use plain members, or ensemble=False."
        )
    rule = CombinedRule(
        Criterion.REGRESSION,
        start,
        single=any(singles),
        has_probability=both is not None,
        score=outputs.score,
        score_kind=outputs.score_kind,
        value=value,
        first=None if both is None else both.first,
        verdict=None,
        singles=tuple(singles),
    )
    return rule if is_regressor else rule.deciding_by(cast(Vote, outputs.prediction))


def _joined(members: Placed, source: Any, rule: DecisionRule, firsts: Sequence[int]) -> Model:
    """Each member adds to the sums of the `rule` from one of the `firsts` on."""
    models = [model for model, _ in members]
    if sum(len(each.graphs.feature) for each in models) > MOST_NODES:
        raise UnsupportedModel(f"the members have more than {MOST_NODES:,} nodes; use fewer.")
    folds = (each.layout.fold for each in models if isinstance(each, FoldedModel))
    if any(isinstance(each.dtype, pd.SparseDtype) for fold in folds for each in fold.types):
        raise UnsupportedModel(
            "the members' steps compute in another way for data's sparse columns than for dense "
            "ones, which is followed for one member only; make those columns dense."
        )
    layout = _layout(members, source)
    origins = [np.arange(len(layout.names)) if at is None else at for _, at in members]
    readers: list[list[tuple[int, int]]] = [[] for _ in layout.names]
    for number, columns in enumerate(origins):
        for own, column in enumerate(columns.tolist()):
            readers[column].append((number, own))
    features: list[Feature] = []
    sloped = [set(sloped_features(each)) for each in models]
    maps: list[dict[int, Any]] = [{} for _ in members]
    for name, places in zip(layout.names, readers, strict=True):
        is_sloped = any(own in sloped[k] for k, own in places)
        feature, cells = shared_feature(
            name, [models[k].features[own] for k, own in places], is_sloped
        )
        features.append(feature)
        for (number, own), own_cells in zip(places, cells, strict=True):
            if models[number].is_tested[own]:
                maps[number][own] = own_cells
    parts, weights = [], []
    for number, model in enumerate(models):
        member, first = as_sloped(model), firsts[number]
        part = restate(member, features, origins[number], maps[number])
        cover = part.cover if model.has_tree_paths else np.full(len(part.cover), np.nan)
        parts.append(part._replace(output=part.output + first, cover=cover))
        weights += [w._replace(first=first) for w in member.slopes.moved(origins[number]).members]

    is_dropped = [bool(at) and all(models[k].is_dropped[own] for k, own in at) for at in readers]
    fields = tuple(features), layout, end_to_end(parts), rule, None, ""
    dropped = np.array(is_dropped)
    if weights:
        return SlopedModel(*fields, slopes=Slopes(tuple(weights), len(rule.start)), dropped=dropped)
    return CombinedModel(*fields, dropped=dropped)


def _layout(members: Placed, source: Any) -> Layout:
    own = [model.layout for model, columns in members if columns is None]
    if len(own) == len(members):
        return shared_layout(own)
    bagged = next(model.layout for model, columns in members if columns is not None)
    layout = input_layout([source])
    layout = SharedLayout(
        layout.names, layout.named, bagged.absent, rounds_whole_tables=bagged.single_integers
    )
    return shared_layout([*own, layout]) if own else layout
