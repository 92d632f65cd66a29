"""scikit-learn's linear models. `folding` restates one on the original columns of a Pipeline."""

from typing import Any, ClassVar

from whyproof.model.model import Model
from whyproof.readers.library import Library
from whyproof.readers.linear.estimators import read_linear

_CLASSIFIERS = (
    "LinearDiscriminantAnalysis LinearSVC LogisticRegression LogisticRegressionCV "
    "PassiveAggressiveClassifier Perceptron RidgeClassifier RidgeClassifierCV SGDClassifier"
)
_REGRESSORS = (
    "ARDRegression BayesianRidge ElasticNet ElasticNetCV GammaRegressor HuberRegressor Lars LarsCV "
    "Lasso LassoCV LassoLars LassoLarsCV LassoLarsIC LinearRegression LinearSVR "
    "OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV PassiveAggressiveRegressor "
    "PoissonRegressor QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor "
    "TweedieRegressor"
)


class LinearModels(Library):
    """They exist only as objects."""

    package, title = "sklearn", "scikit-learn"
    classes = (*_CLASSIFIERS.split(), *_REGRESSORS.split())
    safe_types: ClassVar = {}

    def is_fitted(self, source: Any, base: str) -> bool:
        return hasattr(source, "coef_") and hasattr(source, "intercept_")

    def read_object(self, source: Any, base: str, missing: float | None, data: Any) -> Model:
        return read_linear(source)

    def raw_scores(self, source: Any, X: Any, missing: float | None) -> Any:
        methods = ("decision_function", "_linear_predictor", "predict")
        return next(getattr(source, name) for name in methods if hasattr(source, name))(X)
