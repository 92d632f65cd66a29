"""The result of `Explainer.attribute`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.attribution.games.outputs import output_position
from whyproof.attribution.orderings.ordering import Ordering
from whyproof.attribution.references.reference import Reference
from whyproof.errors import WhyproofError, listing
from whyproof.model.class_names import ClassNames
from whyproof.model.privacy import detached_rows
from whyproof.model.rows import Rows
from whyproof.model.scoring import FUNCTION, METHODS
from whyproof.present.notebook import Basis, Section, Table, notebook_html
from whyproof.present.text import printable, table_text
from whyproof.results import attribution_plotting
from whyproof.results.comparison import Comparison, compare

#: The most lines and features that printing shows.
SHOWN_LINES, SHOWN_FEATURES = 6, 8
#: The methods of a black box that give what has another name in a model that was read.
_QUANTITIES = {
    "predict_proba": "probability",
    "decision_function": "margin",
    "predict": "prediction",
}


@dataclass(frozen=True, eq=False, repr=False)
class Attribution:
    """A value for each row and feature. The base plus a row's values is its output.

    A pickle of it holds the explained rows and no others, so its `reference` only prints.

    Attributes
    ----------
    values, base_values
        Shapes (rows, features) and (rows,), with a last axis where there is an output per class.
        With `exact=True` they hold `Fraction` objects.
    standard_errors
        Like `values` if they were sampled, and otherwise `None`.
    feature_names
        The players: the features, with each group in place of its members.
    reference, ordering, output, groups
        What was computed.
    method
        What the output is. For a black box, the method that was called: "predict_proba",
        "decision_function", "score_samples", "predict" or "function". For a model that was read:
        "margin", "probability", "prediction" or "label".
    output_labels
        The labels of the last axis, if there is one; see `output_names`.
    classes
        The model's classes, or `None`.
    samples
        How many orders were drawn for each row, or `None`.
    rows
        The explained rows; see `data` and `index`.
    target
        The class, if this came from `for_class`.
    class_names
        What the classes are called in print.
    fit
        Under `Conditional` and `Causal`: what was fitted, in words. Otherwise `None`.
    """

    values: NDArray[Any]
    base_values: NDArray[Any]
    standard_errors: NDArray[Any] | None
    feature_names: tuple[str, ...]
    reference: Reference
    ordering: Ordering
    output: str
    method: str
    output_labels: tuple[Hashable, ...]
    classes: tuple[Hashable, ...] | None
    groups: Mapping[str, tuple[str, ...]] | None
    samples: int | None
    rows: Rows
    target: Hashable = None
    class_names: ClassNames = field(default_factory=ClassNames)
    fit: str | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "reference": self.reference.without_rows(),
            "rows": detached_rows(self.rows),
        }

    @property
    def subject(self) -> str:
        """What is explained, in words: "margin", or "score (predict_proba) of red"."""
        is_called = self.method in (*METHODS, FUNCTION)
        what = f"{self.output} ({self.method})" if is_called else self.method
        return what if self.target is None else f"{what} of {self.class_names.name(self.target)}"

    @property
    def title(self) -> str:
        """The `subject`, with the second of two classes if it is theirs and has a word for it."""
        is_of_class = self.values.ndim == 2 and self._quantity in ("margin", "probability")
        if is_of_class and (self.class_names.names or isinstance(self._explained_class, str)):
            return replace(self, target=self._explained_class).subject
        return self.subject

    @property
    def index(self) -> pd.Index:
        """The labels of the explained rows."""
        return self.rows.index

    @property
    def data(self) -> pd.DataFrame:
        """The explained rows, in the model's columns."""
        return self.rows.to_frame()

    @property
    def output_names(self) -> tuple[Hashable, ...]:
        """What the last axis stands for where there are several outputs, or else `(output,)`."""
        return self.output_labels or (self.output,)

    def for_class(self, target: Hashable) -> "Attribution":
        """One class's values, where there is an output per class."""
        target = self.class_names.label(target)
        at = output_position(self.output_names, target)
        return replace(self._with_outputs(np.full(len(self), at)), target=target)

    def to_frame(self, standard_errors: bool = False) -> pd.DataFrame:
        """The values, or their standard errors, with a column per feature and the rows' index.

        With an output per class, each row has a line per class, under a last index level "class".
        """
        values = self.standard_errors if standard_errors else self.values
        if values is None:
            raise WhyproofError("these values were computed, and have no standard errors.")
        index = self.index
        if values.ndim == 3:
            count = values.shape[2]
            levels = [index.get_level_values(at).repeat(count) for at in range(index.nlevels)]
            classes = pd.Index(self.output_names * len(self), name="class", tupleize_cols=False)
            index = pd.MultiIndex.from_arrays([*levels, classes])
            values = values.transpose(0, 2, 1).reshape(-1, values.shape[1])
        return pd.DataFrame(values, index=index, columns=list(self.feature_names), copy=True)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for shap's own plots."""
        try:
            from shap import Explanation
        except ImportError:
            raise WhyproofError(
                "to_shap needs shap; run `pip install shap`, or use plot_waterfall and the like."
            ) from None
        frame = self._player_values(self.rows)
        is_numeric = all(dtype.kind in "fiub" for dtype in frame.dtypes)
        return Explanation(
            self.values.astype(np.float64),
            base_values=self.base_values.astype(np.float64),
            data=frame.to_numpy(np.float64 if is_numeric else object, na_value=np.nan),
            feature_names=list(self.feature_names),
            output_names=[str(self.class_names.name(each)) for each in self.output_labels] or None,
            error_std=self.standard_errors,
        )

    def compare(self, other: "Attribution", top: int = 4, by: str = "size") -> Comparison:
        """Which rows have other top features in `other`, an attribution of the same rows.

        Parameters
        ----------
        top
            How many features lead a row. A feature with no effect is never among them.
        by
            Rank by absolute "size", or take only the features that "raise" or "lower" the output.
            With an output per class, each row's largest output is compared.

        Returns
        -------
        Comparison
            It says so if the two explain different outputs or classes.
        """
        if not isinstance(other, Attribution):
            raise WhyproofError("compare takes another result of explainer.attribute.")
        if other.output_labels != self.output_labels:
            ours, theirs = (listing(each.output_labels) or "one" for each in (self, other))
            raise WhyproofError(
                f"the attributions have different outputs, {ours} against {theirs}; choose one "
                "output of each with for_class."
            )
        if other.feature_names != self.feature_names or other.values.shape != self.values.shape:
            raise WhyproofError(
                f"the attributions differ in their features or shapes, {self.values.shape} and "
                f"{other.values.shape}; attribute the same rows with the same groups."
            )
        if not _have_same_labels(self.index, other.index):
            raise WhyproofError("the rows have different indexes; attribute the same rows.")
        sides = self, other
        if self.values.ndim == 3:
            largest = self._largest_outputs()
            sides = self._with_outputs(largest), other._with_outputs(largest)
        mismatch = self._mismatch(other)
        first, second = ((side.values, side.standard_errors) for side in sides)
        return compare(self.feature_names, self.index, first, second, top, by, mismatch)

    plot = attribution_plotting.plot
    plot_waterfall = attribution_plotting.plot_waterfall
    plot_bar = attribution_plotting.plot_bar
    plot_beeswarm = attribution_plotting.plot_beeswarm
    plot_dependence = attribution_plotting.plot_dependence

    @property
    def _quantity(self) -> str:
        """The same word for one quantity, whether its model was read or called."""
        if self.output != "score" and self.method != "label":
            return self.output
        return _QUANTITIES.get(self.method, self.method)

    @property
    def _explained_class(self) -> Hashable:
        """The class or output that a single output belongs to, if any."""
        is_second = self.target is None and len(self.classes or ()) == 2
        return self.classes[1] if self.classes and is_second else self.target

    def _mismatch(self, other: "Attribution") -> tuple[str, str] | None:
        """What each side explains, if that differs."""
        if self._explained_class != other._explained_class:
            ours, theirs = (replace(each, target=each._explained_class) for each in (self, other))
            return ours.subject, theirs.subject
        return None if self._quantity == other._quantity else (self.subject, other.subject)

    def _largest_outputs(self) -> NDArray[Any]:
        return (self.base_values + self.values.sum(axis=1)).argmax(axis=1)

    def _with_outputs(self, chosen: NDArray[Any]) -> "Attribution":
        rows, errors = np.arange(len(self)), self.standard_errors
        return replace(
            self,
            output_labels=(),
            values=self.values[rows, :, chosen],
            base_values=self.base_values[rows, chosen],
            standard_errors=None if errors is None else errors[rows, :, chosen],
        )

    def _one_output(self, target: Hashable) -> tuple["Attribution", str]:
        one = self if target is None else self.for_class(target)
        if one.values.ndim == 2:
            return one, one.title
        top = "top class" if self.output_labels == self.classes else "largest output"
        return self._with_outputs(self._largest_outputs()), f"{self.subject} of the {top}"

    def _player_values(self, rows: Rows) -> pd.DataFrame:
        """A column per player; a group of several features has only their count."""
        frame = rows.to_frame()
        of_groups = {
            name: frame[members[0]] if len(members) == 1 else f"{len(members)} features"
            for name, members in (self.groups or {}).items()
        }
        for name, column in of_groups.items():
            frame[name] = column
        return frame[list(self.feature_names)]

    def _check_position(self, row: Any) -> None:
        if not isinstance(row, int | np.integer) or not -len(self) <= row < len(self):
            raise WhyproofError(f"row is {row!r}; give a position among the {len(self)} rows.")

    def _heading(self) -> str:
        how = "exact" if self.values.dtype == object else "computed"
        if self.standard_errors is not None:
            largest = self.standard_errors.max(initial=0)
            how = f"sampled from {self.samples:,} orders, standard errors up to {largest:.2g}"
        size = f"{len(self):,} row(s) x {len(self.feature_names):,} features"
        what = f"{self.reference!r}, {self.ordering!r}"
        how += f". {self.fit}" if self.fit else ""
        return printable(f"Attribution of the {self.title}: {size}; {what}; {how}")

    def _preview(self) -> tuple[pd.DataFrame, str]:
        """The first lines, of the features that matter most in them, and what was left out."""
        count = max(1, SHOWN_LINES // len(self.output_names))
        first = replace(self, values=self.values[:count], rows=self.rows.take(slice(count)))
        names = tuple(map(self.class_names.name, self.output_labels))
        frame = replace(first, output_labels=names).to_frame()
        sizes = np.abs(frame.to_numpy(np.float64)).sum(axis=0)
        frame = frame.iloc[:, np.sort(np.argsort(-sizes, kind="stable")[:SHOWN_FEATURES])]
        frame.insert(frame.shape[1], "(base)", self.base_values[:count].ravel(), True)
        hidden = {"row(s)": len(self) - count, "feature(s)": len(sizes) - SHOWN_FEATURES}
        notes = [f"{number:,} more {what}" for what, number in hidden.items() if number > 0]
        frame.index = [
            ", ".join(map(str, at)) if isinstance(at, tuple) else at for at in frame.index
        ]
        return frame, f"{' and '.join(notes)} in to_frame()" if notes else ""

    def __repr__(self) -> str:
        frame, note = self._preview()
        return "\n".join(filter(None, [self._heading(), table_text(frame, index=True), note]))

    def _repr_html_(self) -> str:
        frame, note = self._preview()
        basis: Basis = "computed" if self.standard_errors is None else "estimated"
        return notebook_html(Section(basis, self._heading(), Table.of(frame, index=True), [note]))


def _have_same_labels(first: pd.Index, second: pd.Index) -> bool:
    """Whatever their categories, of which a pickled result keeps only some."""
    return first.equals(second) or _as_objects(first).equals(_as_objects(second))


def _as_objects(index: pd.Index) -> pd.Index:
    return index.to_flat_index().astype(object)
