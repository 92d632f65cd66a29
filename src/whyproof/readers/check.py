"""The comparison of a model with the object that it was read from."""

from typing import Any

from whyproof.model.model import Model


def check_against_source(model: Model, source: Any) -> None:
    """Refuse a model that disagrees with its source on probes around its thresholds."""
