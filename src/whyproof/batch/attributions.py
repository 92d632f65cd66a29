"""The attribution of every row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from whyproof.attribution.games.outputs import model_output
from whyproof.attribution.orderings.ordering import Ordering
from whyproof.attribution.references.reference import Reference
from whyproof.attribution.references.standard import as_reference
from whyproof.batch.chunks import Chunk
from whyproof.batch.job import SLOW_CHUNK, Job, label_array, labelled, plain_of, unused, with_plain
from whyproof.calls.given_scores import BASE_COLUMN, CLASS_COLUMN
from whyproof.explainer import Explainer
from whyproof.model.rows import Rows
from whyproof.present.text import printable, table_text
from whyproof.results.attribution import Attribution

#: Values per chunk where the tree kernels compute them.
CHUNK_VALUES = 1_000_000
#: Features that the summary lists.
SHOWN_FEATURES = 10

ERROR_COLUMN = "{}_standard_error"


@dataclass(frozen=True)
class AttributeJob(Job):
    """The arguments of `Explainer.attribute`."""

    reference: Reference | None = None
    ordering: Ordering | None = None
    output: str = "score"
    groups: Mapping[str, Sequence[str]] | None = None
    exact: bool = False
    samples: int | None = None
    seed: int = 0

    copies_id = searches_rows = False

    def chunk_rows(self, explainer: Explainer) -> int:
        """Large chunks for the tree kernels, which pay for their set-up once per call."""
        output = model_output(explainer._settings, self.output)
        is_quick = self.output == "score" and not self.exact
        model = (output.linear_model or output.sum_of_leaves) if is_quick else None
        if model is None or not as_reference(self.reference, output).has_tree_kernels:
            return SLOW_CHUNK
        width = len(model.features) * len(model.decision.start)
        return int(np.clip(CHUNK_VALUES // width, 16, 1 << 15))

    def for_sending(self, explainer: Explainer) -> tuple[Self, Rows | None]:
        """The reference's rows go along. A black box also needs the types of the training rows."""
        output = model_output(explainer._settings, self.output)
        reference, needs_data = as_reference(self.reference, output).for_sending(output.settings)
        data = explainer.data if needs_data or output.is_black_box else None
        # An audit tells by the default reference that nothing else was asked for.
        return self if self.reference is None else replace(self, reference=reference), data

    def attribute(self, explainer: Explainer, chunk: Chunk) -> Attribution:
        """The values of a chunk's rows."""
        return explainer.attribute(chunk.rows, **self.options())

    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """One line per row or, with an output per class, per row and class."""
        result = self.attribute(explainer, chunk)
        lines = len(result.output_names)
        table = labelled(chunk, _columns(result), numbered=lines > 1, lines=lines)
        sizes = np.abs(_lines(result.values).astype(np.float64)).sum(axis=0) / lines
        what = f"the {result.title}, with {result.reference!r} and {result.ordering!r}"
        errors = result.standard_errors
        return with_plain(
            table,
            {
                "what": what,
                "fit": result.fit,
                "rows": len(result),
                "sizes": dict(zip(result.feature_names, sizes.tolist(), strict=True)),
                "error": None if errors is None else float(errors.max(initial=0)),
            },
        )

    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> str:
        """What was computed, and the features with the largest values."""
        rows, sizes, errors = 0, 0, []
        for plain in map(plain_of, tables):
            rows, sizes = rows + plain["rows"], pd.Series(plain["sizes"]) + sizes
            errors += [] if plain["error"] is None else [plain["error"]]
        heading = printable(f"Attribution of {plain['what']}.")
        if errors:
            heading += f" Sampled, with standard errors up to {max(errors):.2g}."
        heading += f" {plain['fit']}" if plain["fit"] else ""
        largest = (pd.Series(sizes) / max(rows, 1)).nlargest(SHOWN_FEATURES)
        frame = pd.DataFrame({"feature": largest.index, "mean |value|": largest.to_numpy()})
        return f"{heading}\n\n{table_text(frame)}"


def _columns(result: Attribution) -> Iterator[tuple[str, pa.Array]]:
    names = result.feature_names
    if result.values.ndim == 3:
        classes = result.output_names
        yield unused(CLASS_COLUMN, names), label_array(classes * len(result), classes)
    yield from zip(names, map(_array, _lines(result.values).T), strict=True)
    yield unused(BASE_COLUMN, names), _array(result.base_values.ravel())
    if result.standard_errors is not None:
        errors = map(_array, _lines(result.standard_errors).T)
        yield from zip(map(ERROR_COLUMN.format, names), errors, strict=True)


def _lines(values: Any) -> Any:
    return values if values.ndim == 2 else values.transpose(0, 2, 1).reshape(-1, values.shape[1])


def _array(values: Any) -> pa.Array:
    """Floats as they are, and fractions as text such as -1/3."""
    return pa.array(map(str, values), pa.string()) if values.dtype == object else pa.array(values)
