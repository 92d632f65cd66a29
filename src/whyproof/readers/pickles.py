"""Estimators saved with skops, pickle or joblib. Nothing else in whyproof unpickles."""

from pathlib import Path
from typing import Any

from whyproof.errors import WhyproofError


def load_object(path: Path, trust_pickle: bool = False) -> Any:
    """The estimator in a .skops file, or in a pickle or joblib file that the user trusts."""
    if Path(path).suffix.lower() == ".skops":
        import skops.io

        return skops.io.load(path)
    if not trust_pickle:
        raise WhyproofError(f"{path} is a pickle, which can run code; pass --trust-pickle.")
    import joblib

    return joblib.load(path)
