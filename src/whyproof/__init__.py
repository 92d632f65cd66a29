"""Explain tabular models with proofs.

Public names are imported on first use, so that the command line starts quickly.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whyproof.public import *  # noqa: F403

__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name == "__all__" or not name.startswith("_"):
        public = import_module("whyproof.public")
        if name == "__all__" or name in public.__all__:
            setattr(sys.modules[__name__], name, getattr(public, name))
            return getattr(public, name)
    raise AttributeError(f"module 'whyproof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})
