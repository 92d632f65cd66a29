"""A model that can only be called: a function of a frame, or an estimator with no reader."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Floats, Longs
from whyproof.model.rows import Layout, Rows, as_frame, is_flat, unnamed
from whyproof.model.scoring import FUNCTION, Scoring, find_scoring, is_estimator, step_of

InputKind = Literal["frame", "series", "array", "sparse"]

#: The rows of `data` on which an estimator is called to find its `Scoring`.
TRIAL_ROWS = 256
_INPUT_KINDS = {
    "frame": "a pandas frame",
    "series": "a pandas Series",
    "array": "an array",
    "sparse": "a sparse matrix",
}
_NOT_TWO_CLASSES = "threshold needs the probabilities of two classes; leave it out."
#: Where the boosting libraries' own classes keep their column names.
_NAMES_IN = {"xgboost": "feature_names", "lightgbm": "feature_name", "catboost": "feature_names_"}


@dataclass(frozen=True, eq=False, repr=False)
class BlackBox:
    """A source that is asked for its outputs, and whose structure is unknown.

    Attributes
    ----------
    scoring
        The method that gives its score, and the classes of its targets.
    refusal
        Why the source could not be read as a `Model`.
    labels
        The column labels of the frames that the source takes.
    input_kind
        What the source is called with.
    threshold, threshold_class
        The class at that position is predicted where its probability exceeds the threshold.
    """

    source: Any
    layout: Layout
    scoring: Scoring
    refusal: str
    labels: tuple[Hashable, ...]
    input_kind: InputKind
    threshold: float | None = None
    notes: tuple[str, ...] = ()
    threshold_class: int = 1

    @staticmethod
    def can_wrap(source: Any) -> bool:
        """Whether `source` can be called on rows."""
        return not isinstance(source, type) and (is_estimator(source) or callable(source))

    @classmethod
    def wrap(cls, source: Any, data: Any, refusal: str) -> Self:
        """Take the columns from the source where it knows them, and otherwise from `data`."""
        owner = getattr(source, "__self__", source)  # of a method such as `model.predict`
        input_kind: InputKind
        if _starts_with_text(owner) or (is_flat(data) and not hasattr(owner, "n_features_in_")):
            labels, input_kind = _only_label(data), "series"
            layout = Layout((str(labels[0]),), named=False, flat=True)
        else:
            layout, labels, input_kind = _table_of(owner, data)
        box = cls(source, layout, Scoring(FUNCTION), refusal, labels, input_kind)
        if not is_estimator(source) or len(rows := layout.rows(data, "data")) == 0:
            return box
        call = cache(partial(box._call, rows=rows.take(slice(TRIAL_ROWS))))
        return replace(box, scoring=find_scoring(source, call))

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        """The labels, or `None` for a regressor, a function, or a classifier of several targets."""
        return self.scoring.targets[0] if len(self.scoring.targets) == 1 else None

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The user's original columns."""
        return self.layout.names

    @property
    def kind(self) -> str:
        """What the source is, for people."""
        return type(self.source).__name__ if is_estimator(self.source) else FUNCTION

    @property
    def has_probability(self) -> bool:
        """False for a regressor, and for a classifier that gives none."""
        method = self.scoring.method
        if method == "predict":  # of a bare booster, it may be a probability
            return not hasattr(self.source, "fit") and not self.has_only_labels
        return method in ("predict_proba", FUNCTION)

    @property
    def has_only_labels(self) -> bool:
        """Whether there is no score behind the predicted class."""
        scoring = self.scoring
        return scoring.method == "predict" and bool(scoring.targets) and self.threshold is None

    def method_for(self, output: str) -> str:
        """The source's method that is called for "score", "probability" or "label"."""
        return "predict" if output == "label" and self.threshold is None else self.scoring.method

    def with_threshold(self, threshold: float, position: int = 1) -> Self:
        """Predict the class at a position where its probability exceeds this.

        A function that gives one number gives the probability of the second class.
        """
        targets = self.scoring.targets or ((0, 1),)
        if [*map(len, targets)] != [2] or not self.has_probability:
            raise WhyproofError(_NOT_TWO_CLASSES)
        scoring = replace(self.scoring, targets=targets)
        return replace(self, scoring=scoring, threshold=threshold, threshold_class=position)

    def predict(self, X: Any) -> NDArray[Any]:
        """The source's own prediction: labels for a classifier."""
        rows = self.layout.rows(X)
        if self.scoring.targets:
            pairs = zip(self.scoring.targets, self.decide(rows).T, strict=True)
            values = np.column_stack([_as_index(each).to_numpy()[at] for each, at in pairs])
        elif self.scoring.method != "predict" and hasattr(self.source, "predict"):
            return np.asarray(self._call("predict", rows))
        else:
            values = self.scores(rows).astype(np.float64)
        return values[:, 0] if values.shape[1] == 1 else values

    def score(self, X: Any) -> Floats:
        """The answer of `scoring.method`. Of two classes' probabilities, it is the second."""
        scores = self.scores(self.layout.rows(X)).astype(np.float64)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def scores(self, rows: Rows) -> Floats:
        """`score`, of shape (rows, outputs). Bare labels count as an indicator for each class."""
        if self.has_only_labels:
            pairs = zip(self.scoring.targets, self.decide(rows).T, strict=True)
            return np.hstack([_second_of_two(np.eye(len(each))[at]) for each, at in pairs])
        return self._responses(rows) if self.threshold is None else self.probabilities(rows)

    def probabilities(self, rows: Rows) -> Floats:
        """Shape (rows, classes), or (rows, 1) for the second of two classes."""
        return self._checked_probabilities(self._responses(rows))

    def _first_probabilities(self, rows: Rows) -> Floats:
        """Shape (rows, 1): the source's own first column, or one minus its only one."""
        values = self._numbers(self._call(self.scoring.method, rows), rows)
        if values.shape[1] > 2:
            raise WhyproofError(_NOT_TWO_CLASSES)
        values = self._checked_probabilities(values)
        return values[:, :1] if values.shape[1] == 2 else 1 - values

    def _checked_probabilities(self, values: Floats) -> Floats:
        if values.min() < -1e-6 or values.max() > 1 + 1e-6:
            raise WhyproofError(
                f"the {self.kind} gives values outside 0 to 1, which are no probabilities; "
                "use output='score', without a threshold."
            )
        return values

    def _responses(self, rows: Rows) -> Floats:
        """The best method's answer. Under a custom objective, LightGBM's holds margins."""
        method, targets = self.scoring.method, self.scoring.targets
        answer = self._call(method, rows)
        if method == "predict_proba" and len(targets) > 1:
            return self._by_target(answer, rows)
        values = self._numbers(answer, rows)
        if self.threshold is not None and values.shape[1] > 2:
            raise WhyproofError(_NOT_TWO_CLASSES)
        is_by_class = method == "predict_proba" or self.classes is not None
        return _second_of_two(values) if is_by_class else values

    def _by_target(self, answer: Any, rows: Rows) -> Floats:
        """The probabilities of several targets, side by side."""
        targets = self.scoring.targets
        if isinstance(answer, list) and len(answer) == len(targets) and np.ndim(answer[0]) == 2:
            # A label that no training row has comes as the certainty of the class 0.
            parts = zip(answer, targets, strict=True)
            answer = np.hstack([_second_of_two(part) * (each != (0,)) for part, each in parts])
        values = self._numbers(answer, rows)
        if values.shape[1] != sum(len(each) if len(each) > 2 else 1 for each in targets):
            raise WhyproofError(
                f"the {self.kind} gives {values.shape[1]} probabilities, which do not match the "
                f"classes of its {len(targets)} targets; use output='label', or pass a function."
            )
        return values

    def decide(self, rows: Rows) -> Longs:
        """Shape (rows, targets): each predicted class, by its position among its target's."""
        if self.threshold is not None and self.threshold_class == 0:
            return (self._first_probabilities(rows) <= self.threshold).astype(np.int64)
        if self.threshold is not None:
            return (self.probabilities(rows) > self.threshold).astype(np.int64)
        labels, targets = np.asarray(self._call("predict", rows)), self.scoring.targets
        if labels.size == len(rows) * len(targets):
            pairs = zip(targets, labels.reshape(len(rows), len(targets)).T, strict=True)
            positions = np.column_stack([_as_index(each).get_indexer(got) for each, got in pairs])
            if (positions >= 0).all():
                return positions
        raise WhyproofError(
            f"the {self.kind} does not predict one of its classes_ for each row; "
            "pass a function of a frame that returns numbers."
        )

    def _numbers(self, answer: Any, rows: Rows) -> NDArray[Any]:
        try:
            is_single = getattr(answer, "dtype", None) == np.float32  # as a threshold compares it
            values = np.asarray(answer, dtype=np.float32 if is_single else np.float64)
        except (TypeError, ValueError):
            raise WhyproofError(
                f"the {self.kind} returns something other than numbers; return a number for "
                "each row, such as the probability of a class."
            ) from None
        if values.ndim not in (1, 2) or len(values) != len(rows) or values.size == 0:
            raise WhyproofError(
                f"the {self.kind} returns shape {values.shape} for {len(rows)} rows; return one "
                "number, or one list of numbers, for each row of the frame."
            )
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise WhyproofError(
                f"the {self.kind} returns NaN or infinity for the row "
                f"{rows.take([row]).to_frame().to_dict('records')[0]}; it must be finite on every "
                "mix of a row with the reference."
            )
        return values.reshape(len(rows), -1)

    def _call(self, method: str, rows: Rows) -> Any:
        table: Any = rows.to_frame().set_axis(pd.Index(self.labels), axis=1)
        if self.input_kind == "series":
            table = table.iloc[:, 0]
        elif self.input_kind == "array":
            table = table.to_numpy()
        elif self.input_kind == "sparse":
            from scipy.sparse import csr_matrix

            table = csr_matrix(table.to_numpy())
        if hasattr(self.source, "inplace_predict"):  # a bare XGBoost booster takes no frames
            from xgboost import DMatrix

            table = DMatrix(table, enable_categorical=True)
        try:
            function = self.source if method == FUNCTION else getattr(self.source, method)
            answer = function(table)
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
            raise WhyproofError(
                f"the {self.kind} failed on {len(rows)} row(s), given as "
                f"{_INPUT_KINDS[self.input_kind]}, with {cause}. It must take the columns of data "
                "in that form."
            ) from error
        return answer.toarray() if hasattr(answer, "toarray") else answer

    def __repr__(self) -> str:
        return f"<BlackBox {self.kind}: {len(self.labels)} features>"


def _second_of_two(columns: NDArray[Any]) -> NDArray[Any]:
    return columns[:, 1:] if columns.shape[1] == 2 else columns


def _as_index(classes: tuple[Hashable, ...]) -> pd.Index:
    return pd.Index(classes, tupleize_cols=False)


def _table_of(source: Any, data: Any) -> tuple[Layout, tuple[Hashable, ...], InputKind]:
    """The layout, the column labels and the kind of the tables that the source takes."""
    fitted_labels = _fitted_labels(source)
    labels = _column_labels(data) if fitted_labels is None else _respelled(fitted_labels, data)
    has_names = as_frame(data, wanted=()) is not None
    input_kind: InputKind = "frame"
    if is_estimator(source) and hasattr(data, "tocsr"):
        input_kind = "sparse"
    elif is_estimator(source) and fitted_labels is None:
        fitted_on_array = hasattr(source, "n_features_in_") and not _has_text(data)
        input_kind = "array" if fitted_on_array or not has_names else "frame"
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        raise WhyproofError("data has two columns of one name; rename or drop one.")
    return Layout(names, named=fitted_labels is not None or has_names), labels, input_kind


def _starts_with_text(source: Any) -> bool:
    """Whether the first step is a text vectoriser, which would read a frame's column names."""
    return hasattr(step_of(source, 0), "build_analyzer")


def _only_label(data: Any) -> tuple[Hashable, ...]:
    """The name of the column, for a source that takes one column alone."""
    if is_flat(data):
        name = getattr(data, "name", None)
        return unnamed(1) if name in (None, "") else (name,)
    if len(labels := _column_labels(data)) != 1:
        raise WhyproofError(
            f"the model takes one column of text, and data has {len(labels)} columns; "
            "pass only that one."
        )
    return labels


def _fitted_labels(source: Any) -> tuple[Hashable, ...] | None:
    """The columns that the source was fitted on, unless it has none or has made them up."""
    library = type(source).__module__.partition(".")[0]
    labels = getattr(source, "feature_names_in_", None)
    if labels is None and library in _NAMES_IN:
        labels = getattr(source, _NAMES_IN[library], None)
        labels = labels() if callable(labels) else labels
    if labels is None:
        return None
    is_numbered = all(label in (str(at), f"Column_{at}") for at, label in enumerate(labels))
    return None if is_numbered and library != "sklearn" else tuple(labels)


def _respelled(labels: tuple[Hashable, ...], data: Any) -> tuple[Hashable, ...]:
    """The labels as `data` has them. LightGBM writes their spaces as underscores."""
    frame = as_frame(data, wanted=())
    columns = [] if frame is None else frame.columns.tolist()
    spelled: dict[Hashable, Hashable] = {str(each).replace(" ", "_"): each for each in columns}
    spelled |= {each: each for each in columns}
    return tuple(spelled.get(label, label) for label in labels)


def _column_labels(data: Any) -> tuple[Hashable, ...]:
    if (frame := as_frame(data, wanted=())) is not None:
        return tuple(frame.columns)
    shape = data.shape if hasattr(data, "shape") else np.array(data, dtype=object).shape
    if len(shape) != 2:
        raise WhyproofError("data must be a frame, a 2-D array or a list of equally long rows.")
    return unnamed(shape[1])


def _has_text(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) and any(each.kind == "O" for each in data.dtypes)
