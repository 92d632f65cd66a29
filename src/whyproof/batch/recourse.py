"""The nearest allowed changes of every row."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pyarrow as pa

from whyproof.batch.chunks import Chunk
from whyproof.batch.job import Job, label_array, labelled
from whyproof.batch.reasons import STATUSES as CONTRAST_STATUSES
from whyproof.calls.recourse_arguments import Request
from whyproof.errors import TimeLimit, Undecided
from whyproof.explainer import Explainer
from whyproof.model.domain import plain
from whyproof.model.rows import Rows
from whyproof.results.answers import plain_data
from whyproof.results.recourse import Option, Options
from whyproof.runtime.threads import run_tasks

#: What each `status` means.
STATUSES = CONTRAST_STATUSES | {
    "found": "an option was found",
    "undecided": "time ran out before an option was found or ruled out",
    "borderline": "a linear model's rounding or steps leave it open whether there is an option",
}


class Advice(NamedTuple):
    """The answer about one row. `status` is a key of `STATUSES`."""

    prediction: Any
    status: str
    options: Options

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON data."""
        options = self.options
        fields = {name: getattr(options, name) for name in ("complete", "order", "linked")}
        data = {"prediction": self.prediction, "status": self.status, **fields}
        return plain_data(data) | {"options": [option.to_dict() for option in options]}

    def lines(self) -> list[tuple[str, Option | None]]:
        """A status for each option, and for the want of one or of a further one."""
        lines: list[tuple[str, Option | None]] = [("found", option) for option in self.options]
        if lines and self.options.complete:
            return lines
        return [*lines, ("undecided" if lines else self.status, None)]


@dataclass(frozen=True)
class RecourseJob(Job):
    """The checked arguments of `Explainer.recourse`."""

    request: Request

    @classmethod
    def of(cls, explainer: Explainer, **arguments: Any) -> Self:
        """The job for the arguments of `Batch.recourse`."""
        return cls(explainer._adviser.request(**arguments))

    def options(self) -> dict[str, Any]:
        """The arguments, by their names."""
        return dict(vars(self.request))

    def for_sending(self, explainer: Explainer) -> tuple[Self, Rows | None]:
        """Distances are measured on the training rows."""
        return self, explainer.data

    def advice(self, explainer: Explainer, row: Rows) -> Advice:
        """The answer about one row."""
        model, target = explainer.model, self.request.target
        prediction = plain(model.predict(row)[0])
        if isinstance(target, int) and (model.classes or ())[target] == prediction:
            return Advice(prediction, "at_target", Options([], True, (), ()))
        try:
            options = explainer._adviser.recourse(row, self.request)
        except (TimeLimit, Undecided) as error:
            status = "undecided" if isinstance(error, TimeLimit) else "borderline"
            return Advice(prediction, status, Options([], False, (), ()))
        return Advice(prediction, "found" if options else "none", options)

    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """One line for each option, and at least one for each row."""

        def advise(at: int) -> Advice:
            return self.advice(explainer, chunk.rows.take(slice(at, at + 1)))

        answers = run_tasks(advise, range(len(chunk.rows)), explainer.n_jobs, "Finding options")
        lines = [
            (row, answer.prediction, number, *line)
            for row, answer in zip(chunk.rows.index, answers, strict=True)
            for number, line in enumerate(answer.lines(), start=1)
        ]
        rows, predictions, numbers, statuses, options = (
            zip(*lines, strict=True) if lines else [()] * 5
        )

        def each(field: str) -> list[Any]:
            return [None if option is None else getattr(option, field) for option in options]

        classes = explainer.model.classes
        columns = {
            "prediction": label_array(predictions, classes),
            "option": pa.array(numbers, pa.int64()),
            "status": pa.array(statuses, pa.string()),
            "features": pa.array(each("features"), pa.list_(pa.string())),
            "change": pa.array(each("text"), pa.string()),
            "new_values": pa.array([one and _new_values(one) for one in options], pa.string()),
            "new_prediction": label_array(each("prediction"), classes),
            **{
                name: pa.array(each(name), pa.float64()) for name in ("before", "after", "distance")
            },
            "optimal": pa.array(each("optimal"), pa.bool_()),
            "against_trend": pa.array(each("against_trend"), pa.list_(pa.string())),
        }
        return labelled(chunk.with_rows(rows), columns.items(), numbered=True)

    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> str:
        """How many options are proved nearest, and what became of each row, in words."""
        optimal: Counter[bool | None] = Counter()
        statuses: Counter[str] = Counter()
        for table in tables:
            optimal.update(table["optimal"].to_pylist())
            pairs = zip(table["option"].to_pylist(), table["status"].to_pylist(), strict=True)
            statuses.update(status for number, status in pairs if number == 1)
        lines = [
            f"{optimal[True]:,} of {optimal[True] + optimal[False]:,} options are proved nearest."
        ]
        if optimal[False]:
            lines[0] += " The others are valid, but time ran out."
        total = statuses.total()
        lines += [
            f"For {statuses[key]:,} of {total:,} rows, {meaning}."
            for key, meaning in STATUSES.items()
            if statuses[key]
        ]
        return "\n".join(lines)


def _new_values(option: Option) -> str:
    values = {name: new for name, (_, new) in option.changes.items()}
    return json.dumps(plain_data(values), ensure_ascii=False)
