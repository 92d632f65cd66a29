"""From a linear model's terms to its `Model`: the graphs, the rounding margin and the notes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools
from whyproof.model.decision.rule import DecisionRule
from whyproof.model.features import CategoricalFeature, Feature
from whyproof.model.linear.terms import Terms
from whyproof.model.linear.trees import term_trees

#: The most categories of one weighted column. The tests of its tree take 50 MB then.
MOST_CATEGORIES = 20_000


def linear_parts(
    features: Sequence[Feature], terms: Terms, decision: DecisionRule, is_exact: bool = False
) -> dict[str, Any]:
    """The fields of a `Model` that follow from its terms.

    `is_exact` says that no product and no partial sum is rounded. The leaves of a sloped feature
    are NaN, so that nothing can take them for its terms.
    """
    counts, is_sloped = np.diff(terms.first_cells), terms.slope_of >= 0
    is_weighted: Bools = np.logical_or.reduceat(terms.steps.any(axis=1), terms.first_cells[:-1])
    tested = np.flatnonzero(is_weighted | is_sloped)
    for feature in (features[at] for at in tested.tolist()):
        if isinstance(feature, CategoricalFeature) and len(feature.categories) > MOST_CATEGORIES:
            raise UnsupportedModel(
                f"column {feature.name!r} has {len(feature.categories):,} categories, and the "
                f"limit for a linear model is {MOST_CATEGORIES:,}; merge the rare ones."
            )
    leaves = np.where(is_sloped.repeat(counts)[:, None], np.nan, terms.steps)
    graphs = term_trees(features, tested, leaves[(is_weighted | is_sloped).repeat(counts)])
    decision = replace(decision, sum_error=0.0 if is_exact else float(terms.error(0.0)))
    return {"stored": graphs, "decision": decision, "terms": terms}
