"""Arrow's integers, in which pandas drops the fraction of a number that it writes."""

import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import whyproof as wp


def test_a_fill_with_a_fraction_is_refused_and_the_remedy_works():
    imputer = pytest.importorskip("feature_engine.imputation").ArbitraryNumberImputer(2.5)
    X = pd.DataFrame({"count": [1, 2, 3, 9]}, dtype="int64[pyarrow]")
    source = make_pipeline(imputer, LinearRegression()).fit(X, [1, 2, 3, 9])
    with pytest.raises(wp.UnsupportedModel, match=r"2\.5.*astype\('float64'\)"):
        wp.load(source, data=X)
    gap = pd.DataFrame({"count": [None]}, dtype="float64")
    model = wp.load(source, data=X.astype("float64"))
    assert model.predict(gap) == pytest.approx(source.predict(gap))
