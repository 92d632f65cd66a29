"""A model with an offset as it is called in production, through each library's own arguments."""

from dataclasses import dataclass

import catboost as cb
import lightgbm as lgb
import numpy as np
import xgboost as xgb
from scipy import special


@dataclass(eq=False)
class Production:
    """An `estimator` or Pipeline, whose frames also hold the `offset` column or columns."""

    estimator: object
    offset: str | list[str]

    @property
    def classes_(self):
        return self.estimator.classes_

    def fit(self, frame, y):
        """Steps see no offset, and the last one gets it under its library's name."""
        if hasattr(self.estimator, "steps"):
            self.estimator[:-1].fit(frame.drop(columns=self.offset), y)
        final, X, offset = self._parts(frame)
        names = {"xgboost": "base_margin", "lightgbm": "init_score", "catboost": "baseline"}
        final.fit(X, y, **{names[type(final).__module__.split(".")[0]]: offset})
        return self

    def score(self, frame):
        final, X, offset = self._parts(frame)
        if isinstance(final, xgb.XGBModel):
            return final.predict(X, base_margin=offset, output_margin=True).astype(float)
        if isinstance(final, lgb.LGBMModel):
            return final.predict(X, raw_score=True) + offset
        return final.predict(self._pool(frame), prediction_type="RawFormulaVal")

    def probability(self, frame):
        """Of the second class, or of each of more."""
        final, X, offset = self._parts(frame)
        if isinstance(final, lgb.LGBMModel):
            scores = self.score(frame)
            return special.expit(scores) if scores.ndim == 1 else special.softmax(scores, axis=1)
        if isinstance(final, xgb.XGBModel):
            shares = final.predict_proba(X, base_margin=offset).astype(float)
        else:
            shares = final.predict_proba(self._pool(frame))
        return shares[:, 1] if shares.shape[1] == 2 else shares

    def predict_proba(self, frame):
        shares = self.probability(frame)
        return np.column_stack([1 - shares, shares]) if shares.ndim == 1 else shares

    def predict(self, frame):
        final, X, offset = self._parts(frame)
        if isinstance(final, xgb.XGBModel):
            return final.predict(X, base_margin=offset)
        if isinstance(final, cb.CatBoost):
            return final.predict(self._pool(frame)).ravel()
        if isinstance(final, lgb.LGBMRegressor):
            return np.exp(self.score(frame)) if final.objective == "poisson" else self.score(frame)
        shares = self.probability(frame)
        return final.classes_[1 * (shares > 0.5) if shares.ndim == 1 else shares.argmax(axis=1)]

    def _parts(self, frame):
        final, X = self.estimator, frame.drop(columns=self.offset)
        if hasattr(final, "steps"):
            final, X = final[-1], final[:-1].transform(X)
        return final, X, frame[self.offset].to_numpy(dtype=float)

    def _pool(self, frame):
        final, X, offset = self._parts(frame)
        return cb.Pool(X, cat_features=final.get_cat_feature_indices(), baseline=offset)
