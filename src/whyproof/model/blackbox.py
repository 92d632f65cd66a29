"""A model that can only be called: a function of a frame, or an estimator with no reader."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Floats, Longs
from whyproof.model.rows import Layout, Rows, as_frame, unnamed

_FORMS = {"frame": "a pandas frame", "array": "an array", "sparse": "a sparse matrix"}
#: Where the boosting libraries' own classes keep their column names.
_NAMES_IN = {"xgboost": "feature_names", "lightgbm": "feature_name", "catboost": "feature_names_"}


@dataclass(frozen=True, eq=False, repr=False)
class BlackBox:
    """A source that is asked for its outputs, and whose structure is unknown.

    Attributes
    ----------
    classes
        The labels, or `None` for a regressor or a function.
    refusal
        Why the source could not be read as a `Model`.
    labels
        The column labels of the frames that the source takes.
    form
        What the source is called with.
    """

    source: Any
    layout: Layout
    classes: tuple[Hashable, ...] | None
    refusal: str
    labels: tuple[Hashable, ...]
    form: Literal["frame", "array", "sparse"]
    threshold: float | None = None
    notes: tuple[str, ...] = ()

    @staticmethod
    def can_wrap(source: Any) -> bool:
        """Whether `source` can be called on rows."""
        return not isinstance(source, type) and (hasattr(source, "predict") or callable(source))

    @classmethod
    def wrap(cls, source: Any, data: Any, refusal: str) -> Self:
        """Take the columns from the source where it knows them, and otherwise from `data`."""
        owner = getattr(source, "__self__", source)  # of a method such as `model.predict`
        fitted_labels = _fitted_labels(owner)
        labels = _column_labels(data) if fitted_labels is None else _respelled(fitted_labels, data)
        has_names = as_frame(data, wanted=()) is not None
        form: Literal["frame", "array", "sparse"] = "frame"
        if hasattr(owner, "predict") and hasattr(data, "tocsr"):
            form = "sparse"
        elif hasattr(owner, "predict") and fitted_labels is None:
            fitted_on_array = hasattr(owner, "n_features_in_") and not _has_text(data)
            form = "array" if fitted_on_array or not has_names else "frame"
        names = tuple(map(str, labels))
        if len(set(names)) < len(names):
            raise WhyproofError("data has two columns of one name; rename or drop one.")
        layout = Layout(names, named=fitted_labels is not None or has_names)
        return cls(source, layout, _classes(source), refusal, labels, form)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The user's original columns."""
        return self.layout.names

    @property
    def kind(self) -> str:
        """What the source is, for people."""
        return type(self.source).__name__ if self._is_estimator else "function"

    @property
    def has_probability(self) -> bool:
        """False for a regressor, and for a classifier that gives none."""
        return hasattr(self.source, "predict_proba") or not hasattr(self.source, "fit")

    @property
    def _is_estimator(self) -> bool:
        return hasattr(self.source, "predict")

    def with_threshold(self, threshold: float) -> Self:
        """Predict the second class where its probability, or a function's value, exceeds this."""
        classes = (0, 1) if self.classes is None else self.classes
        if len(classes) != 2 or not self.has_probability:
            raise WhyproofError("threshold needs the probabilities of two classes; leave it out.")
        return replace(self, classes=classes, threshold=threshold)

    def predict(self, X: Any) -> NDArray[Any]:
        """The source's own prediction: labels for a classifier."""
        if self.classes is None:
            return self.score(X)
        labels = pd.Index(self.classes, tupleize_cols=False).to_numpy()
        return labels[self.decide(self.layout.rows(X))]

    def score(self, X: Any) -> Floats:
        """A classifier's probability, or else its decision function; any other source's value."""
        scores = self.scores(self.layout.rows(X)).astype(np.float64)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def scores(self, rows: Rows) -> Floats:
        """`score`, of shape (rows, outputs)."""
        if self.classes is None:
            return self._numbers("predict", rows)
        if self.has_probability:
            return self._responses(rows) if self.threshold is None else self.probabilities(rows)
        if not hasattr(self.source, "decision_function"):
            return np.eye(len(self.classes))[self.decide(rows), int(len(self.classes) == 2) :]
        return self._numbers("decision_function", rows)

    def probabilities(self, rows: Rows) -> Floats:
        """Shape (rows, classes), or (rows, 1) for the second of two classes."""
        values = self._responses(rows)
        if values.min() < -1e-6 or values.max() > 1 + 1e-6:
            raise WhyproofError(
                f"the {self.kind} gives values outside 0 to 1, which are no probabilities; "
                "use output='score', without a threshold."
            )
        return values

    def _responses(self, rows: Rows) -> Floats:
        """What stands for probabilities: under a custom objective, LightGBM gives margins."""
        method = "predict_proba" if hasattr(self.source, "predict_proba") else "predict"
        values = self._numbers(method, rows)
        if self.threshold is not None and values.shape[1] > 2:
            raise WhyproofError("threshold needs the probabilities of two classes; leave it out.")
        return values[:, -1:] if self.classes is not None and len(self.classes) == 2 else values

    def decide(self, rows: Rows) -> Longs:
        """Each row's class, by its position in `classes`."""
        if self.threshold is not None:
            return (self.probabilities(rows)[:, 0] > self.threshold).astype(np.int64)
        labels = np.asarray(self._call("predict", rows)).reshape(-1)
        positions = pd.Index(self.classes, tupleize_cols=False).get_indexer(labels)
        if len(positions) != len(rows) or (positions < 0).any():
            raise WhyproofError(
                f"the {self.kind} does not predict one of its classes_ for each row; "
                "pass a function of a frame that returns numbers."
            )
        return positions

    def _numbers(self, method: str, rows: Rows) -> NDArray[Any]:
        answer = self._call(method, rows)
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
        if self.form == "array":
            table = table.to_numpy()
        elif self.form == "sparse":
            from scipy.sparse import csr_matrix

            table = csr_matrix(table.to_numpy())
        if hasattr(self.source, "inplace_predict"):  # a bare XGBoost booster takes no frames
            from xgboost import DMatrix

            table = DMatrix(table, enable_categorical=True)
        try:
            return getattr(self.source, method)(table) if self._is_estimator else self.source(table)
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
            raise WhyproofError(
                f"the {self.kind} failed on {len(rows)} row(s), given as {_FORMS[self.form]}, "
                f"with {cause}. It must take the columns of data in that form."
            ) from error

    def __repr__(self) -> str:
        return f"<BlackBox {self.kind}: {len(self.labels)} features>"


def _fitted_labels(source: Any) -> tuple[Hashable, ...] | None:
    """The columns that the source was fitted on, unless it has none or has made them up."""
    labels = getattr(source, "feature_names_in_", None)
    if labels is None and (library := type(source).__module__.partition(".")[0]) in _NAMES_IN:
        labels = getattr(source, _NAMES_IN[library], None)
        labels = labels() if callable(labels) else labels
    if labels is None:
        return None
    is_sklearn = type(source).__module__.startswith("sklearn.")
    is_numbered = all(label in (str(at), f"Column_{at}") for at, label in enumerate(labels))
    return None if is_numbered and not is_sklearn else tuple(labels)


def _respelled(labels: tuple[Hashable, ...], data: Any) -> tuple[Hashable, ...]:
    """The labels as `data` has them. LightGBM writes their spaces as underscores."""
    frame = as_frame(data, wanted=())
    given = [] if frame is None else frame.columns.tolist()
    spelled = {str(each).replace(" ", "_"): each for each in given} | {each: each for each in given}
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


def _classes(source: Any) -> tuple[Hashable, ...] | None:
    classes = getattr(source, "classes_", None)
    if classes is None or len(classes) == 0:
        return None
    if np.ndim(classes[0]):
        raise WhyproofError(
            "the classifier has several targets; pass a function of a frame that returns the "
            "probabilities of one."
        )
    return tuple(np.asarray(classes).tolist())
