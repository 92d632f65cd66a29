"""Scores that tie, but for last digits which depend on the number of rows."""

from itertools import product

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import whyproof as wp


def test_tied_scores_are_cited_in_column_order_alone_and_among_many_rows():
    X = pd.DataFrame(product([0, 1], repeat=6), columns=list("abcdef"))
    tree = DecisionTreeClassifier(random_state=0).fit(X, X.sum(axis=1) >= 3)
    explainer, many = wp.Explainer(tree, X), pd.concat([X] * 16, ignore_index=True)
    together = explainer.audit(many, top=2).findings.drop(
        columns=["max_irrelevant", "min_relevant"]
    )
    for at in range(0, len(X), 3):
        row = X.iloc[at]
        alone = explainer.audit(X[at : at + 1], top=2).findings[together.columns]
        assert alone.equals(together[at : at + 1])
        assert alone["cited"][at] == tuple(row.index[row == (row.sum() >= 3)][:2])
