"""Which library's reader takes an object or a file."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from whyproof.discrete.json_reading import parse_discrete
from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.model import Model
from whyproof.readers.catboost import CatBoost
from whyproof.readers.interpret import Interpret
from whyproof.readers.library import Library, ModelFile, library_class, package_of
from whyproof.readers.lightgbm import LightGBM
from whyproof.readers.linear import LinearModels
from whyproof.readers.node_arrays import Damaged, require
from whyproof.readers.sklearn import ScikitLearn
from whyproof.readers.sklearn.thresholds import with_wrappers_threshold
from whyproof.readers.sklearn.wrappers import Unwrapped
from whyproof.readers.xgboost import XGBoost

LIBRARIES: dict[str, Library] = {
    each.package: each for each in (XGBoost(), LightGBM(), CatBoost(), Interpret(), ScikitLearn())
}
LIBRARIES["sklearn.linear_model"] = LinearModels()

_CLASSES = {(each.package, name): each for each in LIBRARIES.values() for name in each.classes}
_WHY_NOT = {"AdaBoostRegressor": "predicts a weighted median of its trees, which is not a sum"}
#: What Python raises when a document lacks a part, or holds one of the wrong type or size.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def library_of(source: Any) -> Library:
    """The library of an estimator or booster. One that has no reader is refused."""
    return _recognise(source)[0]


def column_names(source: Any) -> list[str] | None:
    """The columns that an object was trained on, if it tells, even if it cannot be read."""
    if (names := getattr(source, "feature_names_in_", None)) is not None:
        return list(names)
    library = LIBRARIES.get(package_of(type(source)))
    return None if library is None else library.column_names(source)


def refuse_missing(missing: float | None, kind: str) -> None:
    """Refuse a number for missing values, for a model that has no such setting."""
    if missing is not None and not pd.isna(missing):
        raise WhyproofError(f"missing is for XGBoost models, not for this {kind}; leave it out.")


def read_estimator(source: Any, missing: float | None = None, data: Any = None) -> Model:
    """The model of one fitted estimator or booster, not yet compared with it.

    `data` holds rows as the estimator takes them, and supplies the labels that it does not keep.
    """
    kind, (library, base) = type(source).__name__, _recognise(source)
    if not library.is_fitted(source, base):
        raise WhyproofError(f"this {kind} is not fitted; call fit first.")
    if not library.takes_missing_number:
        refuse_missing(missing, kind)
    try:
        return library.read_object(source, base, missing, data)
    except (Damaged, AttributeError, LookupError) as error:
        raise UnsupportedModel(
            f"this {kind} cannot be read ({error}); fit it again with the "
            f"installed {library.package}, or update whyproof."
        ) from error


def read_final(parts: Unwrapped, missing: float | None, data: Any) -> Model:
    """The model of the final estimator, under the threshold of its wrapper if it has one."""
    model = read_estimator(parts.final, missing, data)
    if parts.threshold is None:
        return model
    return with_wrappers_threshold(model, parts.threshold, library_of(parts.final))


def read_file(path: Path, missing: float | None, data: Any) -> Model:
    """The model in a file that holds no Python objects. Every error names the file."""
    try:
        return _read_content(ModelFile(path.read_bytes()), missing, data)
    except Damaged as error:
        problem = str(error)
    except WhyproofError as error:
        kind = UnsupportedModel if isinstance(error, UnsupportedModel) else WhyproofError
        raise kind(f"{path}: {error}") from None
    except OSError as error:
        raise WhyproofError(f"{path} cannot be read: {error.strerror}; check the file.") from None
    except json.JSONDecodeError as error:
        raise WhyproofError(
            f"{path} is damaged: its JSON is cut off or invalid at line {error.lineno}, column "
            f"{error.colno} ({error.msg}). Correct it there, or save the model again."
        ) from None
    except RecursionError:
        problem = "it is nested too deeply"
    except KeyError as error:
        problem = f"the entry {str(error)[:80]} is absent, or is not one that is known"
    except _MALFORMED:
        problem = "an entry has the wrong type or size"
    raise WhyproofError(f"{path} is damaged: {problem}. Save or copy the model again.")


def _recognise(source: Any) -> tuple[Library, str]:
    if (key := library_class(source, _CLASSES)) is None:
        name = getattr(source, "__name__", type(source).__name__)
        why = _WHY_NOT.get(name, "is not a model that whyproof reads")
        raise UnsupportedModel(
            f"{name} {why}; use a linear, tree, forest or boosted model of scikit-learn, XGBoost, "
            "LightGBM or CatBoost, or an explainable boosting machine."
        )
    return _CLASSES[key], key[1]


def _read_content(file: ModelFile, missing: float | None, data: Any) -> Model:
    """Files are told apart by their content, and binary ones before anything is decoded."""
    require(file.content and not file.content.isspace(), "it is empty")
    binary = (each for each in LIBRARIES.values() if file.content.startswith(each.binary_starts))
    text = (each for each in LIBRARIES.values() if each.wrote(file))
    if library := next(chain(binary, text), None):
        if not library.takes_missing_number:
            refuse_missing(missing, f"{library.title} model")
        return library.read_file(file, missing, data)
    if file.document.get("format") == "whyproof-model" or file.document.keys() & {"nodes", "root"}:
        refuse_missing(missing, "discrete classifier")
        return parse_discrete(file.text)
    raise WhyproofError(
        "this is not a model file that whyproof reads; save the model with save_model as XGBoost "
        "JSON or UBJ, LightGBM text, or CatBoost .cbm or JSON, or an EBM with to_json. A discrete "
        "classifier is plain JSON that starts with {, without comments."
    )
