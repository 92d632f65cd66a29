"""A sparse matrix gets the answers of its dense twin, and is never made dense as a whole."""

import tracemalloc

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import whyproof as wp
from whyproof.model import encoder

SOURCES = {
    "xgboost": xgboost.XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=6, num_leaves=6, n_jobs=1, verbose=-1),
    "forest": RandomForestClassifier(4, max_depth=3, random_state=0),
    "linear": LogisticRegression(),
}


def counts(rows, columns, dtype=np.float64):
    """Six columns that matter, of which one is full and one stores zeros, and then empty ones."""
    rng = np.random.default_rng(0)
    values = rng.integers(1, 5, size=(rows, 6)) * (rng.random((rows, 6)) < 0.6)
    values[:, 0] += 1
    X = sparse.csr_matrix(values.astype(dtype))
    X.data[(X.indices == 1) & (X.data == 1)] = 0
    X.resize(rows, columns)
    return X, (values @ [1, -1, 1, 1, -1, 1] > 4).astype(int)


def dense_twin(X, kind):
    dense, entries = np.full(X.shape, np.nan if kind == "xgboost" else 0.0), X.tocoo()
    dense[entries.row, entries.col] = entries.data
    return dense


@pytest.mark.parametrize("kind", SOURCES)
def test_answers_in_blocks_are_those_for_dense_rows(monkeypatch, kind):
    monkeypatch.setattr(encoder, "BLOCK_CELLS", 7 * 8)
    X, y = counts(200, 8)
    source, dense = SOURCES[kind].fit(X, y), dense_twin(X, kind)
    ours, twin = (wp.Explainer(source, data, domain="data") for data in (X, dense))
    for rows in X, X.tocsc(), X[:1], X[:8]:
        assert (ours.model.predict(rows) == source.predict(rows)).all()
    assert len(ours.model.predict(X[:0])) == 0
    pd.testing.assert_series_equal(ours.flips(X[:16], ["x2"]), twin.flips(dense[:16], ["x2"]))
    codes, expected = ours.reason_codes(X[:16], only=1), twin.reason_codes(dense[:16], only=1)
    pd.testing.assert_frame_equal(codes, expected)
    assert codes.attrs == expected.attrs
    for at in range(4):
        row = slice(at, at + 1)
        assert repr(ours.why(X[row])) == repr(twin.why(dense[row]))
        assert repr(ours.recourse(X[row])) == repr(twin.recourse(dense[row]))


def test_a_bad_value_is_named_by_its_row_among_all(monkeypatch):
    monkeypatch.setattr(encoder, "BLOCK_CELLS", 7 * 8)
    X, y = counts(200, 8)
    explainer = wp.Explainer(SOURCES["forest"].fit(X, y), X)
    X[150, 0] = np.inf
    for call in (
        explainer.model.predict,
        explainer.reason_codes,
        lambda X: explainer.flips(X, ["x2"]),
    ):
        with pytest.raises(wp.WhyproofError, match=r"row 150.*inf"):
            call(X)


def test_large_integers_are_rounded_as_lightgbm_rounds_them():
    values = 2**24 + np.arange(200) % 8
    X = sparse.csr_matrix(np.column_stack([values, values % 2, 0 * values]))
    source = SOURCES["lightgbm"].fit(X.astype(float), values > 2**24 + 2)
    model = wp.load(source)
    expected = source.booster_.predict(X.toarray(), raw_score=True)
    assert np.allclose(model.score(X), expected)
    assert np.allclose(model.score(model.layout.rows(X).take(slice(3, 9))), expected[3:9])


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "linear"])
def test_memory_does_not_grow_with_absent_entries(monkeypatch, kind):
    monkeypatch.setattr(encoder, "BLOCK_CELLS", 50_000)
    X, y = counts(20_000, 250, np.int64)
    source = SOURCES[kind].fit(X[:300].astype(float), y[:300])

    def ask(X):
        explainer = wp.Explainer(source, X, domain="data", n_jobs=1)
        explainer.model.predict(X)
        explainer.why(X[:1]).rule.matches(X)
        explainer.recourse(X[:1])
        explainer.rule_of_thumb(X[:1])

    ask(X[:300])  # loads the kernels
    tracemalloc.start()
    try:
        ask(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * X.shape[0] * X.shape[1]


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array])
def test_an_entry_in_several_parts_is_refused(form):
    X, y = counts(200, 8)
    source = SOURCES["lightgbm"].fit(X, y)
    model = wp.Explainer(source).model
    parts = form(sparse.csr_matrix(([2.0, 2.0, 1.0], [0, 0, 3], [0, 3]), shape=(1, 8)))
    with pytest.raises(wp.WhyproofError, match=r"several parts.*sum_duplicates"):
        model.predict(parts)
    unsorted = sparse.csr_matrix(([1.0, 4.0], [3, 0], [0, 2]), shape=(1, 8))
    parts.sum_duplicates()
    assert model.predict(parts) == model.predict(unsorted) == source.predict(unsorted)
