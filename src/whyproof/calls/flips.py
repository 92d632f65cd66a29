"""For each row: whether changing only some features can change its prediction."""

from typing import Any

import numpy as np
import pandas as pd

from whyproof.calls.claim_arguments import varied_features
from whyproof.calls.reasoning import Reasoner
from whyproof.errors import TimeLimit, Undecided, WhyproofError
from whyproof.model.rows import as_frame
from whyproof.runtime.threads import run_tasks


def flips(reasoner: Reasoner, X: Any, features: Any) -> pd.Series:
    """See `Explainer.flips`. Rows that are alike to the model share one search."""
    settings, model = reasoner.settings, reasoner.model
    kept = np.delete(model.feature_names, varied_features(settings, features)).tolist()
    rows, grouping = model.layout.rows(X), settings.grouping(None)
    reasoner.prepare(grouping)
    cells, fixed = model.encode(rows), reasoner.chosen(kept, "features")
    _, firsts, kinds = np.unique(
        model.row_keys(rows), axis=0, return_index=True, return_inverse=True
    )

    def can_flip(at: int) -> bool | None:
        try:
            if model.has_slopes or model.decision.has_margin:  # only a sure example counts
                return reasoner.counterexample(rows.take(slice(at, at + 1)), kept) is not None
            search = reasoner.search_at(rows, cells, at, grouping)
            return None if search is None else search.query.witness(~fixed) is not None
        except (TimeLimit, Undecided):
            return None

    found = run_tasks(can_flip, firsts.tolist(), settings.n_jobs, "Finding flips")
    return pd.Series(pd.array(found, "boolean")[kinds.ravel()], rows.index, name="flips")


def flip_rates(reasoner: Reasoner, X: Any, features: Any, by: Any) -> pd.DataFrame:
    """See `Explainer.flip_rates`."""
    layout, frame = reasoner.model.layout, as_frame(X)
    rows = layout.rows(X)
    if not pd.api.types.is_hashable(by):
        if np.ndim(by) != 1 or len(by) != len(rows):
            raise WhyproofError("by must name a column of X, or give one value for each row.")
        values = pd.Series(by).reset_index(drop=True)
    elif frame is not None and by in frame.columns:
        values = frame[by].reset_index(drop=True)
    else:
        values = pd.Series(rows.columns[layout.position_of(by, "by")], name=by)
    return rates_by(flips(reasoner, X, features).reset_index(drop=True), values)


def rates_by(found: pd.Series, values: pd.Series) -> pd.DataFrame:
    """For each of the values: its rows, those that flip or are undecided, and the share that do."""
    marks = pd.DataFrame({"rows": 1, "flips": found.fillna(False), "undecided": found.isna()})
    table = marks.astype(int).groupby(values, dropna=False, observed=True).sum()
    return table.assign(rate=table["flips"] / table["rows"])
