"""Estimators saved with skops, pickle or joblib. Nothing else in whyproof unpickles."""

from functools import cache
from pathlib import Path
from typing import Any

from whyproof.errors import WhyproofError, listing

#: What the supported models hold beyond the types that skops itself trusts, by module. None of
#: them runs code from the file. Trees are checked by the readers before anything predicts.
_SAFE = {
    "catboost.core": "CatBoost CatBoostClassifier CatBoostRanker CatBoostRegressor",
    "collections": "OrderedDict defaultdict",
    "functools": "partial",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMModel LGBMRanker LGBMRegressor",
    "numpy": "dtype number",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif f_regression r_regression",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": (
        "HalvingGridSearchCV HalvingRandomSearchCV"
    ),
    "sklearn.model_selection._split": (
        "GroupKFold GroupShuffleSplit KFold PredefinedSplit RepeatedKFold RepeatedStratifiedKFold "
        "ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit"
    ),
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "sklearn.utils.validation": "check_array",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBRFClassifier XGBRFRegressor XGBRanker XGBRegressor",
}


def load_object(path: Path, trust_pickle: bool = False) -> Any:
    """The estimator in a .skops file, or in a pickle or joblib file that the user trusts."""
    is_skops = path.suffix.lower() == ".skops"
    if not is_skops and not trust_pickle:
        raise WhyproofError(
            f"{path} is a pickle or joblib file, and opening one can run any code. If you trust "
            "its author, pass --trust-pickle (in Python, wp.load(path, trust_pickle=True))."
        )
    try:
        return _load_skops(path) if is_skops else _load_pickle(path)
    except WhyproofError:
        raise
    except ImportError as error:
        package = (error.name or "the package").partition(".")[0]
        raise WhyproofError(
            f"{path} needs a package that cannot be imported ({error}); install {package} in the "
            "version that saved it."
        ) from error
    except Exception as error:  # a damaged file makes these libraries raise almost anything
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise WhyproofError(
            f"{path} is damaged, is no {'skops' if is_skops else 'pickle or joblib'} file, or "
            f"comes from other library versions ({cause}); save the model again."
        ) from error


def _load_pickle(path: Path) -> Any:
    import joblib

    return joblib.load(path)


def _load_skops(path: Path) -> Any:
    import skops.io

    content = path.read_bytes()  # once, so that what is loaded is what was inspected
    if not content:
        raise EOFError("the file is empty")
    needed = skops.io.get_untrusted_types(data=content)
    if unknown := sorted(set(needed) - _safe_types()):
        raise WhyproofError(
            f"{path} holds {listing(unknown)}, which whyproof does not know to be safe. If you "
            "trust its author, open it with skops.io.load and pass the estimator."
        )
    return skops.io.loads(content, trusted=needed)


@cache
def _safe_types() -> set[str]:
    from sklearn.metrics import get_scorer, get_scorer_names

    metrics = [get_scorer(name)._score_func for name in get_scorer_names()]
    listed = {f"{module}.{name}" for module, names in _SAFE.items() for name in names.split()}
    return listed | {f"{metric.__module__}.{metric.__name__}" for metric in metrics}
