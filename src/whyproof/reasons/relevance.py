"""Which features are in some reason, which is the same as in some contrast.

A feature is relevant exactly if some set flips with it and not without it. So every flipping set
that meets a sufficient set in just one feature proves that feature relevant.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from whyproof.errors import TimeLimit
from whyproof.model.arrays import Bools
from whyproof.model.model import Model
from whyproof.reasons.cheapest import smallest_reason_with
from whyproof.reasons.contrasts import tree_contrasts
from whyproof.reasons.enumeration import Unexplored
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.family import Mask, members
from whyproof.reasons.read_once import ReadOnce, has_dag


class Decisions(NamedTuple):
    """Candidates with `proofs` are relevant, and the rest irrelevant unless `undecided`."""

    undecided: Mask
    necessary: Mask
    proofs: dict[int, Mask]


class RelevanceSearch:
    """Decides the candidates. A proof is a flipping set that no longer flips without its own."""

    def __init__(self, model: Model, allowed: Sequence[Bools], evidence: Evidence) -> None:
        self._model, self._allowed, self._evidence = model, allowed, evidence
        self._undecided = evidence.everything
        self._necessary = 0
        self._proofs: dict[int, Mask] = {}

    def run(self) -> Decisions:
        """Decide all that time allows. A relevant candidate's necessity is always decided."""
        evidence = self._evidence
        with suppress(TimeLimit):
            if (contrasts := tree_contrasts(evidence)) is not None:
                for contrast in contrasts:
                    self._credit(contrast, contrast)
            else:
                for k in range(evidence.count):
                    if evidence.flip(1 << k) is not None:
                        self._credit(1 << k, 1 << k)
                if self._undecided:
                    self._read_dag() if has_dag(self._model) else self._explore()
            self._undecided = 0
        return Decisions(self._undecided, self._necessary, self._proofs)

    def _credit(self, relevant: Mask, flipping: Mask) -> None:
        for k in members(relevant & self._undecided):
            self._proofs[k] = flipping
        self._undecided &= ~relevant
        if flipping.bit_count() == 1:
            self._necessary |= flipping

    def _read_dag(self) -> None:
        evidence = self._evidence
        sufficiency = ReadOnce(self._model, self._allowed, evidence).sufficiency()
        for k, reason in sufficiency.smallest_holding().items():
            if self._undecided >> k & 1:
                flipping = evidence.flip(evidence.everything & ~reason | 1 << k)
                assert flipping is not None
                self._credit(1 << k, flipping)

    def _explore(self) -> None:
        evidence = self._evidence
        unexplored = Unexplored(evidence)
        while self._undecided and (free := unexplored.propose()) is not None:
            flipping = evidence.flip(free)
            if flipping is None:
                reason = evidence.reason_within(evidence.everything & ~free).proved()
                for k in members(reason & self._undecided):
                    self._credit(1 << k, evidence.flip(evidence.everything & ~reason | 1 << k))
            else:
                contrast = evidence.contrast_within(flipping).proved()
                self._credit(contrast, contrast)


def smallest_relevance(evidence: Evidence, first: Mask) -> Decisions:
    """Decide the candidates when only reasons as small as `first` count. These are the proofs."""
    size, undecided, common = first.bit_count(), evidence.everything, first
    proofs = dict.fromkeys(members(first), first)
    with suppress(TimeLimit):
        for k in [*members(first), *members(undecided & ~first)]:
            if common >> k & 1 or k not in proofs:
                other = smallest_reason_with(evidence, size, k, held=k not in proofs)
                if other is not None:
                    common &= other
                    proofs = dict.fromkeys(members(other), other) | proofs
            undecided &= ~(1 << k)
    undecided &= ~sum(1 << k for k in proofs) | common
    decided = {k: reason for k, reason in proofs.items() if not undecided >> k & 1}
    return Decisions(undecided, common & ~undecided, decided)
