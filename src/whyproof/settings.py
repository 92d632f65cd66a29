"""What every call of an Explainer starts from: the model, the data, the domain and the limits."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any

from whyproof.errors import UnsupportedModel, WhyproofError, check_number, counted, listing
from whyproof.model.blackbox import BlackBox
from whyproof.model.class_names import ClassNames, read_class_names
from whyproof.model.domain import Domain, DomainStatement, Range, Values, unbounded_note
from whyproof.model.domain_limits import build_domain, is_observed, limits_by_position
from whyproof.model.first_class import with_first_threshold
from whyproof.model.grouping import Grouping, read_groups
from whyproof.model.linear.grid import unbounded_features
from whyproof.model.model import Model
from whyproof.model.offsets import awaits_offset, offset_names, with_offset, without_columns
from whyproof.model.privacy import only_read_columns
from whyproof.model.rows import Rows
from whyproof.readers.load import load


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked arguments of an Explainer.

    Attributes
    ----------
    model
        With the `threshold` in its decision rule.
    threshold, threshold_class
        The class at that position is predicted where its probability exceeds the threshold.
    limited, observed
        The features whose domain the user has narrowed: by limits, and to what `data` holds.
    """

    model: Model | BlackBox
    data: Rows | None
    threshold: float | None
    tolerance: float | None
    time_limit: float | None
    n_jobs: int | None
    class_names: ClassNames
    threshold_class: int
    domain: Domain = ()
    limited: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()

    def structure(self, purpose: str) -> Model:
        """The model, for a `purpose` that a black box cannot serve."""
        if isinstance(self.model, BlackBox):
            raise UnsupportedModel(
                f"{purpose} needs the model's structure, and this model is a black box, which "
                f"gets attribution only: {self.model.refusal}"
            )
        return self.model

    def grouping(self, groups: Any) -> Grouping:
        """A `groups` argument, checked."""
        return self._ungrouped if groups is None else read_groups(self.model.feature_names, groups)

    @cached_property
    def _ungrouped(self) -> Grouping:
        return Grouping(self.model.feature_names)

    @cached_property
    def statement(self) -> DomainStatement:
        """The domain in words."""
        unbounded = unbounded_features(self.structure("a domain"), self.domain)
        return DomainStatement(self.domain, unbounded)

    @property
    def proof_notes(self) -> tuple[str, ...]:
        """What a reader of proofs should know about the model and the domain, as sentences."""
        notes, unbounded = self.structure("a reason").notes, self.statement.unbounded
        return (*notes, unbounded_note(unbounded)) if unbounded else notes

    def model_text(self) -> str:
        """The model and its decision rule in one line."""
        model = self.structure("an audit")
        parts = [model.kind, f"{len(model.features):,} features"]
        if (trees := model.graph_count) > 1 and model.terms is None and not model.has_slopes:
            parts.append(f"{trees:,} trees")
        if model.classes is None:
            parts.append(f"tolerance {self.tolerance}")
        else:
            parts.append(f"{len(model.classes):,} classes")
        if self.threshold is not None and model.classes is not None:
            name = self.class_name(model.classes[self.threshold_class])
            parts.append(f"decision threshold {self.threshold} for class {name}")
        return ", ".join(parts)

    def class_name(self, label: Any) -> Any:
        """What a class is called in print. Any other prediction stays as it is."""
        return self.class_names.name(label)

    def class_position(self, named: Any, argument: str) -> int:
        """Where the class that an `argument` gives, by label or by name, is among the model's."""
        return self.class_names.position(named, argument)

    def decision_text(self) -> str:
        """How a prediction is reached, or when two are the same."""
        if self.model.classes is None:
            return f"a number; two predictions within {self.tolerance} count as the same"
        names = list(map(self.class_name, self.model.classes))
        if self.threshold is not None:
            own, other = names[self.threshold_class], names[1 - self.threshold_class]
            return f"{own} when its probability exceeds {self.threshold}, else {other}"
        return f"the model's own choice among {listing(names)}"

    def tolerance_for(self, purpose: str) -> float | None:
        """How far two predictions may differ and be the same, or `None` if they are classes."""
        model = self.model
        if model.scoring.targets if isinstance(model, BlackBox) else model.classes:
            return None
        if self.tolerance is None:
            raise WhyproofError(
                f"{purpose} needs to know when two predictions are the same; give the Explainer a "
                "tolerance, in the units of the prediction, or for a probability a threshold."
            )
        return self.tolerance

    def threshold_argument(self) -> Any:
        """The threshold as an Explainer takes it: a bare number, unless on the first class."""
        if self.threshold_class == 1 or self.model.classes is None:
            return self.threshold
        return {self.model.classes[0]: self.threshold}

    def domain_text(self) -> str:
        """The user's own limits in full, and the other features counted by kind, in one line."""
        others = [each for each in self.domain if each.feature.name not in self.limited]
        parts = [f"{name}: {self.statement[name]}" for name in self.limited]
        observed = set(self.observed)
        kinds = Counter(_kind_of_values(each, each.feature.name in observed) for each in others)
        kinds["missing too"] = sum(each.missing for each in others)
        parts += [f"{kind} in {counted(n, 'feature')}" for kind, n in kinds.items() if n]
        return "; ".join(parts)


def checked_settings(
    source: Any,
    data: Any,
    domain: Mapping[str, Any] | str | None,
    threshold: Any,
    tolerance: float | None,
    time_limit: float | None,
    n_jobs: int | None,
    class_names: Any = None,
    offset: Any = None,
) -> Settings:
    """The settings for the arguments of `Explainer`."""
    named, threshold = _threshold_parts(threshold)
    if threshold is not None:
        check_number("threshold", threshold, 0, 1, "a probability from 0 to 1")
    if tolerance is not None:
        check_number("tolerance", tolerance, 0, math.inf, "a number of at least 0")
    if time_limit is not None:
        check_number("time_limit", time_limit, math.ulp(0), math.inf, "seconds above 0, or None")
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and (n_jobs > 0 or n_jobs == -1)):
        raise WhyproofError(f"n_jobs is {n_jobs!r}; give a count, or None for every core.")
    offset = offset_names(offset)
    model = _read(source, without_columns(data, offset))
    if offset:
        if isinstance(model, BlackBox):
            raise UnsupportedModel(f"offset needs a model that is read exactly: {model.refusal}")
        model = with_offset(model, offset)
    if tolerance is not None and model.classes is not None:
        raise WhyproofError("tolerance is for regressors, and this is a classifier; drop it.")
    if isinstance(model, BlackBox) and threshold is not None:
        model = model.with_threshold(threshold)  # which gives a function its two classes
    names_of_classes, position = read_class_names(model.classes, class_names), 1
    if named and len(model.classes or ()) == 2:
        position = names_of_classes.position(named[0], "the class in threshold")
    model = model if threshold is None else _with_threshold(model, threshold, position)
    rows = None if data is None else _own_rows(model, data)
    threads = None if n_jobs is None or n_jobs == -1 else int(n_jobs)
    kept = rows and only_read_columns(model, rows)
    settings = Settings(
        model, kept, threshold, tolerance, time_limit, threads, names_of_classes, position
    )
    if isinstance(model, BlackBox) and not domain:
        return settings
    model, names = settings.structure("domain"), model.feature_names
    limits = limits_by_position(model, domain).items()
    return replace(
        settings,
        domain=build_domain(model, rows, domain),
        limited=tuple(names[at] for at, limit in limits if not is_observed(limit)),
        observed=tuple(names[at] for at, limit in limits if is_observed(limit)),
    )


def _threshold_parts(threshold: Any) -> tuple[list[Any], Any]:
    """The class that a `threshold` names, in a list that may be empty, and its probability."""
    if not isinstance(threshold, Mapping):
        return [], threshold
    if len(threshold) != 1 or any(value is None for value in threshold.values()):
        raise WhyproofError(
            f"threshold is {threshold!r}; give one class and its probability, such as "
            "{'Bad': 0.3}."
        )
    return list(threshold), next(iter(threshold.values()))


def _with_threshold(model: Model | BlackBox, threshold: float, position: int) -> Model | BlackBox:
    if isinstance(model, BlackBox):
        return model.with_threshold(threshold, position)
    model = model.with_threshold(threshold) if position else with_first_threshold(model, threshold)
    return replace(model, has_threshold=True)


def _read(source: Any, data: Any) -> Model | BlackBox:
    try:
        return load(source, data=data)
    except UnsupportedModel as refusal:
        if isinstance(source, str | PathLike) or not BlackBox.can_wrap(source):
            raise
        if data is None and "data=" in str(refusal):  # rows are all that it lacks
            raise
        if data is None:
            raise UnsupportedModel(
                f"{refusal} For attribution as a black box, pass data= with training rows."
            ) from None
        return BlackBox.wrap(source, data, refusal=str(refusal))


def _own_rows(model: Model | BlackBox, data: Any) -> Rows:
    rows = model.layout.rows(data, "data")
    if len(rows) == 0:
        raise WhyproofError("data has no rows; pass training rows, or leave it out.")
    if awaits_offset(model):
        model.given_offsets(rows, "data")
    return rows.copy()


def _kind_of_values(values: Values, is_observed: bool) -> str:
    if is_observed:
        return "the range in data" if isinstance(values, Range) else "the categories in data"
    if isinstance(values, Range):
        return "any whole number" if values.whole else "any number"
    return "any known category"
