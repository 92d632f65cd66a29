"""The Explainer's call for interactions, and what it refuses."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from whyproof.attribution.games.outputs import ModelOutput, model_output
from whyproof.attribution.games.structural import StructuralGames
from whyproof.attribution.interactions import as_matrices, pair_count
from whyproof.attribution.references.reference import Reference
from whyproof.attribution.references.standard import TreePath, as_reference
from whyproof.calls.attributing import Attributor
from whyproof.errors import UnsupportedModel, WhyproofError
from whyproof.model.blackbox import BlackBox
from whyproof.results.interactions import Interactions
from whyproof.settings import Settings

#: The most numbers in one result: 1 GiB. Computing it takes about half as much again.
MOST_NUMBERS = 2**27


class InteractionRequest:
    """The checked arguments of `Explainer.interactions`, but for the rows."""

    def __init__(
        self,
        settings: Settings,
        reference: Reference | None,
        groups: Mapping[str, Sequence[str]] | None,
    ) -> None:
        output = _additive_score(settings)
        self._groups, self.players = groups, settings.grouping(groups)
        self.reference = as_reference(reference, output)
        if not self.reference.has_tree_kernels:
            raise WhyproofError(
                f"interactions are computed exactly, and {type(self.reference).__name__} gives "
                "only estimates; use wp.TreePath(), wp.Background(), wp.Independent() or "
                "wp.Uniform()."
            )
        model = output.linear_model or output.sum_of_leaves
        assert model is not None
        if not isinstance(self.reference, TreePath):
            _ = model.graphs  # joint trees that are too large to unfold are refused here
        self._is_linear, scored = model.terms is not None, model.decision.score_sums
        self.numbers_per_row = len(self.players.names) ** 2 * (scored.stop - scored.start)

    def check_size(self, rows: int) -> None:
        """Refuse more rows than may be held in memory together."""
        if rows * self.numbers_per_row <= MOST_NUMBERS:
            return
        most, remedy = MOST_NUMBERS // self.numbers_per_row, "join features with groups"
        if most:
            remedy = (
                f"take at most {most:,} rows at a time, {remedy}, or write them to a file with "
                "whyproof.batch.Batch or the command `whyproof interactions`"
            )
        raise WhyproofError(
            f"the interactions of {rows:,} row(s) and {len(self.players.names):,} features are "
            f"{rows * self.numbers_per_row:,} numbers, and memory holds at most {MOST_NUMBERS:,} "
            f"(1 GiB); {remedy}."
        )

    def answer(self, attributor: Attributor, X: Any) -> Interactions:
        """See `Explainer.interactions`."""
        rows = attributor.settings.model.layout.rows(X)
        self.check_size(len(rows))
        attribution = attributor.attribute(rows, self.reference, groups=self._groups)
        values = np.atleast_3d(attribution.values)
        if self._is_linear or len(rows) == 0:  # each term of a linear model has one feature
            indices = np.zeros((len(rows), pair_count(values.shape[1]), values.shape[2]))
        else:
            games = attributor.score_games(self.reference, self.players)
            indices = cast(StructuralGames, games).pair_indices(rows)
        matrices = as_matrices(indices, values)
        return Interactions(
            matrices if attribution.output_labels else matrices[..., 0], attribution
        )


def _additive_score(settings: Settings) -> ModelOutput:
    """The model's score, if it is a sum of leaves or of terms."""
    kind = settings.model.kind
    if isinstance(settings.model, BlackBox):
        raise UnsupportedModel(
            f"interactions need the model's structure, and this {kind} is a black box; use "
            f"attribute and plot_dependence(feature, color) instead: {settings.model.refusal}"
        )
    output = model_output(settings, "score")
    if output.sum_of_leaves is None and not (output.linear_model and output.is_score):
        raise UnsupportedModel(
            f"interactions need a score that is a sum of trees, and the {output.method} of this "
            f"{kind} is not one; explain each of its members, or use attribute."
        )
    return output
