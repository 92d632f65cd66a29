"""optbinning's `Scorecard`, which predicts as a Pipeline of its binning and its estimator does."""

from typing import Any

from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.readers.library import copy_with, library_class, overrides


def is_scorecard(source: Any) -> bool:
    """Whether it is one. A subclass that predicts by methods of its own is refused."""
    return library_class(source, {("optbinning", "Scorecard")}) is not None


def binning_step(card: Any) -> Any:
    """The card's `BinningProcess`, set to treat special and missing values as the card asks."""
    if not card._is_fitted:
        raise WhyproofError("this Scorecard is not fitted; call fit first.")
    base = next(kind for kind in type(card).__mro__[::-1] if kind.__name__ == "Scorecard")
    if overrides(card, base, "_transform"):
        raise UnsupportedModel(
            f"{type(card).__name__} overrides _transform of Scorecard; pass a plain Scorecard."
        )
    process = card.binning_process_
    asked = {"metric_special": card._metric_special, "metric_missing": card._metric_missing}
    own = process.binning_transform_params or {}
    settings = {name: asked | own.get(name, {}) for name in process.variable_names}
    return copy_with(process, binning_transform_params=settings)
