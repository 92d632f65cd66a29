"""Whether two attributions of the same rows put the same features on top."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.audit.scores import STANDARD_ERRORS
from whyproof.errors import WhyproofError, check_count
from whyproof.model.arrays import Bools, Longs
from whyproof.model.privacy import detached
from whyproof.present.attribution_plots import plot_movements
from whyproof.present.notebook import Basis, Section, Table, notebook_html
from whyproof.present.text import printable, table_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Floats that agree to this many decimals, relative to the row's largest, are tied.
DECIMALS = 10
_RANKINGS: dict[str, Any] = {"size": np.abs, "raise": np.positive, "lower": np.negative}

#: Values of shape (rows, features), and their standard errors if they were sampled.
Estimates = tuple[NDArray[Any], NDArray[Any] | None]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The top features of each row under two attributions.

    Attributes
    ----------
    rows
        A line per row. `first` and `second` are its top features, best first, with ties in column
        order; `entered` and `left` are the difference. `changed` says whether the sets differ, and
        is missing where sampling error leaves that open.
    top
        How many features lead a row.
    different_outputs
        What each side explains, if they explain different outputs or classes, or else `None`.
    is_sampled
        Whether either side was sampled.
    """

    rows: pd.DataFrame
    top: int
    different_outputs: tuple[str, str] | None = None
    is_sampled: bool = False

    @property
    def changed(self) -> pd.DataFrame:
        """The lines of the rows whose top features change."""
        return self.rows[self.rows["changed"].fillna(False).to_numpy(dtype=bool)]

    @property
    def movements(self) -> pd.DataFrame:
        """Per feature: in how many changed rows it `entered` and `left` the top; busiest first."""
        counts = {
            column: Counter(name for names in self.changed[column] for name in names)
            for column in ("entered", "left")
        }
        names = [name for name, _ in (counts["entered"] + counts["left"]).most_common()]
        columns = {column: [count[name] for name in names] for column, count in counts.items()}
        return pd.DataFrame(columns, index=pd.Index(names, name="feature"))

    def plot(self, top: int = 15, ax: "Axes | None" = None) -> "Axes":
        """How often each of the `top` busiest features enters and leaves the top."""
        moved = self.movements.head(top)
        return plot_movements(
            list(moved.index), moved["entered"], moved["left"], self.top, ax, self.different_outputs
        )

    def _sentences(self) -> list[str]:
        changed, undecided = len(self.changed), int(self.rows["changed"].isna().sum())
        text = f"The top {self.top} features change in {changed:,} of {len(self.rows):,} rows."
        if undecided:
            text += f" Sampling error leaves {undecided:,} more undecided."
        if self.different_outputs is None:
            return [text]
        first, second = map(printable, self.different_outputs)
        return [text, f"The two sides explain different outputs: the {first}, and the {second}."]

    def __repr__(self) -> str:
        table = [table_text(self.movements.head(10), index=True)] if len(self.changed) else []
        return "\n".join(self._sentences() + table)

    def _repr_html_(self) -> str:
        title, *notes = self._sentences()
        basis: Basis = "estimated" if self.is_sampled else "computed"
        return notebook_html(Section(basis, title, Table.of(self.movements, index=True), notes))


def compare(
    names: tuple[str, ...],
    index: pd.Index,
    first: Estimates,
    second: Estimates,
    top: int,
    by: str,
    different_outputs: tuple[str, str] | None,
) -> Comparison:
    """Rank both sets of values, and note the differences."""
    check_count("top", top, 1)
    if not isinstance(by, str) or by not in _RANKINGS:
        raise WhyproofError(f"by is {by!r}; choose 'size', 'raise' or 'lower'.")
    (before, sure_before, maybe_before), (after, sure_after, maybe_after) = (
        _leaders(names, *side, top, by) for side in (first, second)
    )
    differs = ((sure_before & ~maybe_after) | (sure_after & ~maybe_before)).any(axis=1)
    is_open = ((maybe_before & ~sure_before) | (maybe_after & ~sure_after)).any(axis=1)
    pairs = list(zip(before, after, strict=True))
    columns = {
        "changed": pd.arrays.BooleanArray(differs, is_open & ~differs),
        "first": before,
        "second": after,
        "entered": [tuple(name for name in new if name not in old) for old, new in pairs],
        "left": [tuple(name for name in old if name not in new) for old, new in pairs],
    }
    rows = pd.DataFrame(columns, index=detached(index))
    return Comparison(rows, top, different_outputs, first[1] is not None or second[1] is not None)


def _leaders(
    names: tuple[str, ...], values: NDArray[Any], errors: NDArray[Any] | None, top: int, by: str
) -> tuple[list[tuple[str, ...]], Bools, Bools]:
    """Each row's top features, and masks of those that surely are and that may be among them."""
    scores = _RANKINGS[by](values)
    rounded = scores
    if values.dtype != object:
        scale = np.abs(values).max(axis=1, keepdims=True)
        rounded = (scores / np.where(scale > 0, scale, 1)).round(DECIMALS)
    order: Longs = np.argsort(-rounded, axis=1, kind="stable")
    leads = (order.argsort(axis=1) < top) & (rounded > 0)
    counts = leads.sum(axis=1).tolist()
    ranked = zip(order[:, :top].tolist(), counts, strict=True)
    leaders = [tuple(names[at] for at in row[:count]) for row, count in ranked]
    if errors is None:
        return leaders, leads, leads
    low, high = scores - STANDARD_ERRORS * errors, scores + STANDARD_ERRORS * errors
    best_outside = np.where(leads, 0, high).max(axis=1, keepdims=True).clip(0)
    worst_inside = np.where(leads, low, np.inf).min(axis=1, keepdims=True)
    entry = np.where(leads.sum(axis=1, keepdims=True) < top, 0, worst_inside).clip(0)
    return leaders, leads & (low >= best_outside), leads | (high > entry)
