"""Whether a set of scores belongs to these rows, this class and this model.

Shapley values add up: a row's scores plus one base value give an output of the model. So the sums
of the scores are compared with every output that an explainer may have been given, such as the
margin, the probability or the label.

- Sums that follow an output are matched, if the slack for rounding is small against the spread of
  that output. Otherwise wrong scores would fit too, and they are too coarse to check.
- Sums that follow another class's output, or the outputs in another order, are refused.
- A base value that is the same for all rows claims that the scores add up. If they do not, they
  explain something else, and are refused.
- Other sums prove nothing, since methods such as LIME do not add up. They are left unmatched.
"""

import math
from collections.abc import Iterator, Sequence, Set
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from whyproof.audit.provenance import BY_POSITION
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats
from whyproof.model.decision.class_folds import CalibratedFolds
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.rule import Criterion
from whyproof.model.model import Model

#: A sum may be off by this share of its scores' sizes, as when a file holds four digits of each.
SCORE_SLACK = 1e-3
#: And by this many float32 steps of the base or the output, which may have been stored so.
OUTPUT_STEPS = 4
#: The sum of n rounding errors, each within half a unit, has a standard deviation of
#: sqrt(n / 12) units. This many times sqrt(n) units is five of those.
ROUNDING_SLACK = 1.5
#: Sums can follow an output by chance, unless so many rows spread over so many times the slack.
FEWEST_ROWS, LEAST_SPREAD = 3, 20
#: Unmatched sums that correlate with the output below this are probably for another class.
OPPOSED = -0.5

UNMATCHED = "The scores could not be matched to this model's output for these rows"
TOO_FEW = f"{UNMATCHED}: there are too few rows to check."
TOO_COARSE = f"{UNMATCHED}: they are too coarse to check against outputs that differ so little."


class Totals(NamedTuple):
    """What is known of each row's scores, with a column per class or a single one.

    Attributes
    ----------
    sums, slack
        The sum of the scores, and how far rounding may have moved it.
    base
        The base values that came with the scores, if any.
    model_sums
        The model's sums of leaves for the rows and, if it has an offset, those without it.
    doubt
        An error message, if the scores came with labels or values that are not the rows', or
        `BY_POSITION`.
    share
        The share of the base or the output by which float32 may have moved a sum besides.
    """

    sums: Floats
    slack: Floats
    base: Floats | None
    model_sums: Floats
    doubt: str | None
    share: float = 0.0

    @classmethod
    def of(
        cls, values: NDArray[Any], base: Floats | None, model_sums: Floats, doubt: str | None
    ) -> Self:
        """From scores of shape (rows, features) or (rows, features, classes)."""
        scores = values.astype(np.float64)
        scores = scores[..., None] if scores.ndim == 2 else scores
        slack = SCORE_SLACK * np.abs(scores).sum(axis=1) + 1e-9
        if values.dtype != object:
            slack += _rounding_units(scores.shape[1] + 1) * _last_decimal(scores)
        base = None if base is None else base.reshape(slack.shape)
        return cls(scores.sum(axis=1), slack, base, model_sums, doubt)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """From the totals of consecutive rows."""
        sums, slack, bases, model_sums, doubts, _ = zip(*parts, strict=True)
        base = None if bases[0] is None else np.concatenate(bases)
        doubt = next(filter(None, doubts), None)
        return cls(np.vstack(sums), np.vstack(slack), base, np.vstack(model_sums), doubt)


class _Fit(NamedTuple):
    """How the sums compare with one output.

    Attributes
    ----------
    rows
        The rows that add up to it: all from the given base, or else enough to be telling.
    is_telling
        Whether too many rows with different outputs add up for it to be chance.
    is_coarse
        Whether every row is within the slack, but the slack is too large for that to mean much.
    """

    rows: Bools
    is_telling: bool = False
    is_coarse: bool = False


def match_scores(model: Model, totals: Totals, is_number: bool) -> str:
    """A sentence on what the scores add up to. Scores that explain something else are refused.

    `is_number` says that they explain a number, and not the support for a class.
    """
    if not len(totals.sums):
        return ""
    if totals.doubt == BY_POSITION:
        match = match_scores(model, totals._replace(doubt=None), is_number)
        return f"{match} {BY_POSITION}" if match.startswith(UNMATCHED) else match
    outputs = list(_outputs(model, totals.model_sums, is_number))
    totals = totals._replace(share=_float32_share(model))
    width, is_few = totals.sums.shape[1], len(totals.sums) < FEWEST_ROWS
    fits = [(name, _fit(totals, output[:, -width:])) for name, output in outputs]
    for name, fit in fits:
        if fit.rows.all() and not fit.is_coarse and (fit.is_telling or totals.doubt is None):
            return f"The scores add up to this model's {name} for these rows."
    if totals.doubt is not None:
        raise WhyproofError(totals.doubt)
    if any(fit.rows.all() for _, fit in fits):
        return TOO_FEW if is_few else TOO_COARSE
    for _, output in outputs:
        _refuse_another_class(model, totals, output, is_number)
        _refuse_another_order(totals, output[:, -width:])
    if _follows_one_member(model, totals):
        return f"{UNMATCHED}: they add up to the score of only one of its members or folds."
    name, best = max(fits, key=lambda named: named[1].rows.sum())
    is_partial = best.is_telling and best.rows.mean() > 0.5
    if totals.base is not None and totals.base.any() and _is_constant(totals.base, totals.slack):
        where = f"in row {best.rows.argmin()}" if is_partial else "for these rows"
        raise WhyproofError(
            f"attribution's scores and base value add up to no output of this model {where}, so "
            "they explain another model or other rows; explain X with this model. If the method "
            "does not add up, pass the scores without a base value."
        )
    if is_partial:
        count = f"{best.rows.sum():,} of {len(best.rows):,} rows"
        return f"{UNMATCHED}: they add up to its {name} in only {count}."
    if _is_opposed(totals.sums[:, -1], outputs[0][1][:, -1]):
        return f"{UNMATCHED}, and their sums fall as it rises; check their class and sign."
    if is_few or any(fit.is_coarse for _, fit in fits):
        return TOO_FEW if is_few else TOO_COARSE
    return f"{UNMATCHED}, as is usual for a method that does not add up, such as LIME."


def joined_match(matches: Set[str]) -> str:
    """What can be said of all rows, from what `match_scores` said of each part of them."""
    if len(matches) < 2:
        return "".join(matches)
    remark = f" {BY_POSITION}" * any(match.endswith(BY_POSITION) for match in matches)
    if all(match.startswith(UNMATCHED) for match in matches):
        return f"{UNMATCHED}.{remark}"
    return f"The scores could not be matched to this model's output in some parts.{remark}"


def _outputs(model: Model, sums: Floats, is_number: bool) -> Iterator[tuple[str, Floats]]:
    """Each output with a column per class. A single one follows its opposite."""
    decision, classes = model.decision, model.classes
    sums, without_offset = np.hsplit(sums, [len(decision.start)])

    def both(values: Floats, total: float = 0.0) -> Floats:
        return np.hstack([total - values, values]) if values.shape[1] == 1 else values

    if not is_number or decision.criterion in (Criterion.REGRESSION, Criterion.NUMERIC_CLASS):
        yield model.score_name, both(decision.raw(sums))
        if not _has_members(model):
            yield "sum of leaves", both(sums)
        if without_offset.size:
            yield "margin without the offset", both(without_offset)
    if classes is None:
        yield "prediction", both(decision.linked(sums).astype(np.float64))
        return
    predicted = decision.decide(sums)
    if decision.has_probability and not is_number:
        probabilities = both(decision.linked(sums).astype(np.float64), total=1.0)
        yield "probability", probabilities
        if ((probabilities > 0) & (probabilities < 1)).all():
            yield "log-probability", np.log(probabilities)
            yield "log-odds", np.log(probabilities) - np.log1p(-probabilities)
    if not is_number:
        yield "label", np.eye(len(classes))[predicted]
    if all(isinstance(label, Real) for label in classes):
        yield "label as a number", both(np.array(classes, dtype=np.float64)[predicted, None])


def _has_members(model: Model) -> bool:
    """Whether the model's sums are those of several members, and not one for each class."""
    return (
        isinstance(model.decision, CombinedRule | CalibratedFolds) and len(model.decision.start) > 1
    )


def _follows_one_member(model: Model, totals: Totals) -> bool:
    """A tool that cannot read a combined model is often given one of the models inside it."""
    members = totals.model_sums.T if _has_members(model) else ()
    return any(_fit(totals, sums[:, None]).rows.all() for sums in members)


def _fit(totals: Totals, output: Floats) -> _Fit:
    """Compare the sums with an output: from the given base, or else from the one that fits best."""
    if output.shape != totals.sums.shape:
        return _Fit(np.zeros(len(output), dtype=np.bool_))
    gaps = output - totals.sums
    slack = totals.slack + totals.share * np.maximum(np.abs(output), np.abs(gaps))
    is_near = np.abs(gaps - np.median(gaps, axis=0)) <= slack + np.median(slack, axis=0)
    rows = np.asarray(is_near.all(axis=1))
    is_telling = rows.sum() >= FEWEST_ROWS and _is_spread(output[rows], slack)
    if totals.base is not None and (np.abs(gaps - totals.base) <= slack).all():
        is_coarse = not _is_spread(np.vstack([output, totals.base]), slack)
        return _Fit(np.ones_like(rows), is_telling, is_coarse)
    return _Fit(rows & is_telling, is_telling, bool(rows.all()) and not is_telling)


def _is_spread(values: Floats, slack: Floats) -> bool:
    return bool((np.ptp(values, axis=0) > LEAST_SPREAD * np.median(slack, axis=0)).any())


def _float32_share(model: Model) -> float:
    """The share by which an output may be off. A sum in float32 is rounded once for each tree."""
    roundings = len(model.graphs.output) if model.decision.single else 0
    return (OUTPUT_STEPS + _rounding_units(roundings)) * float(np.finfo(np.float32).eps)


def _rounding_units(count: int) -> float:
    """How many units the sum of so many rounded numbers may be off."""
    return min(count / 2, ROUNDING_SLACK * math.sqrt(count))


def _refuse_another_class(model: Model, totals: Totals, output: Floats, is_number: bool) -> None:
    width, count = totals.sums.shape[1], output.shape[1]
    for column in range(width if width <= count else 0):
        base = None if totals.base is None else totals.base[:, [column]]
        one = totals._replace(sums=totals.sums[:, [column]], slack=totals.slack[:, [column]])
        one, own = one._replace(base=base), count - width + column
        if _fit(one, output[:, [own]]).rows.all():
            continue
        other = next((k for k in range(count) if _fit(one, output[:, [k]]).rows.all()), None)
        if other is None:
            return
        if is_number or model.classes is None or len(model.classes) != count:
            raise WhyproofError(
                "attribution's scores add up to the opposite of this model's output; negate them."
            )
        remedy = "negate them" if width == 1 else "put the classes in the model's order"
        raise WhyproofError(
            f"attribution has scores for class {model.classes[other]!r} where those for class "
            f"{model.classes[own]!r} belong; pass the scores of that class, or {remedy}."
        )


def _refuse_another_order(totals: Totals, output: Floats) -> None:
    order = totals.sums[:, -1].argsort()
    in_order = totals._replace(sums=totals.sums[order, -1:], slack=totals.slack[order, -1:])
    ranked = np.sort(output[:, -1:], axis=0)
    is_shuffled = not _fit(in_order._replace(base=None), output[order, -1:]).rows.all()
    if is_shuffled and _fit(in_order._replace(base=None), ranked).rows.all():
        raise WhyproofError(
            "attribution's scores add up to this model's outputs for these rows, but in another "
            "order; put the rows of both in one order."
        )


def _last_decimal(scores: Floats) -> float:
    """The unit to which all scores seem to have been rounded, or 0."""
    for decimals in range(2, 7):
        if all((part.round(decimals) == part).all() for part in (scores[:1], scores)):
            return 10.0**-decimals
    return 0.0


def _is_constant(values: Floats, slack: Floats) -> bool:
    return bool((np.ptp(values, axis=0) <= slack.max(axis=0)).all())


def _is_opposed(sums: Floats, output: Floats) -> bool:
    is_varied = len(sums) >= 20 and np.ptp(sums) > 0 and np.ptp(output) > 0
    return bool(is_varied and np.corrcoef(sums, output)[0, 1] < OPPOSED)
