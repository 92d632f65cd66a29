"""The attribution under audit, ours or another tool's, as checked scores for each row."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Rational, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.audit import dummies
from whyproof.audit.matching import Totals
from whyproof.audit.provenance import doubt_of_labels, other_values
from whyproof.audit.scores import Scores
from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Floats, Longs
from whyproof.model.decision.rule import Criterion
from whyproof.model.grouping import Grouping
from whyproof.model.model import Model
from whyproof.model.offsets import awaits_offset
from whyproof.model.rows import Layout, Rows
from whyproof.results.attribution import Attribution

#: Rounding error allowed for, as a share of a row's total absolute score. Other tools often
#: compute in float32, whatever type they return.
OWN_ROUNDING, FOREIGN_ROUNDING = 1e-10, 2.0**-20
#: And as a share of the model's score, for rows whose scores are nothing but rounding error.
SCORE_ROUNDING = 1e-13

BASE_COLUMN, CLASS_COLUMN = "base_value", "class"
ADDED_BY_GROUP = ", added up by group"
CREDITS_IGNORED = (
    "By design, the reference of these scores credits features that the model ignores, for their "
    "bearing on those that it uses. Such a feature can score highly and still be no reason for "
    "the prediction."
)


@dataclass(frozen=True, eq=False)
class Audited:
    """Scores of shape (rows, units) or (rows, units, classes), in the model's order.

    Attributes
    ----------
    values
        Floats, or objects where they are exact.
    is_number
        Whether they explain a number, and not the support for a class.
    base
        Per row, for another tool's scores that come with it: the base of the model's score.
    match
        For scores that the user brings: what `match_scores` said about them.
    notes
        What a reader of the findings should know about the scores, as sentences.
    """

    values: NDArray[Any]
    description: str
    is_number: bool
    rounding: float
    standard_errors: Floats | None = None
    base: Floats | None = None
    match: str = ""
    notes: tuple[str, ...] = ()

    @property
    def exact(self) -> bool:
        """Whether the scores are free of error."""
        return self.values.dtype == object

    def take(self, positions: Longs) -> Self:
        """The scores of some rows."""
        parts = {name: getattr(self, name) for name in ("values", "standard_errors", "base")}
        return replace(
            self, **{n: part[positions] for n, part in parts.items() if part is not None}
        )

    def by_group(self, grouping: Grouping) -> Self:
        """Scores of single features, added up. The errors add up too, however they correlate."""
        if not grouping.groups:
            return self
        origin, count = grouping.unit_of.astype(np.int64), len(grouping.names)
        errors = self.standard_errors
        return replace(
            self,
            values=dummies.added_up(self.values, origin, count),
            standard_errors=None if errors is None else dummies.added_up(errors, origin, count),
        )

    def key(self, at: int) -> Hashable:
        """Equal for two rows only if all that is known about their scores is."""
        given = (
            each for each in (self.values, self.standard_errors, self.base) if each is not None
        )
        return tuple(
            tuple(each[at].flat) if each.dtype == object else each[at].tobytes() for each in given
        )

    def row(self, at: int, predicted: int, score: float) -> tuple[NDArray[Any], Scores]:
        """One row's scores as given, and turned in favour of its `predicted` class or `score`."""
        chosen = (at, slice(None), predicted) if self.values.ndim == 3 else (at,)
        values = self.values[chosen]
        noise = 0 if self.exact else self.rounding * np.abs(values).sum()
        noise += 0 if self.exact else SCORE_ROUNDING * abs(score)
        side: Any = 1 if self.values.ndim == 3 or predicted == 1 else -1
        if self.is_number:
            gap = values.sum() if self.base is None else score - self.base[at]
            side = None if 0 < abs(gap) <= noise else int(gap > 0) - int(gap < 0)
        if self.exact:
            scores = Scores.exact(values.tolist())
        elif self.standard_errors is None:
            scores = Scores.rounded(values, noise)
        else:
            scores = Scores.sampled(values, self.standard_errors[chosen], noise)
        return values, replace(scores, side=side)


def from_own(model: Model, attribution: Attribution) -> Audited:
    """The scores of one of our attributions."""
    output, errors = attribution.output, attribution.standard_errors
    score_is_class = model.decision.criterion is Criterion.NUMERIC_CLASS
    is_class = output == "label" or (output == "score" and score_is_class)
    are_numbers = all(isinstance(label, Real) for label in model.classes or ())
    is_number = model.classes is None or (attribution.values.ndim == 2 and is_class and are_numbers)
    how = "sampled" if errors is not None else "computed"
    description = (
        f"Shapley values of the {attribution.subject}, {how} by whyproof with reference "
        f"{attribution.reference!r} and ordering {attribution.ordering!r}"
    )
    notes = (CREDITS_IGNORED, attribution.fit) if attribution.fit else ()
    return Audited(attribution.values, description, is_number, OWN_ROUNDING, errors, notes=notes)


def checked_own(model: Model, rows: Rows, attribution: Attribution, grouping: Grouping) -> Audited:
    """The scores of one of our attributions that the user brings."""
    if attribution.groups and _as_sets(attribution.groups) != _as_sets(dict(grouping.groups)):
        raise WhyproofError(
            "attribution was made with other groups than those given; leave groups out, or "
            "attribute with the same."
        )
    names = grouping.names if attribution.groups else model.feature_names
    if attribution.feature_names != names or attribution.classes != model.classes:
        raise WhyproofError(
            "attribution has other features or classes than the model; attribute with this "
            "explainer, or pass attribution.to_frame() to match features by name."
        )
    is_other = len(attribution) != len(rows)
    if is_other or (model.row_keys(attribution.rows) != model.row_keys(rows)).any():
        raise WhyproofError(
            f"attribution explains other rows than X ({len(attribution)} against {len(rows)}); "
            "pass the same rows in the same order."
        )
    audited = from_own(model, attribution)
    if audited.values.ndim == 2 and len(model.classes or ()) > 2 and not audited.is_number:
        raise WhyproofError("attribution holds one class only; pass it with all classes.")
    if attribution.groups or not grouping.groups:
        return audited
    return replace(audited.by_group(grouping), description=audited.description + ADDED_BY_GROUP)


def _as_sets(groups: Mapping[str, Iterable[str]]) -> dict[str, set[str]]:
    return {name: set(members) for name, members in groups.items()}


def from_given(
    model: Model,
    rows: Rows,
    attribution: Any,
    grouping: Grouping,
    first: int = 0,
    doubt: str | None = None,
) -> tuple[Audited, Totals]:
    """Any scores that the user brings, and what `match_scores` needs to check them.

    Messages number the rows from `first`. A frame has been through `score_lines`, which gives the
    `doubt`.
    """
    model_sums = model.sums_of(rows)
    if awaits_offset(model):
        model_sums = np.hstack([model_sums, model.without_offset.sums_of(rows)])
    if isinstance(attribution, Attribution):
        audited, own = checked_own(model, rows, attribution, grouping), attribution.base_values
        return audited, Totals.of(audited.values, own.astype(np.float64), model_sums, None)
    base, kind = None, "an array"
    names: list[Any] = []
    if hasattr(attribution, "base_values"):
        values, base, names = _from_explanation(model, grouping, attribution)
        kind = "a shap.Explanation"
        if not are_groups(names, grouping):
            doubt = _doubt_of_data(model, rows, attribution.data, names, first)
    elif isinstance(attribution, pd.DataFrame):
        values, base, names = _from_frame(model, grouping, len(rows), attribution)
        kind = "a table"
    else:
        values = attribution.toarray() if hasattr(attribution, "toarray") else attribution
    values, is_grouped = _numbers(values), are_groups(names, grouping)
    if not names and values.ndim > 1 and values.shape[1] == len(grouping.names):
        values, is_grouped = _on_first_members(values, grouping), True
    is_number = model.classes is None or (
        model.decision.criterion is Criterion.NUMERIC_CLASS and values.ndim == 2
    )
    values = _with_checked_shape(model, len(rows), values, is_number)
    if values.dtype != object and not (finite := np.isfinite(values)).all():
        row, feature = np.argwhere(~finite)[0][:2]
        raise WhyproofError(
            f"attribution has no finite score in row {first + row} for "
            f"{model.feature_names[feature]!r}; give every feature a number, and 0 for no effect."
        )
    if not is_grouped and dummies.origins(model, names) is not None:
        kind += " of encoded columns, added up by original column"
    if grouping.groups and not is_grouped:
        kind += ADDED_BY_GROUP
    base = _base_values(base, (len(rows), *values.shape[2:]))
    audited = Audited(values, f"given as {kind}", is_number, FOREIGN_ROUNDING)
    totals = Totals.of(values, base, model_sums, doubt)
    # A base may hold the offset or not.
    base = base if is_number and not awaits_offset(model) else None
    return replace(audited, base=base).by_group(grouping), totals


def are_groups(columns: Iterable[Any], grouping: Grouping) -> bool:
    """Whether columns of scores are those of the groups, and not of single features."""
    names = set(map(str, columns))
    is_complete = bool(grouping.groups) and names.issuperset(grouping.names)
    return is_complete and not names.issuperset(grouping.features)


def _on_first_members(values: NDArray[Any], grouping: Grouping) -> NDArray[Any]:
    """Scores of units as scores of features, which add up to them again."""
    firsts = np.unique(grouping.unit_of, return_index=True)[1]
    return dummies.added_up(values, firsts, len(grouping.features))


def _base_values(given: Any, shape: tuple[int, ...]) -> Floats | None:
    """One for each row and output, where they are given so or once for all rows."""
    if given is None or np.size(given) not in (math.prod(shape), math.prod(shape[1:])):
        return None
    base = _numbers(given).astype(np.float64).reshape(-1, *shape[1:])
    return np.broadcast_to(base, shape).copy() if np.isfinite(base).all() else None


def _from_explanation(
    model: Model, grouping: Grouping, explanation: Any
) -> tuple[Any, Any, list[Any]]:
    values, names = np.asarray(explanation.values), explanation.feature_names
    is_one_row = values.ndim == 1 or np.ndim(explanation.data) == 1
    values = values[None] if is_one_row else values
    names = [] if names is None else list(names)
    if len(names) != values.shape[1] or names == [f"Feature {at}" for at in range(len(names))]:
        return values, explanation.base_values, []
    return _by_feature(model, grouping, values, names), explanation.base_values, names


def _doubt_of_data(model: Model, rows: Rows, data: Any, names: list[Any], first: int) -> str | None:
    """Compare an explanation's data with the rows, where it has the model's own columns."""
    if data is None or hasattr(data, "toarray") or dummies.origins(model, names) is not None:
        return None
    data = np.atleast_2d(np.asarray(data))
    if data.shape != (len(rows), len(names or model.features)):
        return None
    data = data[:, model.layout.positions(names, "attribution")] if names else data
    source = model.source if awaits_offset(model) else model
    return other_values(model.features, rows, data, first, source.layout.depends_on_types)


def score_lines(
    model: Model, frame: Any, count: int, labels: pd.Index | None, are_labelled: bool
) -> tuple[pd.DataFrame, str | None]:
    """A frame of scores for `count` rows, with its row labels checked against theirs and dropped.

    Where it has a line per row and class, the classes become its index. The second result is the
    doubt that its labels raise, if the rows `are_labelled` by a pandas index.
    """
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame({name: frame[name].to_numpy() for name in frame.columns})
        labels = None  # its lines have none to compare
    if frame.index.names[-1] != CLASS_COLUMN and CLASS_COLUMN not in model.feature_names:
        has_classes = CLASS_COLUMN in frame and len(frame) > count
        frame = frame.set_index(CLASS_COLUMN, append=True) if has_classes else frame
    index, by_class, doubt = frame.index, frame.index.names[-1] == CLASS_COLUMN, None
    if labels is not None and index.nlevels > by_class:
        lines = lines_per_row(model, frame)
        of_lines = (index.droplevel(-1) if by_class else index)[: count * lines]
        doubt = doubt_of_labels(of_lines, labels, lines)
    unlabelled = index.get_level_values(-1) if by_class else pd.RangeIndex(len(frame))
    return frame.set_axis(unlabelled), doubt if are_labelled else None


def lines_per_row(model: Model, frame: pd.DataFrame) -> int:
    """One, or one per class where the frame's last index level holds classes."""
    return len(model.classes) if model.classes and frame.index.names[-1] == CLASS_COLUMN else 1


def _from_frame(
    model: Model, grouping: Grouping, count: int, frame: pd.DataFrame
) -> tuple[Any, Any, list[Any]]:
    base = None
    if BASE_COLUMN in frame and BASE_COLUMN not in model.feature_names:
        base, frame = frame[BASE_COLUMN].to_numpy(), frame.drop(columns=BASE_COLUMN)
    # As objects, since a column of text or ids must not change the type of the scores.
    is_uniform = frame.dtypes.nunique() == 1
    names = frame.columns.tolist()
    values = _by_feature(model, grouping, frame.to_numpy(None if is_uniform else object), names)
    if frame.index.name == CLASS_COLUMN:
        return _by_class(model, count, values, frame.index), base, names
    return values, base, names


def _by_class(model: Model, count: int, lines: NDArray[Any], labels: pd.Index) -> NDArray[Any]:
    """Lines of one class each, row after row, as (rows, features, classes)."""
    classes = [str(label) for label in model.classes or ()]
    if list(map(str, labels)) != classes * count:
        raise WhyproofError(
            f"attribution must have a line for each of the classes {listing(classes)}, in that "
            f"order, for each of the {count} rows; it has {len(lines)} lines."
        )
    return lines.reshape(count, len(classes), lines.shape[1]).transpose(0, 2, 1)


def _by_feature(
    model: Model, grouping: Grouping, values: NDArray[Any], names: list[Any]
) -> NDArray[Any]:
    """The scores of columns called `names`: groups, dummies, or matched as those of `X` are."""
    if are_groups(names, grouping):
        of_units = values[:, Layout(grouping.names).positions(names, "attribution")]
        return _on_first_members(_numbers(of_units), grouping)
    if (origin := dummies.origins(model, names)) is not None:
        return dummies.added_up(_numbers(values), origin, len(model.features))
    try:
        return values[:, model.layout.positions(names, "attribution")]
    except WhyproofError as error:
        if len(names) > len(model.features):
            raise WhyproofError(f"{error} Or {dummies.REMEDY}.") from None
        raise


def _numbers(values: Any) -> NDArray[Any]:
    """Floats, or Fractions if every number is exact."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "iuO" and all(isinstance(each, Rational) for each in array.flat):
            return np.asarray(np.frompyfunc(Fraction, 1, 1)(array.astype(object)))
        return np.where(pd.isna(array), np.nan, array).astype(np.float64)
    except (TypeError, ValueError):
        raise WhyproofError(
            "attribution must be an Attribution, a shap.Explanation, or a frame or array that "
            "holds only numbers."
        ) from None


def _with_checked_shape(
    model: Model, count: int, values: NDArray[Any], is_number: bool
) -> NDArray[Any]:
    shape, classes = (count, len(model.features)), len(model.classes or ())
    values = values[..., 0] if values.shape == (*shape, 1) else values
    wanted = [shape] * (is_number or classes <= 2) + [(*shape, classes)] * (classes > 0)
    if values.shape in wanted:
        return values
    remedy = "give a score for each row of X and each of the model's own columns"
    if values.shape == (count, shape[1] + 1):
        remedy = "if the last column is the base value, drop it"
    elif values.ndim > 1 and len(values) == count and values.shape[1] > shape[1]:
        remedy = dummies.REMEDY
    elif values.shape == shape:
        remedy = "add a last axis with each class's scores"
    raise WhyproofError(
        f"attribution has shape {values.shape}, but the rows and the model need "
        f"{' or '.join(map(str, wanted))}; {remedy}."
    )
