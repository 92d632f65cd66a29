"""A proved reason, a contrast and, with data, a rule of thumb for every row."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from whyproof.batch.chunks import Chunk
from whyproof.batch.job import Job, label_array, labelled
from whyproof.errors import TimeLimit, Undecided
from whyproof.explainer import Explainer
from whyproof.model.domain import unbounded_note
from whyproof.model.rows import Rows
from whyproof.results.answers import Contrast, Reason
from whyproof.results.rule_of_thumb import RuleOfThumb, has_rules_of_thumb
from whyproof.runtime.threads import run_tasks
from whyproof.settings import Settings

#: What each `contrast_status` means.
STATUSES = {
    "found": "a contrast was found",
    "none": "it is proved that no allowed change will do",
    "at_target": "the prediction is the target already",
    "undecided": "time ran out before a contrast was found or ruled out",
    "borderline": "the row, or the change that was found, is within rounding error of the boundary",
}


@dataclass(frozen=True)
class Answer:
    """The answers about one row. `status` is a key of `STATUSES`. A rule of thumb takes data."""

    reason: Reason
    contrast: Contrast | None
    status: str
    rule_of_thumb: RuleOfThumb | None

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON data."""
        reason = self.reason.to_dict()
        return {
            "prediction": reason["prediction"],
            "reason": reason,
            "contrast": None if self.contrast is None else self.contrast.to_dict(),
            "contrast_status": self.status,
            "rule_of_thumb": self.rule_of_thumb and self.rule_of_thumb.to_dict(),
        }


@dataclass(frozen=True)
class WhyJob(Job):
    """The arguments of `Explainer.why`, `why_not` and `rule_of_thumb`."""

    smallest: bool = False
    costs: Mapping[str, float] | None = None
    keep: tuple[str, ...] = ()
    target: Hashable | None = None
    within: int | None = None
    groups: Mapping[str, Sequence[str]] | None = None
    size: int = 4
    precision: float = 0.95

    def for_sending(self, explainer: Explainer) -> tuple[Self, Rows | None]:
        """Rules are measured on the training rows."""
        return self, explainer.data

    def answer(self, explainer: Explainer, row: Rows) -> Answer:
        """The answers about one row."""
        reason = explainer.why(row, self.smallest, self.costs, groups=self.groups)
        _ = reason.rows  # the rule is widened and counted here, on this row's thread
        thumb = None
        if has_rules_of_thumb(explainer._settings):
            thumb = explainer.rule_of_thumb(row, size=self.size, precision=self.precision)
        return Answer(reason, *self._contrast(explainer, row, reason.prediction), thumb)

    def _contrast(self, explainer: Explainer, row: Rows, own: Any) -> tuple[Contrast | None, str]:
        """The contrast of a row with the prediction `own`, and its status."""
        target = explainer._settings.class_names.label(self.target)
        if target is not None and target == own:
            return None, "at_target"
        try:
            contrast = explainer.why_not(
                row, self.smallest, self.costs, self.keep, target, self.within, groups=self.groups
            )
        except TimeLimit:
            return None, "undecided"
        except Undecided:
            return None, "borderline"
        return contrast, "none" if contrast is None else "found"

    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """One line per row."""

        def answer(at: int) -> Answer | None:
            try:
                return self.answer(explainer, chunk.rows.take(slice(at, at + 1)))
            except Undecided:
                return None

        answers = run_tasks(answer, range(len(chunk.rows)), explainer.n_jobs, "Proving reasons")
        return labelled(chunk, _columns(answers, explainer._settings).items(), numbered=True)

    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> str:
        """How many reasons and contrasts were proved, in words."""
        counts: Counter[str] = Counter()
        for table in tables:
            counts["rows"] += len(table) - table["reason"].null_count
            counts["minimal"] += pc.sum(table["reason_minimal"], min_count=0).as_py()
            counts.update(table["contrast_status"].to_pylist())
        lines = [f"{counts['minimal']:,} of {counts['rows']:,} reasons are proved minimal."]
        if counts["minimal"] < counts["rows"]:
            lines[0] += " The others are valid, but time ran out."
        lines += [
            f"For {counts[key]:,}, {meaning}." for key, meaning in STATUSES.items() if counts[key]
        ]
        if unbounded := explainer.domain.unbounded:
            lines.append(unbounded_note(unbounded))
        return "\n".join(lines)


def _columns(answers: list[Answer | None], settings: Settings) -> dict[str, pa.Array]:
    """`None` stands for a row whose own prediction is undecided."""
    reasons = [answer and answer.reason for answer in answers]
    contrasts = [answer and answer.contrast for answer in answers]
    names, flag, classes = pa.list_(pa.string()), pa.bool_(), settings.model.classes

    def each(results: list[Any], field: str) -> list[Any]:
        return [None if result is None else getattr(result, field) for result in results]

    columns = {
        "prediction": label_array(each(reasons, "prediction"), classes),
        "reason": pa.array(each(reasons, "features"), names),
        "rule": pa.array([one and repr(one.rule) for one in reasons], pa.string()),
        "reason_minimal": pa.array(each(reasons, "minimal"), flag),
        "reason_optimal": pa.array(each(reasons, "optimal"), flag),
        "contrast": pa.array(each(contrasts, "features"), names),
        "change": pa.array(each(contrasts, "text"), pa.string()),
        "contrast_prediction": label_array(each(contrasts, "prediction"), classes),
        "contrast_minimal": pa.array(each(contrasts, "minimal"), flag),
        "contrast_optimal": pa.array(each(contrasts, "optimal"), flag),
        "contrast_status": pa.array(
            [one.status if one else "borderline" for one in answers], pa.string()
        ),
    }
    if not has_rules_of_thumb(settings):
        return columns
    thumbs, share = [answer and answer.rule_of_thumb for answer in answers], pa.float64()
    return columns | {
        "rule_coverage": pa.array(each(reasons, "coverage"), share),
        "rule_of_thumb": pa.array([one and repr(one) for one in thumbs], pa.string()),
        "thumb_precision": pa.array(each(thumbs, "precision"), share, from_pandas=True),
        "thumb_precision_low": pa.array(each(thumbs, "precision_low"), share),
        "thumb_coverage": pa.array(each(thumbs, "coverage"), share),
    }
