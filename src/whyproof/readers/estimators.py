"""Which reader takes which estimator or booster."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.model import Model
from whyproof.readers import catboost, lightgbm, scikit, xgboost
from whyproof.readers.classes import library_class
from whyproof.readers.hints import refuse_missing
from whyproof.readers.trees import Damaged

#: Each reader, and an attribute that only a fitted estimator has.
_SCIKIT: dict[str, tuple[Callable[[Any], Model], str]] = {
    "DecisionTreeClassifier": (scikit.read_forest, "tree_"),
    "DecisionTreeRegressor": (scikit.read_forest, "tree_"),
    "RandomForestClassifier": (scikit.read_forest, "estimators_"),
    "RandomForestRegressor": (scikit.read_forest, "estimators_"),
    "ExtraTreesClassifier": (scikit.read_forest, "estimators_"),
    "ExtraTreesRegressor": (scikit.read_forest, "estimators_"),
    "GradientBoostingClassifier": (scikit.read_gradient_boosting, "estimators_"),
    "GradientBoostingRegressor": (scikit.read_gradient_boosting, "estimators_"),
    "HistGradientBoostingClassifier": (scikit.read_histogram_boosting, "_predictors"),
    "HistGradientBoostingRegressor": (scikit.read_histogram_boosting, "_predictors"),
    "AdaBoostClassifier": (scikit.read_adaboost, "estimators_"),
}
_KNOWN = {
    *(("sklearn", name) for name in _SCIKIT),
    *(("xgboost", name) for name in ("XGBClassifier", "XGBRanker", "XGBModel", "Booster")),
    *(("lightgbm", name) for name in ("LGBMClassifier", "LGBMRanker", "LGBMModel", "Booster")),
    *(("catboost", f"CatBoost{task}") for task in ("Classifier", "Regressor", "Ranker", "")),
}
_WHY_NOT = {"AdaBoostRegressor": "predicts a weighted median of its trees, which is not a sum"}


def read_estimator(source: Any, missing: float | None = None, data: Any = None) -> Model:
    """The model of one fitted estimator or booster, not yet compared with it.

    `missing` is XGBoost's argument of that name. `data` holds rows as the estimator takes them,
    and supplies the names and labels that its library does not keep.
    """
    key = library_class(source, _KNOWN)
    if key is None:
        name = getattr(source, "__name__", type(source).__name__)
        why = _WHY_NOT.get(name, "is not a model that whyproof reads")
        raise UnsupportedModel(
            f"{name} {why}; use a tree, forest or boosted model of scikit-learn, XGBoost, "
            "LightGBM or CatBoost."
        )
    library, name = key
    if not _is_fitted(source, library, name):
        raise WhyproofError(f"this {type(source).__name__} is not fitted; call fit first.")
    try:
        if library == "xgboost":
            return xgboost.read_object(source, name, missing, data)
        refuse_missing(missing, type(source).__name__)
        if library == "lightgbm":
            return lightgbm.read_object(source, name, data)
        if library == "catboost":
            return catboost.read_object(source, name, data)
        return _SCIKIT[name][0](source)
    except (Damaged, AttributeError, LookupError) as error:
        raise UnsupportedModel(
            f"this {type(source).__name__} cannot be read ({error}); fit it again with the "
            f"installed {library}, or update whyproof."
        ) from error


def _is_fitted(source: Any, library: str, name: str) -> bool:
    if library == "sklearn":
        return hasattr(source, _SCIKIT[name][1])
    if library == "catboost":
        return source.is_fitted()
    if (library, name) == ("xgboost", "Booster"):
        with suppress(ValueError):  # an empty booster fails to answer
            return source.num_features() > 0
        return False
    return name == "Booster" or source.__sklearn_is_fitted__()
