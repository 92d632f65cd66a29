"""scikit-learn's estimators. The transformers before them are read by `pipelines`."""

from functools import wraps
from typing import Any, ClassVar

import numpy as np

from whyproof.model.model import Model
from whyproof.readers.library import Library, copy_with
from whyproof.readers.sklearn import ensembles

#: By class: its reader, and an attribute that only a fitted estimator has.
_READERS = {
    "DecisionTreeClassifier": (ensembles.read_forest, "tree_"),
    "DecisionTreeRegressor": (ensembles.read_forest, "tree_"),
    "RandomForestClassifier": (ensembles.read_forest, "estimators_"),
    "RandomForestRegressor": (ensembles.read_forest, "estimators_"),
    "ExtraTreesClassifier": (ensembles.read_forest, "estimators_"),
    "ExtraTreesRegressor": (ensembles.read_forest, "estimators_"),
    "GradientBoostingClassifier": (ensembles.read_gradient_boosting, "estimators_"),
    "GradientBoostingRegressor": (ensembles.read_gradient_boosting, "estimators_"),
    "HistGradientBoostingClassifier": (ensembles.read_histogram_boosting, "_predictors"),
    "HistGradientBoostingRegressor": (ensembles.read_histogram_boosting, "_predictors"),
    "AdaBoostClassifier": (ensembles.read_adaboost, "estimators_"),
    "BaggingClassifier": (ensembles.read_bagged_trees, "estimators_"),
    "BaggingRegressor": (ensembles.read_bagged_trees, "estimators_"),
    "IsolationForest": (ensembles.read_isolation_forest, "offset_"),
}


class ScikitLearn(Library):
    """Its models exist only as objects."""

    package, title = "sklearn", "scikit-learn"
    classes = tuple(_READERS)
    refuses_sparse_nan = True
    safe_types: ClassVar = {
        "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
        "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
        "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
        "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
        "sklearn.feature_selection._univariate_selection": (
            "chi2 f_classif f_regression r_regression"
        ),
        "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
        "sklearn.model_selection._search_successive_halving": (
            "HalvingGridSearchCV HalvingRandomSearchCV"
        ),
        "sklearn.model_selection._split": (
            "GroupKFold GroupShuffleSplit KFold PredefinedSplit RepeatedKFold "
            "RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold "
            "StratifiedShuffleSplit TimeSeriesSplit"
        ),
        "sklearn.tree._tree": "Tree",
        "sklearn.utils._bunch": "Bunch",
        "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
        "sklearn.utils.validation": "check_array",
    }

    def is_fitted(self, source: Any, base: str) -> bool:
        return hasattr(source, _READERS[base][1])

    def read_object(self, source: Any, base: str, missing: float | None, data: Any) -> Model:
        return _READERS[base][0](source)

    def raw_scores(self, source: Any, X: Any, missing: float | None) -> Any:
        if hasattr(source, "_predictors"):  # histogram boosting, whose regressor may have a link
            return source._raw_predict(X)
        if hasattr(source, "offset_"):  # an isolation forest
            return -np.log2(-source.score_samples(X)) * ensembles.usual_path_length(source)
        methods = ("decision_function", "predict_proba", "predict")
        method = next(getattr(source, name) for name in methods if hasattr(source, name))
        scores = method(X)
        # `source` is a copy whose `predict` is about to ask for these scores, which take long.
        setattr(source, method.__name__, wraps(method)(lambda X: scores.copy()))
        return scores

    def quiet_copy(self, source: Any, missing: float | None) -> Any:
        return copy_with(source, verbose=0)
