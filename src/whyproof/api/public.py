"""Every name that `import whyproof` offers."""

from whyproof.api.answers import Contrast, Reason, Relevance, Rule
from whyproof.api.attribution import Attribution
from whyproof.api.audit import Audit
from whyproof.api.axioms import Axioms, check_axioms
from whyproof.api.comparison import Comparison
from whyproof.api.drawing import plot_model
from whyproof.api.explainer import Explainer
from whyproof.api.game import Game
from whyproof.attribution.orderings import Ordering, Orders, Precedence, Rates, Symmetric, Tiers
from whyproof.attribution.references import Background, Independent, TreePath, Uniform
from whyproof.audit.families import Family, LinearForm
from whyproof.errors import BadValue, TimeLimit, UnsupportedModel, WhyproofError
from whyproof.model.discrete import conflicting_rows, from_function, from_table, points
from whyproof.model.discrete_json import read_discrete as from_dict
from whyproof.model.domain import DomainStatement
from whyproof.model.model import Model
from whyproof.readers.load import load
from whyproof.reasons.conditions import Categories, Interval

__all__ = [
    "Attribution",
    "Audit",
    "Axioms",
    "Background",
    "BadValue",
    "Categories",
    "Comparison",
    "Contrast",
    "DomainStatement",
    "Explainer",
    "Family",
    "Game",
    "Independent",
    "Interval",
    "LinearForm",
    "Model",
    "Ordering",
    "Orders",
    "Precedence",
    "Rates",
    "Reason",
    "Relevance",
    "Rule",
    "Symmetric",
    "Tiers",
    "TimeLimit",
    "TreePath",
    "Uniform",
    "UnsupportedModel",
    "WhyproofError",
    "check_axioms",
    "conflicting_rows",
    "from_dict",
    "from_function",
    "from_table",
    "load",
    "plot_model",
    "points",
]
