"""Which features are in some reason, which is the same as in some contrast."""

from contextlib import suppress

from whyproof.errors import TimeLimit
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.family import Mask, members


class RelevanceSearch:
    """Decides the candidates of `evidence`.

    Attributes
    ----------
    pivots
        For each relevant candidate, a flipping set that no longer flips without it.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.undecided: Mask = evidence.everything
        self.necessary: Mask = 0
        self.pivots: dict[int, Mask] = {}

    def run(self) -> None:
        """Decide all that time allows."""
        evidence = self.evidence
        with suppress(TimeLimit):
            for k in range(evidence.count):
                if evidence.flip(1 << k) is not None:
                    self.necessary |= 1 << k
                    self.undecided &= ~(1 << k)
                    self.pivots[k] = 1 << k
            from whyproof.reasons.enumeration import MinimalSets

            for contrast in MinimalSets(evidence, reasons=False):
                for k in members(contrast & self.undecided):
                    self.pivots[k] = contrast
                self.undecided &= ~contrast
                if not self.undecided:
                    break
            self.undecided = 0
