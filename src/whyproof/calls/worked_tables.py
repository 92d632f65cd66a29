"""The Explainer's worked tables: every step from the definitions, for a small model and one row."""

from collections.abc import Hashable, Iterable, Iterator
from fractions import Fraction
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd

from whyproof.attribution.orderings.ordering import Ordering, as_ordering
from whyproof.attribution.references.reference import Reference
from whyproof.calls.attributing import Attributor
from whyproof.calls.reasoning import Reasoner
from whyproof.errors import WhyproofError, check_count
from whyproof.model.arrays import Cells
from whyproof.reasons.rules.cell_values import CellValues

#: The most features of `subset_table` and of `contribution_table`.
MOST_SUBSET_FEATURES, MOST_COALITION_FEATURES = 16, 12
#: The most lines of `adversarial_table`.
MOST_POINTS = 200_000

Names = tuple[str, ...]


class WorkedTables:
    """The tables of "Refutation of Shapley Values for XAI - Additional Evidence", for any model."""

    def __init__(self, attributor: Attributor, reasoner: Reasoner) -> None:
        self.settings, self._attributor, self._reasoner = attributor.settings, attributor, reasoner

    def subset_table(self, row: Any) -> pd.DataFrame:
        """See `Explainer.subset_table`."""
        names = self._few_features("subset_table", MOST_SUBSET_FEATURES, "reasons and contrasts")
        search = self._reasoner.subject(row).start_search()
        sufficient: dict[Names, bool] = {}
        for fixed in _subsets(names):
            search.query.deadline.restart()
            is_implied = any(sufficient[part] for part in _one_fewer(fixed))
            sufficient[fixed] = is_implied or search.is_sufficient(
                self._reasoner.chosen(fixed, "features")
            )
        can_change = {
            free: not sufficient[tuple(name for name in names if name not in free)]
            for free in sufficient
        }
        marks = {
            "sufficient": sufficient,
            "reason": _minimal(sufficient),
            "can_change": can_change,
            "contrast": _minimal(can_change),
        }
        columns = {name: list(marked.values()) for name, marked in marks.items()}
        return pd.DataFrame({"features": list(sufficient), **columns})

    def adversarial_table(self, row: Any, within: int | None) -> pd.DataFrame:
        """See `Explainer.adversarial_table`."""
        if within is not None:
            check_count("within", within, 0)
        model = self.settings.structure("adversarial_table")
        subject = self._reasoner.subject(row, listed_for="adversarial_table")
        names = model.feature_names
        query = subject.start_search().query
        options = list(map(subject.cell_values, range(len(names))))
        points = _points_near(options, len(names) if within is None else within)
        changed = [tuple(compress(names, line)) for line in (points != subject.cells).tolist()]
        adversarial = np.array(
            [query.is_witness(p[subject.scope.tested]) for p in points], np.bool_
        )
        flipping = set(compress(changed, adversarial))
        can_change: dict[Names, bool] = {}
        for free in sorted(set(changed), key=len):
            can_change[free] = free in flipping or any(map(can_change.get, _one_fewer(free)))
        is_contrast, distance = _minimal(can_change), np.array(list(map(len, changed)))
        columns = {
            "prediction": subject.scope.prover.model.predict_cells(
                np.ascontiguousarray(points[:, subject.scope.features])
            ),
            "changed": changed,
            "distance": distance,
            "adversarial": adversarial,
            "minimal": adversarial & [is_contrast[free] for free in changed],
            "smallest": adversarial & (distance == distance[adversarial].min(initial=len(names))),
        }
        values = model.frame(list(map(_values_in, options, points.T)))
        return pd.DataFrame(columns, index=pd.MultiIndex.from_frame(values))

    def contribution_table(
        self,
        row: Any,
        reference: Reference | None,
        ordering: Ordering | None,
        output: str,
        target: Hashable,
        exact: bool,
    ) -> pd.DataFrame:
        """See `Explainer.contribution_table`."""
        names = self._few_features("contribution_table", MOST_COALITION_FEATURES, "attribute")
        game = self._attributor.game(row, reference, output, None, target).to_frame(exact)
        average = dict(zip(map(frozenset, game["known"]), game["prediction"], strict=True))
        weights = _step_weights(as_ordering(ordering), names, bool(exact))
        never = Fraction(0) if exact else 0.0
        lines = []
        for feature in names:
            for coalition in _subsets(tuple(name for name in names if name != feature)):
                before, after = (average[frozenset(s)] for s in (coalition, (*coalition, feature)))
                gain, weight = after - before, weights.get((coalition, feature), never)
                lines.append((feature, coalition, before, after, gain, weight, weight * gain))
        columns = ["feature", "coalition", "before", "after", "contribution", "weight", "weighted"]
        return pd.DataFrame(lines, columns=columns)

    def _few_features(self, table: str, most: int, instead: str) -> Names:
        if len(self.settings.model.feature_names) > most:
            raise WhyproofError(
                f"{table} lists every set of features, for at most {most} features, and this "
                f"model has {len(self.settings.model.feature_names)}; use {instead}."
            )
        return self.settings.model.feature_names


def _subsets(names: Names) -> Iterator[Names]:
    return (subset for size in range(len(names) + 1) for subset in combinations(names, size))


def _one_fewer(names: Names) -> Iterable[Names]:
    return combinations(names, len(names) - 1) if names else ()


def _minimal(holds: dict[Names, bool]) -> dict[Names, bool]:
    """For a property that supersets keep: where it holds, and no longer without any one member."""
    return {each: holds[each] and not any(map(holds.get, _one_fewer(each))) for each in holds}


def _points_near(options: list[CellValues], within: int) -> Cells:
    """The cells of the points that leave the row in at most `within` features, sorted."""
    points, distance = np.zeros((1, 0), dtype=np.int32), np.zeros(1, dtype=np.int64)
    for each in options:
        cells = np.flatnonzero(each.cells).astype(np.int32)
        widths = np.where(distance < within, len(cells), 1)
        if widths.sum() > MOST_POINTS:
            raise WhyproofError(
                f"adversarial_table would have more than {MOST_POINTS:,} points; pass a small "
                "within=, narrow the domain, or use contrasts."
            )
        source = np.arange(len(points)).repeat(widths)
        rank = np.arange(len(source)) - (widths.cumsum() - widths)[source]
        column = np.where(distance[source] < within, cells[rank], np.int32(each.cell))
        points = np.column_stack([points[source], column])
        distance = distance[source] + (column != each.cell)
    return points


def _values_in(options: CellValues, cells: Cells) -> list[Any]:
    value_of = {cell: options.value_in(cell) for cell in np.unique(cells).tolist()}
    return [value_of[cell] for cell in cells.tolist()]


def _step_weights(ordering: Ordering, names: Names, exact: bool) -> dict[tuple[Names, str], Any]:
    """The chance that a feature comes right after a coalition, where it is not zero."""
    lattice = ordering.bind(names).lattice(2 ** len(names), exact)
    assert lattice is not None
    coalitions = [tuple(compress(names, line)) for line in lattice.known.tolist()]
    taken = zip(lattice.before, lattice.player, lattice.weight.tolist(), strict=True)
    return {(coalitions[before], names[player]): weight for before, player, weight in taken}
