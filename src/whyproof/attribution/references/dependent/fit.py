"""The distribution of some rows: the scale of each column, and a mixture that joins them."""

import numpy as np

from whyproof.attribution.references.dependent.columns import NO_STATE, column_scales
from whyproof.attribution.references.dependent.mixture import Observations, fit_mixture
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Floats
from whyproof.model.blackbox import BlackBox
from whyproof.model.model import Model
from whyproof.model.rows import Rows

#: The fewest rows, and the most features and features with scores.
FEWEST_ROWS, MOST_FEATURES, MOST_SCORES = 30, 1000, 200
#: A fit takes at most so many rows. Wide tables get fewer, down to the second number, so that
#: rows times features squared stays under the third.
MOST_ROWS, MOST_WIDE_ROWS, MOST_PRODUCTS = 20_000, 4000, 2**24
#: Keeps our random streams apart from `default_rng(0)` and the like, which may have made the data.
STREAM = 0x5EED_D1CE_0F17


def random_stream(purpose: str, seed: int = 0) -> np.random.Generator:
    """The same numbers each time, and other ones for another purpose or seed."""
    key = STREAM, *purpose.encode()
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Fit:
    """The joint distribution of the features in `rows`. It depends on nothing else.

    Attributes
    ----------
    positions
        The rows that were fitted. The `scales` count rows among these.
    first_state, scored
        Where each feature's states start in the mixture, and the features that have scores.
    description
        In words, without any value of the rows.
    """

    def __init__(self, model: Model | BlackBox, rows: Rows) -> None:
        rng, width = random_stream("fit"), len(model.feature_names)
        most = int(np.clip(MOST_PRODUCTS // width**2, MOST_WIDE_ROWS, MOST_ROWS))
        self.positions = np.sort(rng.permutation(len(rows))[:most])
        fitted = rows.take(self.positions)
        self.scales = column_scales(model, fitted)
        self.scored = np.flatnonzero([scale.has_scores for scale in self.scales])
        if len(self.scored) > MOST_SCORES:
            raise _too_wide(f"{len(self.scored):,} columns of many numbers", MOST_SCORES)
        self.first_state = np.cumsum([0, *(len(scale.state_rows) for scale in self.scales)])
        # Equal numbers are spread over their ranks, or a component would shrink onto them.
        seen = self.encode(fitted, rng.random((width, len(fitted))))
        self.mixture = fit_mixture(seen, int(self.first_state[-1]), rng)
        components = len(self.mixture.log_weights)
        some = f"{len(fitted):,} drawn from " * (len(fitted) < len(rows))
        self.description = (
            f"Unknown features are drawn from a mixture of {components} "
            f"component{'s' * (components > 1)}, fitted to {some}{len(rows):,} rows, with "
            f"{len(self.scored):,} of {width:,} columns as numbers and any others as categories."
        )

    def encode(self, rows: Rows, within_ties: Floats | None = None) -> Observations:
        """The rows as the mixture sees them. A value that tells nothing has `NO_STATE`."""
        encoded = [
            scale.encode(rows.columns[at], 0.5 if within_ties is None else within_ties[at])
            for at, scale in enumerate(self.scales)
        ]
        states, scores = (np.column_stack(each) for each in zip(*encoded, strict=True))
        states = np.where(states == NO_STATE, NO_STATE, states + self.first_state[:-1])
        return Observations(scores.take(self.scored, axis=1), states.astype(np.int32))


def check_size(reference: str, model: Model | BlackBox, rows: Rows) -> None:
    """Refuse too few rows or too many features."""
    if len(rows) < FEWEST_ROWS:
        raise WhyproofError(
            f"{reference} has {len(rows)} row(s), too few to learn how features go together; give "
            f"at least {FEWEST_ROWS}, and thousands if you can, or use wp.Background()."
        )
    if len(model.feature_names) > MOST_FEATURES:
        raise _too_wide(f"{len(model.feature_names):,} features", MOST_FEATURES)


def _too_wide(what: str, most: int) -> WhyproofError:
    return WhyproofError(
        f"the model has {what}, and a distribution is fitted for at most {most:,}; use "
        "wp.Background(), with groups for the features that go together."
    )
