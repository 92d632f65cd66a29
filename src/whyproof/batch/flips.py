"""For every row, whether changing only some features can change its prediction."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from whyproof.batch.chunks import Chunk
from whyproof.batch.job import Job, label_array, labelled
from whyproof.calls.claim_arguments import varied_features
from whyproof.calls.flips import rates_by
from whyproof.errors import WhyproofError
from whyproof.explainer import Explainer
from whyproof.model.domain import plain
from whyproof.present.rules import exact, feature_set
from whyproof.present.text import table_text

#: The summary lists at most so many values of the column `by`.
MOST_VALUES = 50


@dataclass(frozen=True)
class FlipsJob(Job):
    """`Explainer.flips`, and its rate for each value of the column `by`.

    If the model does not read that column, as it often may not read a protected attribute, each
    row's value is in `outside_values`. Those serve the summary, and are never saved or sent.
    """

    features: tuple[str, ...]
    by: str | None = None
    outside_values: list[str] | None = None

    def is_by_feature(self, explainer: Explainer) -> bool:
        """Whether the model reads the column `by`."""
        model = explainer._reasoner.model
        try:
            return not model.is_dropped[model.layout.position_of(self.by, "by")]
        except WhyproofError:
            return False

    def options(self) -> dict[str, Any]:
        """The arguments, by their names."""
        return {"features": self.features, "by": self.by}

    def for_sending(self, explainer: Explainer) -> tuple[Self, None]:
        """Without a column that the model does not read."""
        return (self if self.outside_values is None else type(self)(self.features)), None

    def check(self, explainer: Explainer) -> None:
        """Refuse what no row could mend."""
        _ = explainer._reasoner.model
        varied_features(explainer._settings, self.features)

    def chunk_rows(self, explainer: Explainer) -> int:
        """A row takes one short search."""
        return 4096

    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """One line for each row."""
        model, rows = explainer.model, chunk.rows
        columns = {
            "prediction": label_array(model.predict(rows).tolist(), model.classes),
            "flips": pa.array(explainer.flips(rows, self.features), pa.bool_()),
        }
        if self.by is not None and self.outside_values is None:
            values = rows.columns[model.layout.position_of(self.by, "by")]
            columns["by"] = pa.array([exact(plain(each)) for each in values], pa.string())
        return labelled(chunk, columns.items(), numbered=True)

    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> str:
        """How many rows flip: in all, and for each value."""
        lines = pa.concat_tables(each.replace_schema_metadata() for each in tables)
        found = pd.Series(lines["flips"].to_pylist(), dtype="boolean")
        text = (
            f"Changing only {feature_set(self.features)} can change the prediction of "
            f"{found.sum():,} of {len(found):,} rows."
        )
        if found.hasnans:
            text += f" For {found.isna().sum():,} it is undecided."
        if self.by is None:
            return text
        outside = self.outside_values
        values = lines["by"].to_pylist() if outside is None else [v or "missing" for v in outside]
        rates = rates_by(found, pd.Series(values, name=self.by))
        shown = rates.sort_values("rows", ascending=False, kind="stable")[:MOST_VALUES]
        text += f" These are the {MOST_VALUES} commonest values." * (len(rates) > MOST_VALUES)
        shown = shown.assign(rate=shown["rate"].map("{:.1%}".format))
        return f"{text}\n\n{table_text(shown.rename_axis(f'by {self.by}'), index=True)}"
