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
        key = (package_of(base), base.__name__)
        if key in known:
            for method in _PREDICTING:
                if overrides(source, base, method):
                    raise UnsupportedModel(
                        f"{type(source).__name__} overrides {method} of {base.__name__}, so its "
                        f"trees may not be what predicts; pass a plain {base.__name__}."
                    )
            return key
    return None


def library_of(estimator: Any) -> str:
    """The library of an estimator or booster that has a reader."""
    packages = map(package_of, type(estimator).__mro__)
    return next(name for name in packages if name in ("xgboost", "lightgbm", "catboost", "sklearn"))


def package_of(kind: type) -> str:
    """The top-level package that defines a class."""
    return str(kind.__module__).partition(".")[0]


def overrides(source: Any, base: type, method: str) -> bool:
    """Whether `source` has a method of this name that it does not take from `base`."""
    return method in vars(source) or _owner(type(source), method) != _owner(base, method)


def _owner(kind: type, method: str) -> type | None:
    return next((base for base in kind.__mro__ if method in vars(base)), None)
