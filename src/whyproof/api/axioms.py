"""What `check_axioms` finds."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from whyproof.api.game import Game


@dataclass(frozen=True)
class Counterexample:
    """One game, or two that the axiom relates, the features at fault, and the fault in words."""

    games: tuple["Game", ...]
    features: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Verdict:
    """False if the search refuted the axiom. True is evidence for it, and no proof."""

    counterexample: Counterexample | None

    def __bool__(self) -> bool:
        return self.counterexample is None

    def __repr__(self) -> str:
        return "no counterexample found" if self else f"refuted: {self.counterexample}"


@dataclass(frozen=True, repr=False)
class Axioms:
    """A verdict on each axiom; true if none is refuted.

    Attributes
    ----------
    local_accuracy
        The values add up to the change from knowing nothing to knowing all.
    consistency
        If none of a feature's marginal contributions falls, neither does its value.
    symmetry
        Two features with the same marginal contributions get the same value.
    anonymity
        Renaming features only renames their values.
    """

    local_accuracy: Verdict
    consistency: Verdict
    symmetry: Verdict
    anonymity: Verdict

    def __bool__(self) -> bool:
        return all(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return "\n".join(f"{field.name}: {getattr(self, field.name)!r}" for field in fields(self))
