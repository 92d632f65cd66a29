"""Every name that `import whyproof` offers."""

from whyproof.errors import BadValue, TimeLimit, UnsupportedModel, WhyproofError
from whyproof.model.model import Model

__all__ = ["BadValue", "Model", "TimeLimit", "UnsupportedModel", "WhyproofError"]
