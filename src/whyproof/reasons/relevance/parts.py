"""Listing the contrasts whose witnesses lie in one part of the domain.

A part is a box that need not hold the row. Where it lacks the row's cell, all its points change the
feature. As in `enumeration`, a SAT solver proposes a set with those features that no evidence
covers, but the prover is asked only about the part's points that change nothing else. Either it
finds a witness, and so a new flipping set, or the set and its subsets are excluded for this part.

Take a witness in the part whose changes are a contrast. That set is never excluded, no sufficient
set rules it out, and it holds no flipping set but itself. So once nothing is left to propose, it
is among the known flipping sets.

A narrow part holds far fewer sets than the domain, and the prover refutes each much sooner.
"""

import numpy as np

from whyproof.prover.box import Box
from whyproof.reasons.enumeration import Unexplored
from whyproof.reasons.evidence import Evidence


class PartListing:
    """Lists one part at a time. What it has excluded holds on while the parts only shrink."""

    def __init__(self, evidence: Evidence, unexplored: Unexplored) -> None:
        self._evidence, self._unexplored = evidence, unexplored
        self._own = evidence.query.box(evidence.bools(0))
        self._part = self._own
        self._switch = self._changed = self._kept = 0

    def turn_to(self, part: Box) -> None:
        """Go on in another part, in which only candidates lack the row's cell."""
        evidence, own, first_words = self._evidence, self._own.words, part.space.first_words
        if not self._switch or (part.words & ~self._part.words).any():
            self._switch = self._unexplored.new_switch(replacing=self._switch)
        can_stay = np.bitwise_or.reduceat(part.words & own, first_words) != 0
        can_change = np.bitwise_or.reduceat(part.words & ~own, first_words) != 0
        per_unit, self._part = evidence.query.scope.per_unit, part
        self._changed = evidence.mask(per_unit(~can_stay))
        self._kept = evidence.mask(~per_unit(can_change))

    def explore(self) -> bool:
        """Settle one more set, or say that none is left. Raises `TimeLimit`."""
        evidence, query = self._evidence, self._evidence.query
        if (free := self._unexplored.propose(self._changed, self._kept, self._switch)) is None:
            return False
        is_free = query.scope.per_feature(evidence.bools(free))
        if evidence.flip_in(self._own.taking(is_free, self._part)) is None:
            self._unexplored.exclude(free, self._switch)
        return True
