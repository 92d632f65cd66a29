"""Every search about one row, on features and cells."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyproof.model.arrays import Bools, Cells
from whyproof.model.model import Model
from whyproof.reasons.enumeration import MinimalSets
from whyproof.reasons.evidence import Evidence
from whyproof.reasons.oracle import Question
from whyproof.reasons.relevance import RelevanceSearch

MEASURES = ("frequency", "responsibility", "sufficiency")


class Sufficient(NamedTuple):
    """Features that force the prediction, and whether they are proved minimal, and cheapest."""

    features: Bools
    minimal: bool
    optimal: bool = False


class Flip(NamedTuple):
    """A witness, and whether the features that it changes are proved minimal, and cheapest."""

    point: Cells
    minimal: bool
    optimal: bool = False


class Verdicts(NamedTuple):
    """Each feature is relevant, irrelevant or undecided.

    Attributes
    ----------
    proofs
        For each relevant feature: a witness such that every contrast among its changes holds
        the feature, or a smallest reason that holds it.
    """

    relevant: Bools
    irrelevant: Bools
    undecided: Bools
    necessary: Bools
    proofs: Mapping[int, Cells | Sufficient]


class Search:
    """Searches that share one question and what it has shown. One thread uses it."""

    def __init__(self, model: Model, question: Question) -> None:
        self.model, self.question = model, question

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.question, self.question.may_matter)

    def is_sufficient(self, fixed: Bools) -> bool:
        """Whether fixing these features forces the prediction. Raises `TimeLimit`."""
        return self.question.witness(~fixed) is None

    def reason(self) -> Sufficient:
        """A reason; when time is up, a sufficient set."""
        nothing = np.zeros(len(self.question.row), dtype=np.bool_)
        freed = self.question.free_in_order(nothing, self.question.support_order())
        return Sufficient(~freed.free, freed.finished)

    def counterexample(self, fixed: Bools) -> Cells | None:
        """A witness that keeps these features. `None` is a proof. Raises `TimeLimit`."""
        point = self.question.witness(~fixed)
        if point is None:
            return None
        return self.question.pull_back(point, self.question.support_order())

    def contrast(self, keep: Bools, prices, within) -> Flip | None:
        evidence = Evidence(self.question, self.question.may_matter & ~keep)
        flipping = evidence.flip(evidence.everything)
        if flipping is None:
            return None
        found = evidence.contrast_within(flipping)
        return Flip(evidence.points[found.mask], found.minimal)

    def contrast_among(self, point: Cells) -> Flip:
        """A contrast among the features that a witness changes."""
        evidence = Evidence(self.question, point != self.question.row)
        found = evidence.contrast_within(evidence.record(point))
        return Flip(evidence.points[found.mask], found.minimal)

    def reasons(self) -> Iterator[Sufficient]:
        """All reasons. Each step may raise `TimeLimit`, and can then be tried again."""
        evidence = self._evidence
        masks = MinimalSets(evidence, reasons=True)
        return map(lambda mask: Sufficient(evidence.bools(mask), True), masks)

    def contrasts(self) -> Iterator[Flip]:
        """All contrasts. Each step may raise `TimeLimit`, and can then be tried again."""
        evidence = self._evidence
        masks = MinimalSets(evidence, reasons=False)
        return map(lambda mask: Flip(evidence.points[mask], True), masks)

    def relevance(self) -> Verdicts:
        """Which features are in some reason, as far as time allows."""
        evidence = self._evidence
        search = RelevanceSearch(evidence)
        search.run()
        relevant = evidence.bools(sum(1 << k for k in search.pivots))
        undecided = evidence.bools(search.undecided)
        proofs = {int(evidence.features[k]): evidence.points[m] for k, m in search.pivots.items()}
        necessary = evidence.bools(search.necessary)
        return Verdicts(relevant, ~relevant & ~undecided, undecided, necessary, proofs)
