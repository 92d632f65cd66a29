"""The result of `Explainer.interactions`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyproof.attribution.games.outputs import output_position
from whyproof.errors import WhyproofError, check_count
from whyproof.model.arrays import Floats, Longs
from whyproof.present.interaction_plot import pair_triangle
from whyproof.present.notebook import Section, Table, notebook_html
from whyproof.present.text import printable, table_text
from whyproof.results.attribution import Attribution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The pairs that printing shows.
SHOWN_PAIRS = 6
NO_PAIRS = "No two features interact in these rows."
#: About the most numbers that a summary copies at a time.
COPIED_NUMBERS = 2**20
#: A cell up to this share of the largest number in its row's result is rounding.
ROUNDING = 2.0**-44


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """A symmetric matrix for each row. The base plus all of a row's entries is its score.

    Attributes
    ----------
    values
        Shape (rows, features, features), with a last axis where there is an output per class. Each
        of a pair's two cells holds half of its Shapley interaction index. The diagonal holds what
        is left of a feature's Shapley value, so that its line adds up to that value.
    attribution
        Those Shapley values. `base_values`, `feature_names`, `reference`, `groups`, `classes`,
        `output_names`, `index` and `data` are its own.
    """

    values: Floats
    attribution: Attribution

    base_values = property(attrgetter("attribution.base_values"))
    feature_names = property(attrgetter("attribution.feature_names"))
    reference = property(attrgetter("attribution.reference"))
    groups = property(attrgetter("attribution.groups"))
    classes = property(attrgetter("attribution.classes"))
    output_names = property(attrgetter("attribution.output_names"))
    index = property(attrgetter("attribution.index"))
    data = property(attrgetter("attribution.data"))

    def __len__(self) -> int:
        return len(self.values)

    def for_class(self, target: Hashable) -> "Interactions":
        """One class's values, where there is an output per class."""
        one = self.attribution.for_class(target)
        return Interactions(self.values[..., output_position(self.output_names, one.target)], one)

    def to_frame(self) -> pd.DataFrame:
        """The matrices one below the other, so that `frame.loc[label]` is that of one row.

        The rows' index gets a last level "feature", after "class" if there is an output per class.
        """
        outer, names = self.attribution.to_frame().index, list(self.feature_names)
        levels = [outer.get_level_values(at).repeat(len(names)) for at in range(outer.nlevels)]
        features = pd.Index(names, name="feature")[np.tile(np.arange(len(names)), len(outer))]
        index = pd.MultiIndex.from_arrays([*levels, features])
        return pd.DataFrame(self._lines(), index=index, columns=names, copy=True)

    def strongest(self, top: int = 10, *, target: Hashable = None) -> pd.DataFrame:
        """The `top` pairs that interact most, or all that interact if they are fewer.

        Parameters
        ----------
        target
            The class, where there is an output for each. By default each row's largest output.

        Returns
        -------
        DataFrame
            The `first` and the `second` feature, and their `size`: the mean over the rows of the
            absolute interaction index, which is the sum of the pair's two cells.
        """
        check_count("top", top, 1)
        one = self if target is None else self.for_class(target)
        return strongest_pairs(self.feature_names, one._summary(), top)

    def to_shap(self) -> Any:
        """A `shap.Explanation` like that of shap's `explainer(X, interactions=True)`."""
        plain = self.attribution.to_shap()
        return type(plain)(
            self.values.copy(),
            base_values=plain.base_values,
            data=plain.data,
            feature_names=list(self.feature_names),
            output_names=plain.output_names,
        )

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        row: int | None = None,
        target: Hashable = None,
        top: int = 10,
    ) -> "Axes":
        """A cell for each pair, with its size as in `strongest`, and for each feature alone.

        Parameters
        ----------
        row
            Show the signed values of the row at this position. A single row is always shown so.
        target
            As for `strongest`.
        top
            How many features are shown: those of the strongest pairs.
        """
        check_count("top", top, 1)
        if len(self) == 0:
            raise WhyproofError("there are no rows to plot; explain at least one.")
        row = 0 if row is None and len(self) == 1 else row
        if row is not None:
            self.attribution._check_position(row)
        one = self if target is None else self.for_class(target)
        label = one.attribution._one_output(None)[1]
        return pair_triangle(self.feature_names, one._summary(row), row is not None, label, top, ax)

    def _lines(self) -> Floats:
        """The body of `to_frame`."""
        values = self.values if self.values.ndim == 3 else np.moveaxis(self.values, 3, 1)
        return values.reshape(-1, len(self.feature_names))

    def _summary(self, row: int | None = None) -> Floats:
        """One row's matrix, or else the mean absolute one, with whole indices off the diagonal."""
        count, values = len(self.feature_names), self.values
        if values.ndim == 3:
            values, outputs = values[..., None], np.zeros(len(self), dtype=np.int64)
        else:
            outputs = self.attribution._largest_outputs()
        bases = self.base_values.reshape(len(self), values.shape[3])

        def cleaned(rows: Longs) -> Floats:
            return _without_rounding(values[rows, :, :, outputs[rows]], bases[rows, outputs[rows]])

        if row is not None:
            return cleaned(np.array([row]))[0] * (2 - np.eye(count))
        total, step = np.zeros((count, count)), COPIED_NUMBERS // count**2 + 1
        for rows in np.array_split(np.arange(len(self)), range(step, len(self), step)):
            total += np.abs(cleaned(rows)).sum(axis=0)
        return total / max(len(self), 1) * (2 - np.eye(count))

    def _heading(self) -> str:
        count = len(self.feature_names)
        size = f"{len(self):,} row(s) x {count:,} x {count:,} features"
        size += f" x {self.values.shape[3]} outputs" if self.values.ndim == 4 else ""
        what = f"the {self.attribution.title}: {size}; {self.reference!r}; computed"
        return printable(f"Interactions in {what}")

    def _note(self) -> str:
        which = ", in each row's largest output" if self.values.ndim == 4 else ""
        return f"size: mean |interaction index|{which}; more in strongest() and to_frame()"

    def __repr__(self) -> str:
        pairs = self.strongest(SHOWN_PAIRS)
        body = [table_text(pairs), self._note()] if len(pairs) else [NO_PAIRS]
        return "\n".join([self._heading(), *body])

    def _repr_html_(self) -> str:
        pairs = self.strongest(SHOWN_PAIRS)
        note = self._note() if len(pairs) else NO_PAIRS
        return notebook_html(Section("computed", self._heading(), Table.of(pairs), [note]))


def _without_rounding(matrices: Floats, bases: Floats) -> Floats:
    """Zero for the effects that cancel but for rounding, so that no such pair is the strongest."""
    sizes = np.abs(matrices)
    scales = np.maximum(sizes.max(axis=(1, 2)), np.abs(bases))
    return np.where(sizes > ROUNDING * scales[:, None, None], matrices, 0.0)


def strongest_pairs(names: Sequence[str], sizes: Floats, top: int) -> pd.DataFrame:
    """The largest entries above the diagonal of `sizes` that are not zero."""
    first, second = np.nonzero(np.triu(sizes, 1))
    order = np.argsort(-sizes[first, second], kind="stable")[:top]
    first, second, labels = first[order], second[order], pd.Index(names)
    return pd.DataFrame(
        {"first": labels[first], "second": labels[second], "size": sizes[first, second]}
    )
