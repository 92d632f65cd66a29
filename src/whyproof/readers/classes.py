"""Recognising a library's classes without importing the library."""

from collections.abc import Container
from typing import Any

from whyproof.errors import UnsupportedModel

#: The methods through which the libraries' predictions pass.
_PREDICTING = (
    "predict",
    "predict_proba",
    "decision_function",
    "inplace_predict",
    "_raw_predict",
    "_raw_predict_init",
    "_predict",
    "_validate_X_predict",
    "_preprocess_X",
    "_get_iteration_range",
)


def library_class(source: Any, known: Container[tuple[str, str]]) -> tuple[str, str] | None:
    """The (library, class name) in `known` that `source` is an instance of, or `None`.

    An instance that predicts by methods of its own is refused.
    """
    for base in type(source).__mro__:
        key = (str(base.__module__).partition(".")[0], base.__name__)
        if key in known:
            for method in _PREDICTING:
                if method in vars(source) or _owner(type(source), method) != _owner(base, method):
                    raise UnsupportedModel(
                        f"{type(source).__name__} overrides {method} of {base.__name__}, so its "
                        f"trees may not be what predicts; pass a plain {base.__name__}."
                    )
            return key
    return None


def _owner(kind: type, method: str) -> type | None:
    return next((base for base in kind.__mro__ if method in vars(base)), None)
