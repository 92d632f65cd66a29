"""The reason codes of every row."""

import math
import textwrap
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from whyproof.batch.cases import DEFAULT_TOP, CaseJob, computed_unless, groups_of
from whyproof.batch.chunks import Chunk
from whyproof.batch.job import as_names, label_array, labelled, plain_of, with_plain
from whyproof.errors import WhyproofError, counted, listing
from whyproof.explainer import Explainer, Groups
from whyproof.present.details import Details
from whyproof.present.text import printable, table_text
from whyproof.results.answers import plain_data

#: Codes that the summary lists, beside any that were withheld.
SHOWN_CODES = 10


@dataclass(frozen=True)
class CodesJob(CaseJob):
    """The arguments of `Explainer.reason_codes`."""

    details: Any = None

    @classmethod
    def of(
        cls,
        explainer: Explainer,
        attribution: Any,
        top: int = DEFAULT_TOP,
        groups: Groups = None,
        only: Hashable = None,
        never: Iterable[str] = (),
        details: Any = None,
        **options: Any,
    ) -> Self:
        """The job for the arguments of `Batch.reason_codes`."""
        values = computed_unless(attribution, options)
        groups = groups_of(explainer, attribution, groups)
        return cls(top, groups, only, values, as_names(never), details)

    def check(self, explainer: Explainer) -> None:
        """Also `details`, and that there are rows to measure strength on."""
        super().check(explainer)
        settings = explainer._settings
        Details(self.details, settings.model.layout, settings.domain)
        _ = explainer._measurer.comparison

    def letter(self, explainer: Explainer, chunk: Chunk) -> dict[str, Any]:
        """The codes of a chunk's only row, as plain JSON data."""
        if not (lines := self._frame(explainer, chunk).to_dict("records")):
            name = explainer._settings.class_name(explainer.model.predict(chunk.rows).tolist()[0])
            raise WhyproofError(
                f"row {chunk.start} has the prediction {name}, which --only leaves out; drop "
                "--only to get its codes."
            )
        (line,) = lines
        places = (at for at in range(1, self.top + 1) if pd.notna(line[f"code_{at}"]))
        codes = [{"code": line[f"code_{at}"], "detail": line[f"detail_{at}"]} for at in places]
        return plain_data(
            {
                "prediction": line["prediction"],
                "codes": codes,
                "strength": line["strength"],
                "measured_on": explainer._measurer.comparison.description,
                "withheld": line["withheld"],
            }
        )

    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """One line per row that gets codes."""
        frame = self._frame(explainer, chunk)
        kinds = {"strength": pa.float64(), "withheld": pa.list_(pa.string())}
        columns = {"prediction": label_array(frame.pop("prediction"), explainer.model.classes)}
        for name, column in frame.items():
            columns[name] = pa.array(
                column.tolist(), kinds.get(name, pa.string()), from_pandas=True
            )
        table = labelled(chunk.with_rows(frame.index), columns.items(), numbered=True)
        return with_plain(table, frame.attrs["notes"])

    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> str:
        """How many rows got how many codes, how strong they are, and which were withheld."""
        cited: Counter[str] = Counter()
        withheld: Counter[str] = Counter()
        lengths: Counter[int] = Counter()
        strengths, rows_withheld, notes = [], 0, []
        for table in tables:
            places = (table[f"code_{at}"].to_pylist() for at in range(1, self.top + 1))
            for line in zip(*places, strict=True):
                codes = [code for code in line if code is not None]
                cited.update(codes)
                lengths[len(codes)] += 1
            for codes in filter(None, table["withheld"].to_pylist()):
                withheld.update(codes)
                rows_withheld += 1
            strengths += table["strength"].to_pylist()
            notes = plain_of(table)
        settings, rows = explainer._settings, len(strengths)
        name = settings.class_name(settings.class_names.label(self.only))
        which = "" if self.only is None else f" with the prediction {name}"
        if rows == 0:
            return printable(f"There are no rows{which}, and so no reason codes.")
        sentences = [
            f"Reason codes for {counted(rows)}{which}. Each code scores in favour of the "
            "prediction and is proved relevant to it.",
            f"Fewer than {self.top} codes qualify in {counted(rows - lengths[self.top])}, and none "
            f"in {lengths[0]:,}. A code was withheld in {counted(rows_withheld)}.",
            f"Their strength is {math.fsum(strengths) / rows:.1%} on average, and "
            f"{min(strengths):.1%} at the least. That is measured on "
            f"{explainer._measurer.comparison.description}: the share of them that get a row's "
            "prediction when they are given its values of the cited features.",
            *notes,
        ]
        if self.groups and (bare := sorted(cited.keys() - self.groups.keys())):
            sentences.append(f"In no group, and so cited by a column's name: {listing(bare)}.")
        text = "\n".join(textwrap.fill(printable(sentence), 90) for sentence in sentences)
        return f"{text}\n\n{_counts_text(cited, withheld)}" if cited or withheld else text

    def _frame(self, explainer: Explainer, chunk: Chunk) -> pd.DataFrame:
        return explainer.reason_codes(
            *self.scored_rows(explainer, chunk),
            top=self.top,
            groups=self.groups,
            never=self.never,
            only=self.only,
            details=self.details,
        )


def _counts_text(cited: Counter[str], withheld: Counter[str]) -> str:
    """The codes that were cited most, and all that were withheld."""
    ranked = sorted(cited, key=lambda code: (-cited[code], code))
    shown = [*ranked[:SHOWN_CODES], *sorted(withheld)]
    lines = [(code, cited[code], withheld[code]) for code in shown]
    frame = pd.DataFrame(lines, columns=["code", "cited", "withheld"])
    text, more = table_text(frame if withheld else frame.iloc[:, :2]), len(ranked) - SHOWN_CODES
    return f"{text}\nand {more:,} more" if more > 0 else text
