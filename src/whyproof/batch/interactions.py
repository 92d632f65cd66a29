"""The interactions of every row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from whyproof.attribution.references.reference import Reference
from whyproof.batch.attributions import AttributeJob
from whyproof.batch.chunks import Chunk
from whyproof.batch.job import Job, label_array, labelled, plain_of, unused, with_plain
from whyproof.calls.given_scores import BASE_COLUMN, CLASS_COLUMN
from whyproof.calls.interacting import InteractionRequest
from whyproof.explainer import Explainer
from whyproof.model.rows import Rows
from whyproof.present.text import printable, table_text
from whyproof.results.interactions import NO_PAIRS, Interactions, strongest_pairs

#: A chunk has at most so many rows and, unless it is a single row, so many numbers.
CHUNK_ROWS, CHUNK_NUMBERS = 2**13, 2**22
#: Pairs that the summary lists.
SHOWN_PAIRS = 10

FEATURE_COLUMN = "feature"


@dataclass(frozen=True)
class InteractionsJob(Job):
    """The arguments of `Explainer.interactions`."""

    reference: Reference | None = None
    groups: Mapping[str, Sequence[str]] | None = None
    searches_rows = False

    def request(self, explainer: Explainer) -> InteractionRequest:
        """The arguments, checked."""
        return InteractionRequest(explainer._settings, self.reference, self.groups)

    def check(self, explainer: Explainer) -> None:
        """Refuse a model or a reference that has no interactions, or too many for one row."""
        self.request(explainer).check_size(1)

    def chunk_rows(self, explainer: Explainer) -> int:
        """Fewer rows for more features."""
        return int(np.clip(CHUNK_NUMBERS // self.request(explainer).numbers_per_row, 1, CHUNK_ROWS))

    def for_sending(self, explainer: Explainer) -> tuple[Self, Rows | None]:
        """As for an attribution."""
        job, data = AttributeJob(self.reference).for_sending(explainer)
        return replace(self, reference=job.reference), data

    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """The lines of `Interactions.to_frame`: one per row, class and feature."""
        result = explainer.interactions(chunk.rows, **self.options())
        lines = len(result.output_names) * len(result.feature_names)
        table = labelled(chunk, _columns(result), numbered=True, lines=lines)
        totals = np.triu(result._summary(), 1) * len(result)
        pairs = np.flatnonzero(totals)
        subject = result.attribution._one_output(None)[1]
        plain = {
            "what": f"the {subject}, with {result.reference!r}",
            "rows": len(result),
            "pairs": pairs.tolist(),
            "totals": totals.flat[pairs].tolist(),
        }
        return with_plain(table, plain)

    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> str:
        """What was computed, and the strongest pairs."""
        names = explainer._settings.grouping(self.groups).names
        rows, totals = 0, np.zeros((len(names), len(names)))
        for plain in map(plain_of, tables):
            rows += plain["rows"]
            totals.flat[plain["pairs"]] += plain["totals"]
        pairs = strongest_pairs(names, totals / max(rows, 1), SHOWN_PAIRS)
        table = table_text(pairs.rename(columns={"size": "mean |interaction index|"}))
        heading = printable(f"Strongest interactions in {plain['what']}.")
        return f"{heading}\n\n{table if len(pairs) else NO_PAIRS}"


def _columns(result: Interactions) -> Iterator[tuple[str, pa.Array]]:
    names, classes = result.feature_names, result.output_names
    matrices, features = np.divmod(np.arange(len(result) * len(classes) * len(names)), len(names))
    if result.values.ndim == 4:
        labels = label_array(classes, classes)
        yield unused(CLASS_COLUMN, names), labels.take(matrices % len(classes))
    yield unused(FEATURE_COLUMN, names), pa.array(names, pa.string()).take(features)
    yield from zip(names, map(pa.array, result._lines().T.copy()), strict=True)
    yield unused(BASE_COLUMN, names), pa.array(result.base_values.ravel()[matrices])
