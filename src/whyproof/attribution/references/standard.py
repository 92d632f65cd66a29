"""The references whose stand-ins depend on nothing that is known, and the default among them.

Each only states its distribution (see `attribution.stand_ins`). The games are then solved from the
model's structure if the output is a sum of leaves, and are otherwise evaluated on mixes of rows.
"""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whyproof.attribution.games.additive import AdditiveGames
from whyproof.attribution.games.mixing import MixingGames
from whyproof.attribution.games.outputs import ModelOutput
from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.games.sloped import SlopedGames
from whyproof.attribution.games.structural import StructuralGames
from whyproof.attribution.games.term_mixer import SlopeMixer, TermMixer
from whyproof.attribution.mixers import Mixer
from whyproof.attribution.references.reference import Reference, ReferenceFromRows
from whyproof.attribution.stand_ins import Covers, Marginals, WeightedRows, totals_by_group
from whyproof.errors import WhyproofError, listing


@dataclass(frozen=True)
class Uniform(Reference):
    """Unknown features are independent and uniform over their values.

    It needs a finite domain, and is the default for discrete classifiers.
    """

    has_tree_kernels = True

    def checked(self, output: ModelOutput) -> Self:
        """Refuse a black box."""
        _refuse_black_box(self, output)
        return self

    def games(self, setup: GameSetup) -> RowGames:
        """Each cell weighs as much as the number of values that the domain has in it."""
        domain = setup.output.settings.domain
        if endless := [values.feature.name for values in domain if values.counts() is None]:
            raise WhyproofError(
                f"Uniform needs finitely many values for {listing(endless)}; list them in the "
                "Explainer's domain=, or use wp.Independent(rows) or wp.Background(rows)."
            )
        mixer = setup.output.mixer(None)
        counts = [np.array(each, dtype=np.int64) for each in mixer.cell_weights(domain)]
        return _games_under(Marginals(counts), setup, mixer)


@dataclass(frozen=True)
class TreePath(Reference):
    """At a test of an unknown feature, the branches are averaged by their training weight.

    It applies to the additive score of trained trees, for which it is the default, as in XGBoost
    and shap. Branches count equally where a node has no weight. A split that CatBoost computes from
    several columns is followed only if all of them are known.
    """

    has_tree_kernels = True

    def checked(self, output: ModelOutput) -> Self:
        """Refuse anything but the additive score of trained trees."""
        _refuse_black_box(self, output)
        if output.is_discrete:
            raise WhyproofError(
                "TreePath needs the training weights of trees, and a discrete classifier has none; "
                "use wp.Uniform() or wp.Background(rows)."
            )
        if output.linear_model is not None:
            raise WhyproofError(
                "TreePath needs the training weights of trees, and a linear model has none; use "
                "wp.Background(), which gives each term's difference from its mean."
            )
        if not output.is_score:
            raise WhyproofError(
                f"TreePath applies to the additive score only, and the {output.name} of this "
                f"{output.settings.model.kind} is not that; use wp.Background(), or output='score'."
            )
        if not output.settings.structure("TreePath").has_tree_paths:
            raise WhyproofError(
                "TreePath is not defined for a model that has kept no training weights, nor where "
                "CatBoost's splits of several columns are among other trees; use wp.Background()."
            )
        return self

    def games(self, setup: GameSetup) -> RowGames:
        """These games exist only in the structure of the trees."""
        assert setup.output.sum_of_leaves is not None
        return StructuralGames(setup, setup.output.sum_of_leaves, Covers())


class _ReferenceFromCells(ReferenceFromRows):
    """Its games depend on its rows only through their cells."""

    has_tree_kernels = True

    @abstractmethod
    def _stand_ins(self, rows: WeightedRows, mixer: Mixer) -> WeightedRows | Marginals: ...

    def games(self, setup: GameSetup) -> RowGames:
        rows = self.read_rows(setup.output.settings)
        mixer = setup.output.mixer(rows)
        if isinstance(mixer, TermMixer) and setup.output.is_score:  # only each term's mean counts
            columns, counts = mixer.encode_columns(rows), self.counts(rows, setup.exact)
            totals = [totals_by_group(column, counts) for column in columns]
            return _games_under(Marginals(totals), setup, mixer)
        cells, counts = mixer.encode(rows), self.counts(rows, setup.exact)
        if not counts.all():
            cells, counts = cells[counts > 0], counts[counts > 0]
        return _games_under(self._stand_ins(WeightedRows(cells, counts), mixer), setup, mixer)

    def key(self, setup: GameSetup) -> Hashable:
        if self.rows is None and self.weights is None:
            return type(self)
        if self.rows is not None and not setup.output.has_cells:
            return None  # it has no cells to recognise the rows by
        rows = self.read_rows(setup.output.settings)
        cells = None if self.rows is None else setup.output.mixer(rows).encode(rows).tobytes()
        counts = self.counts(rows, setup.exact)
        return type(self), cells, tuple(counts) if counts.dtype == object else counts.tobytes()


class Background(_ReferenceFromCells):
    """Unknown features come together from one background row, averaged over all the rows.

    It applies to every model and output.

    Parameters
    ----------
    rows
        By default the explainer's `data`. A single row is a baseline. The result of `shap.kmeans`
        brings its own weights.
    weights
        A number of at least 0 for each row, in the rows' order. Only their proportions matter.
    """

    def _stand_ins(self, rows: WeightedRows, mixer: Mixer) -> WeightedRows:
        return rows


class Independent(_ReferenceFromCells):
    """Each unknown feature is drawn on its own from its column of `rows`.

    It applies to every model and output.

    Parameters
    ----------
    rows, weights
        As for `Background`.
    """

    def _stand_ins(self, rows: WeightedRows, mixer: Mixer) -> Marginals:
        columns = zip(rows.cells.T, mixer.cell_counts, strict=True)
        return Marginals([totals_by_group(column, rows.counts, size) for column, size in columns])


def as_reference(given: Any, output: ModelOutput) -> Reference:
    """A `reference` argument, checked, with `None` for the output's default."""
    if given is None:
        has_paths = output.is_score and output.settings.structure("TreePath").has_tree_paths
        return Uniform() if output.is_discrete else TreePath() if has_paths else Background()
    if not isinstance(given, Reference):
        raise WhyproofError(
            f"reference is of type {type(given).__name__}; give wp.Background(rows), "
            "wp.Independent(rows), wp.TreePath(), wp.Uniform(), wp.Conditional() or wp.Causal(...)."
        )
    return given.checked(output)


def _games_under(stand_ins: WeightedRows | Marginals, setup: GameSetup, mixer: Mixer) -> RowGames:
    if isinstance(mixer, TermMixer) and setup.output.is_score and isinstance(stand_ins, Marginals):
        return AdditiveGames(setup, mixer, stand_ins)
    if isinstance(mixer, SlopeMixer) and setup.output.is_score:
        return SlopedGames(setup, mixer, stand_ins)
    if (model := setup.output.sum_of_leaves) is not None and model.has_graphs:
        return StructuralGames(setup, model, stand_ins)
    return MixingGames(setup, mixer, stand_ins)


def _refuse_black_box(reference: Reference, output: ModelOutput) -> None:
    if output.is_black_box:
        raise WhyproofError(
            f"{reference!r} needs the model's structure, and this is a black box; "
            "use wp.Background() or wp.Independent()."
        )
