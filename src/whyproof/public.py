"""Every name that `import whyproof` offers."""

from whyproof.attribution.orderings.ordering import (
    Ordering,
    Orders,
    Precedence,
    Rates,
    Symmetric,
    Tiers,
)
from whyproof.attribution.references.dependent.conditional import Causal, Conditional
from whyproof.attribution.references.standard import Background, Independent, TreePath, Uniform
from whyproof.audit.families import Family, LinearForm
from whyproof.calls.drawing import plot_model
from whyproof.discrete.building import conflicting_rows, from_function, from_table, points
from whyproof.discrete.json_reading import read_discrete as from_dict
from whyproof.errors import BadValue, TimeLimit, Undecided, UnsupportedModel, WhyproofError
from whyproof.explainer import Explainer
from whyproof.model.domain import DomainStatement
from whyproof.model.model import Model
from whyproof.readers.load import load
from whyproof.reasons.rules.conditions import Categories, Interval
from whyproof.results.answers import Contrast, Reason, Relevance, Rule
from whyproof.results.attribution import Attribution
from whyproof.results.audit import Audit
from whyproof.results.axioms import Axioms, check_axioms
from whyproof.results.check import Check
from whyproof.results.comparison import Comparison
from whyproof.results.game import Game
from whyproof.results.interactions import Interactions
from whyproof.results.recourse import Option, Options
from whyproof.results.rule_of_thumb import RuleOfThumb
from whyproof.results.strength import Strength
from whyproof.runtime.precompiling import compile_kernels

__all__ = [
    "Attribution",
    "Audit",
    "Axioms",
    "Background",
    "BadValue",
    "Categories",
    "Causal",
    "Check",
    "Comparison",
    "Conditional",
    "Contrast",
    "DomainStatement",
    "Explainer",
    "Family",
    "Game",
    "Independent",
    "Interactions",
    "Interval",
    "LinearForm",
    "Model",
    "Option",
    "Options",
    "Ordering",
    "Orders",
    "Precedence",
    "Rates",
    "Reason",
    "Relevance",
    "Rule",
    "RuleOfThumb",
    "Strength",
    "Symmetric",
    "Tiers",
    "TimeLimit",
    "TreePath",
    "Undecided",
    "Uniform",
    "UnsupportedModel",
    "WhyproofError",
    "check_axioms",
    "compile_kernels",
    "conflicting_rows",
    "from_dict",
    "from_function",
    "from_table",
    "load",
    "plot_model",
    "points",
]
