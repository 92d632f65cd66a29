"""The Explainer's checks of the whole model: from arguments to a claim, and from that to words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from whyproof.calls import claim_arguments as arguments
from whyproof.calls.movement import movement, told_apart
from whyproof.checks.between import OffGrid
from whyproof.checks.claims import Agrees, Always, Claim, Ignores, Monotone
from whyproof.checks.examples import DataRows, Example, nearest_row, ordinary
from whyproof.checks.offsets import offset_as_feature, offset_features, offset_range
from whyproof.checks.two_models import on_shared_cells
from whyproof.checks.views import View, grid_views, plain_view
from whyproof.errors import TimeLimit, Undecided, WhyproofError, counted, listing
from whyproof.model.arrays import Floats
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.domain import Domain, Values, plain
from whyproof.model.linear.slopes import as_sloped
from whyproof.model.model import Model
from whyproof.model.offsets import OffsetModel
from whyproof.model.rows import Rows
from whyproof.present.rules import exact, feature_set
from whyproof.results.answers import Deferred, outcome_text
from whyproof.results.check import Check, DataCount, Refutation, domain_hash
from whyproof.runtime.deadline import Deadline
from whyproof.runtime.fingerprint import fingerprint
from whyproof.settings import Settings, checked_settings

#: The most changes to a row of `data` that a result spells out.
MOST_CHANGES = 12
NO_EXACT_EXAMPLE = (
    "a counterexample exists among 64-bit numbers, but the one found cannot be written in the "
    "types of the columns; list the values that can occur in the domain."
)


class Checker:
    """Claims about one model."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def ignores(self, features: Iterable[str], gap: float) -> Check:
        """See `Explainer.check_ignores`."""
        settings, model = self._settings, self._model
        varied = arguments.varied_features(settings, features)
        limit = arguments.gap_of(settings, gap, model)
        names = feature_set(model.feature_names[at] for at in varied.tolist())
        text = f"Changing only {names} never changes the prediction{self._beyond(limit)}."
        return self._decided(text, settings.domain, partial(Ignores, varied=varied, gap=limit))

    def monotone(self, feature: str, increasing: bool, target: Any) -> Check:
        """See `Explainer.check_monotone`."""
        settings, model = self._settings, self._model
        if not isinstance(increasing, bool | np.bool_):
            raise WhyproofError(f"increasing is {increasing!r}; give True or False.")
        at, domain = model.layout.position_of(feature, "feature"), list(settings.domain)
        domain[at] = arguments.rising_values(domain[at])
        column, sign, score = arguments.score_column(settings, model, target)
        never = "falls" if increasing else "rises"
        text = f"As {exact(model.feature_names[at])} rises, {score} never {never}."
        falling = sign if increasing else -sign
        claim = partial(Monotone, feature=at, column=column, sign=falling)
        return self._decided(text, tuple(domain), claim, (score, sign), _score_notes(model))

    def rule(self, conditions: Any, prediction: Any) -> Check:
        """See `Explainer.check_rule`."""
        settings, model = self._settings, self._model
        conditions, offsets = arguments.offset_conditions(offset_features(model), conditions)
        narrowed = arguments.read_conditions(settings, settings.structure("a check"), conditions)
        goal, outcome = arguments.goal_against(settings, model, prediction)
        premise = " AND ".join(
            map(arguments.condition_text, [*narrowed.values(), *offsets.values()])
        )
        text = f"IF {premise} THEN {outcome}" if premise else f"ALWAYS {outcome}"
        domain = tuple(narrowed.get(at, values) for at, values in enumerate(settings.domain))
        return self._decided(text, domain, partial(Always, goal=goal), offsets=offsets)

    def agrees(self, other: Any, gap: float) -> Check:
        """See `Explainer.check_agrees`."""
        settings, model = self._settings, self._model
        theirs, notes = self._settings_of(other)
        rival = Checker(theirs)._model
        crossed = _are_crossed(settings, theirs)
        if crossed:
            notes.append("The other model has the two classes in reverse order.")
        limit = arguments.gap_of(settings, gap, model, rival)
        whole, about_offset = self._with_offset(settings.domain)
        models, domain, differences = on_shared_cells(model, whole, rival)
        text = f"The other model ({theirs.model_text()}) never predicts otherwise"
        claim_for = _claims(models, domain, partial(Agrees, gap=limit, crossed=crossed))
        decision = _Decision(self, domain, claim_for)
        return decision.check(
            f"{text}{self._beyond(limit)}.", (*notes, *about_offset, *differences)
        )

    @cached_property
    def _model(self) -> Model:
        model = self._settings.structure("a check")
        return offset_as_feature(model) if isinstance(model, OffsetModel) else model

    def _with_offset(
        self, domain: Domain, given: Mapping[str, Values] = {}
    ) -> tuple[Domain, tuple[str, ...]]:
        """The domain with the values of any offset, which are `given` or those of `data`."""
        model, data = cast(OffsetModel, self._settings.model), self._settings.data
        features = offset_features(self._model)
        values = [given.get(f.name) or offset_range(model, f, data) for f in features]
        notes = (
            f"The offset {exact(each.feature.name)} is {each}, as in data."
            for each in values
            if each.feature.name not in given
        )
        return (*domain, *values), tuple(notes)

    @cached_property
    def _subject(self) -> tuple[str, str, str]:
        settings = self._settings
        return fingerprint(settings.model), settings.domain_text(), domain_hash(settings.domain)

    def _decided(
        self,
        text: str,
        domain: Domain,
        claim_in: Callable[[View], Claim],
        score: tuple[str, float] = ("", 1.0),
        notes: tuple[str, ...] = (),
        offsets: Mapping[str, Values] = {},
    ) -> Check:
        domain, about_offset = self._with_offset(domain, offsets)
        claim_for = _claims([self._model], domain, claim_in)
        return _Decision(self, domain, claim_for, score).check(text, (*notes, *about_offset))

    def _beyond(self, limit: float) -> str:
        if self._model.classes is None:
            return f" by more than {exact(limit)}"
        return f" with probabilities more than {exact(limit)} apart" if limit else ""

    def _settings_of(self, other: Any) -> tuple[Settings, list[str]]:
        """An explainer has its own. A model gets our threshold, unless it brings one."""
        if isinstance(theirs := getattr(other, "_settings", None), Settings):
            return theirs, _unused_settings(self._settings, theirs)
        own = self._settings
        data = None if own.data is None else self._model.layout.labelled(own.data.to_frame())
        threshold, notes = own.threshold_argument(), []
        offset = [each.name for each in offset_features(self._model)] or None
        try:
            theirs = checked_settings(other, data, None, None, None, None, None, None, offset)
            takes_ours = threshold is not None and not theirs.structure("a check").has_threshold
            if takes_ours and theirs.model.classes == own.model.classes:
                names = own.class_names.names
                theirs = checked_settings(
                    theirs.model, None, None, threshold, None, None, None, names
                )
                notes = ["The other model was given the same threshold."]
        except WhyproofError as error:
            raise type(error)(*_about_other(error)) from None
        if threshold is not None and not notes:
            _are_crossed(own, theirs, by_name=False)
        return theirs, notes


def _claims(
    models: Sequence[Model], domain: Domain, claim_in: Callable[..., Claim]
) -> Callable[[Rows | None], Claim]:
    """What gives the claim in views of the models that have cells for the values of some rows."""
    if not any(each.has_slopes for each in models):
        claim = claim_in(*(plain_view(each, domain) for each in models))
        return lambda _: claim
    sources = [*map(as_sloped, models)]
    return lambda rows: claim_in(*grid_views(sources, domain, rows))


class _Decision:
    """One claim on its way to a `Check`. `score` names the score of a claim of monotonicity."""

    def __init__(
        self,
        checker: Checker,
        domain: Domain,
        claim_for: Callable[[Rows | None], Claim],
        score: tuple[str, float] = ("", 1.0),
    ) -> None:
        self._checker, self._settings, self._model = checker, checker._settings, checker._model
        self._domain, self._claim, self._score = domain, claim_for(None), score
        self._claim_for, data = claim_for, self._settings.data
        self._rows = None if data is None else DataRows(data, domain, claim_for)

    def check(self, text: str, notes: tuple[str, ...]) -> Check:
        """Try the leaves, a few rows of `data`, and then the whole domain."""
        claim, deadline = self._claim, Deadline(self._settings.time_limit)
        found, holds = None, None
        try:
            if not claim.is_plainly_true(deadline):
                found = None if self._rows is None else self._rows.glance(claim, deadline)
                found = found or self._searched(deadline)
            holds = found is None
        except (TimeLimit, Undecided) as error:
            if (found := self._from_data()) is None:
                notes = (f"{str(error)[0].upper()}{str(error)[1:]}", *notes)
            else:
                holds = False
        refutation = Deferred(partial(self._refutation, found))
        count, subject = partial(self._count, holds), lambda: self._checker._subject
        statement = self._settings.statement
        return Check(text, holds, statement, notes, refutation, Deferred(count), Deferred(subject))

    def _searched(self, deadline: Deadline) -> Example | None:
        claim, data = self._claim, self._settings.data
        if (points := claim.search(deadline)) is None:
            return None
        if isinstance(points, OffGrid):
            rows = self._written(points.values)
            claim = self._claim_for(rows)
            if not claim.judge((points := claim.view.model.encode(rows))[None])[0]:
                raise Undecided(NO_EXACT_EXAMPLE)
        row = None if data is None else nearest_row(claim, points, data, self._domain)
        found = ordinary(claim, points, data, row)._replace(is_from_data=False)
        rows = self._written(found.values)
        claim = claim if claim.view.source is None else self._claim_for(rows)
        if not claim.judge(claim.view.model.encode(rows)[None])[0]:
            raise Undecided(NO_EXACT_EXAMPLE)
        return found

    def _written(self, values: list[list[Any]]) -> Rows:
        """Points as the source reads them from a frame."""
        return self._model.layout.rows(self._model.frame(list(zip(*values, strict=True))))

    def _from_data(self) -> Example | None:
        if self._rows is not None:
            with suppress(TimeLimit):
                return self._rows.example(Deadline(self._settings.time_limit))
        return None

    def _count(self, holds: bool | None) -> DataCount:
        if self._rows is None:
            return DataCount(None, None, 0)
        failing = None
        with suppress(TimeLimit):
            failing = 0 if holds else self._rows.count(Deadline(self._settings.time_limit))
        return DataCount(len(self._rows.positions), failing, len(self._rows.data))

    def _refutation(self, found: Example | None) -> Refutation | None:
        if found is None:
            return None
        found, model = found if found.is_from_data else self._from_data() or found, self._model
        claim, names = found.claim, model.feature_names
        models = [claim.view.model, *([claim.other] if isinstance(claim, Agrees) else [])]
        sums = [each.sums(found.points) for each in models]
        pairs = zip(models, sums, strict=True)
        predictions = [plain(p) for each, own in pairs for p in each.predict_sums(own).tolist()]
        is_hidden = model.is_dropped.tolist()
        records = [
            {n: v for n, v, hide in zip(names, values, is_hidden, strict=True) if not hide}
            for values in found.values
        ]
        frame = model.frame(list(zip(*found.values, strict=True)))
        text = self._text(found, sums, predictions)
        return Refutation(frame, records, tuple(predictions), text, _origin(found, names))

    def _text(self, found: Example, sums: list[Floats], predictions: list[Any]) -> str:
        claim, model, settings = found.claim, self._model, self._settings
        outcomes = [outcome_text(settings.class_name(each)) for each in predictions]
        if isinstance(claim, Always):
            return f"The example gets {outcomes[0]}."
        if isinstance(claim, Agrees):
            apart = ""
            if model.classes is not None:
                position, gap = claim.compared(*sums)
                outcomes[1] = outcome_text(settings.class_name(model.classes[position]))
                if model.decision.has_probability and claim.other.decision.has_probability:
                    apart = f" Their probabilities are {gap:.3g} apart."
            return "This model gives the example {}, and the other {}.".format(*outcomes) + apart
        changed = np.flatnonzero(found.points[0] != found.points[1]).tolist()
        moves = " and ".join(
            f"{exact(model.feature_names[at])} {' -> '.join(exact(v[at]) for v in found.values)}"
            for at in changed
        )
        if isinstance(claim, Monotone):
            name, sign = self._score
            scores = claim.falls.scores(sums[0])
            is_share = model.score_name == "probability"
            before, after = (scores if sign > 0 else is_share - scores).tolist()
            before, after = told_apart(before, after, landmarks=())
            unit = ", a margin," * (model.score_name == "margin" and model.classes is not None)
            text = f"With {moves}, {name}{unit} goes from {before} to {after}"
            if model.classes is None and model.score_name != "prediction":
                text += ", and the prediction from {} to {}".format(*outcomes)
            return f"{text}."
        moved = None if model.classes is None else movement(settings, sums[0], predictions[1]).text
        return f"With {moves}, {outcomes[0]} becomes {outcomes[1]}{f' ({moved})' * bool(moved)}."


def _origin(found: Example, names: tuple[str, ...]) -> str:
    if found.row is None:
        return ""
    row = f"row {found.row:,} of data (counted from 0)"
    if not found.changed:
        return f"The example {'is' if len(found.points) == 1 else 'holds'} {row}."
    text = f"The example is {row} with {counted(len(found.changed), 'feature')} changed."
    if len(found.changed) > MOST_CHANGES:
        return text
    values = (f"{exact(names[at])} = {exact(value)}" for at, value in found.changed.items())
    return f"{text} It has {', '.join(values)}."


def _score_notes(model: Model) -> tuple[str, ...]:
    """A warning where a class's probability is no rising function of its score alone."""
    rule = model.decision
    if model.classes is None or rule.is_linear or not rule.has_probability:
        return ()
    if isinstance(rule, CombinedRule):
        is_apart = (
            rule.value.direction(len(rule.start)) is None and model.score_name != "probability"
        )
        cause = "each member's own score"
    else:
        is_apart, cause = len(rule.start) > 1, "the other classes' scores"
    note = f"This is about the score. The probability depends on {cause}, and can go the other way."
    return (note,) * is_apart


def _are_crossed(own: Settings, theirs: Settings, by_name: bool = True) -> bool:
    """Whether two classes come in reverse order. Any other difference of classes is an error.

    Classes are matched by the words that they share, and else by their labels.
    """
    labels = own.model.classes, theirs.model.classes
    ours, others = _class_words(own), _class_words(theirs)
    if by_name and len(ours) == 2 and ours == others[::-1]:
        return True
    if crossed := [n for at, n in enumerate(ours) if n in others and others.index(n) != at]:
        raise WhyproofError(
            f"the two models have {listing(crossed)} in different places: this one predicts "
            f"{listing(ours)}, and the other {listing(others)}. Correct class_names, or fit both "
            "on the same labels."
        )
    if labels[0] == labels[1]:
        return False
    if by_name and labels[0] and labels[1] and len(labels[0]) == len(labels[1]):
        pairs = zip(labels[0], labels[1], strict=True)
        if all({a, own.class_name(a)} & {b, theirs.class_name(b)} for a, b in pairs):
            return False
    one, other = ("numbers" if each is None else listing(each) for each in labels)
    raise WhyproofError(
        f"this model predicts {one}, and the other {other}; if they mean the same, pass an "
        "Explainer of the other with class_names and its threshold."
    )


def _class_words(settings: Settings) -> list[Any]:
    return [*map(settings.class_name, settings.model.classes or ())]


def _unused_settings(own: Settings, theirs: Settings) -> list[str]:
    """Notes on what another explainer says otherwise, and a comparison leaves out."""
    notes = []
    if (theirs.limited or theirs.observed) and dict(theirs.statement) != dict(own.statement):
        notes.append("The other explainer has another domain. The claim is over this one's.")
    ours, others = _class_words(own), _class_words(theirs)
    if set(ours) != set(others):
        notes.append(f"The other's {listing(others)} count as {listing(ours)}, in this order.")
    return notes


def _about_other(error: WhyproofError) -> tuple[Any, ...]:
    return error.args if len(error.args) != 1 else (f"the other model: {error}",)
