"""For each row: whether changing only some features can change its prediction."""

from typing import Any

import numpy as np
import pandas as pd

from whyproof.calls.claim_arguments import varied_features
from whyproof.calls.reasoning import Reasoner
from whyproof.errors import TimeLimit, Undecided, WhyproofError
from whyproof.model.rows import Rows, as_frame
from whyproof.runtime.threads import run_tasks


def flips(reasoner: Reasoner, X: Any, features: Any) -> pd.Series:
    """See `Explainer.flips`."""
    model = reasoner.model
    kept = np.delete(model.feature_names, varied_features(reasoner.settings, features)).tolist()
    blocks = model.row_blocks(model.layout.rows(X))
    return pd.concat([_flips_in(reasoner, rows, kept) for rows in blocks])


def _flips_in(reasoner: Reasoner, rows: Rows, kept: list[str]) -> pd.Series:
    """Rows that are alike to the model share one search."""
    settings, model = reasoner.settings, reasoner.model
    grouping = settings.grouping(None)
    reasoner.prepare(grouping)
    cells, fixed = model.encode(rows), reasoner.chosen(kept, "features")
    keys = np.ascontiguousarray(model.row_keys(rows))
    as_bytes = keys.view(np.dtype((np.void, keys.itemsize * keys.shape[1])))
    _, firsts, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)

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
