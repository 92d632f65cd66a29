"""The findings of every row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from whyproof.batch.cases import CaseJob
from whyproof.batch.chunks import Chunk
from whyproof.batch.job import label_array, labelled, plain_of, with_plain
from whyproof.explainer import Explainer
from whyproof.model.rows import Rows
from whyproof.results.audit import Audit

#: Audits joined at a time. Joining drops the details of all rows but the worst.
JOINED = 64


@dataclass(frozen=True)
class AuditJob(CaseJob):
    """`Explainer.audit` of a chunk's scores, or of the codes that come with it.

    `files` are those of the audit's `Setting`. They stay in the calling process.
    """

    thorough: bool = False
    files: tuple[tuple[str, str, str], ...] = ()

    def options(self) -> dict[str, Any]:
        """Without `files`: a stopped run may be resumed from copies under other names."""
        return {name: value for name, value in super().options().items() if name != "files"}

    def for_sending(self, explainer: Explainer) -> tuple[Self, Rows | None]:
        """Without `files`."""
        job, data = super().for_sending(explainer)
        return replace(job, files=()), data

    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """One line per audited row. The table carries the audit itself too."""
        audit = explainer.audit(
            *self.scored_rows(explainer, chunk),
            top=self.top,
            codes=chunk.codes,
            groups=self.groups,
            never=self.never,
            only=self.only,
            thorough=self.thorough,
        )
        audited = chunk.with_rows(audit.findings.index)
        if audited.ids is not None:  # so that the report calls the rows by their ids
            ids = pd.Index(audited.ids[0].to_pylist(), dtype=object)
            audit = replace(audit, findings=audit.findings.set_axis(ids))
        columns = {name: _array(column) for name, column in audit.table().items()}
        columns["prediction"] = label_array(audit.findings["prediction"], explainer.model.classes)
        return with_plain(labelled(audited, columns.items(), numbered=True), audit.to_plain())

    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> Audit:
        """The audit of all the rows."""
        audits = (Audit.from_plain(plain_of(table), explainer) for table in tables)
        audit = Audit.concat(map(Audit.concat, iter(lambda: list(islice(audits, JOINED)), [])))
        return replace(audit, setting=audit.setting._replace(files=self.files))


def _array(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "biuf":
        return pa.array(column, from_pandas=True)
    return pa.array(map(str, column.tolist()), pa.string())
