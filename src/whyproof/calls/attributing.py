"""The Explainer's calls that attribute."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from whyproof.attribution.games.offset_games import OffsetGames
from whyproof.attribution.games.outputs import ModelOutput, model_output
from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.orderings.ordering import Ordering, as_ordering
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.references.reference import Reference
from whyproof.attribution.references.standard import as_reference
from whyproof.errors import check_count
from whyproof.model.grouping import Grouping
from whyproof.model.offsets import OffsetModel, awaits_offset
from whyproof.results.attribution import Attribution
from whyproof.results.game import Game, ModelGame
from whyproof.settings import Settings

#: The prepared games that one explainer keeps.
KEPT_GAMES = 4
NOT_COVERED = "Standard errors cover the sampling, but not the error of that fit."


class _Request(NamedTuple):
    """The checked arguments of `attribute`, and what follows from them for any rows."""

    reference: Reference
    ordering: Ordering
    plan: OrderPlan
    games: RowGames


class Attributor:
    """Shapley values of one model under any reference and ordering."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._outputs: dict[str, ModelOutput] = {}
        self._kept: dict[Hashable, RowGames] = {}
        self._plain_requests: dict[str, _Request] = {}  # by output, with the default arguments
        self._fits: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves out what has been prepared."""
        return type(self), (self.settings,)

    def attribute(
        self,
        X: Any,
        reference: Reference | None = None,
        ordering: Ordering | None = None,
        output: str = "score",
        groups: Mapping[str, Sequence[str]] | None = None,
        exact: bool = False,
        samples: int | None = None,
        seed: int = 0,
    ) -> Attribution:
        """See `Explainer.attribute`."""
        if samples is not None:
            check_count("samples", samples, 1)
        check_count("seed", seed, 0)
        rows = self.settings.model.layout.rows(X)
        is_plain = reference is ordering is groups is None and not exact and isinstance(output, str)
        if not is_plain or (request := self._plain_requests.get(output)) is None:
            request = self._request(reference, ordering, output, groups, bool(exact))
            if is_plain:
                self._plain_requests[output] = request
        reference, ordering, plan, games = request
        explained, players = games.setup.output, games.setup.players
        values, base, errors, orders = games.attribute(rows, plan, samples, seed)
        base_values = np.empty((len(values), values.shape[2]), dtype=base.dtype)
        base_values[:] = base
        labels = explained.labels(values.shape[2]) if values.shape[2] > 1 else ()
        if values.shape[2] == 1:
            values, base_values = values[..., 0], base_values[:, 0]
            errors = None if errors is None else errors[..., 0]
        return Attribution(
            values=values,
            base_values=base_values,
            standard_errors=errors,
            feature_names=players.names,
            reference=reference,
            ordering=ordering,
            output=output,
            method=explained.method,
            output_labels=labels,
            classes=self.settings.model.classes,
            groups=dict(players.groups) or None,
            samples=orders,
            rows=rows.copy(),
            class_names=self.settings.class_names,
            fit=games.fit and f"{games.fit} {NOT_COVERED}",
        )

    def _request(
        self, reference: Any, ordering: Any, output: str, groups: Any, exact: bool
    ) -> _Request:
        ordering, players = as_ordering(ordering), self.settings.grouping(groups)
        players.refuse_members(ordering.names, type(ordering).__name__)
        plan = ordering.bind(players.names)
        reference = as_reference(reference, self._output(output))
        return _Request(reference, ordering, plan, self._games(reference, output, players, exact))

    def game(
        self,
        row: Any,
        reference: Reference | None,
        output: str,
        groups: Mapping[str, Sequence[str]] | None,
        target: Hashable,
    ) -> Game:
        """See `Explainer.game`."""
        rows, players = self.settings.model.layout.row(row), self.settings.grouping(groups)
        reference = as_reference(reference, self._output(output))
        games = partial(self._games, reference, output, players)
        holds_rows = self.settings.data is not None or reference.takes_rows
        return ModelGame(games, rows, self.settings.class_names.label(target), holds_rows)

    def score_games(self, reference: Reference, players: Grouping) -> RowGames:
        """The games of the score in floats, without any offset."""
        plain = self._without_offset if awaits_offset(self.settings.model) else self
        return plain._games(reference, "score", players, exact=False)

    @cached_property
    def _without_offset(self) -> "Attributor":
        model = cast(OffsetModel, self.settings.model)
        plain = Attributor(replace(self.settings, model=model.without_offset))
        plain._fits = self._fits
        return plain

    def _games_of(self, reference: Reference, setup: GameSetup, model: OffsetModel) -> RowGames:
        output = model_output(replace(self.settings, model=model), setup.output.name)
        return reference.games(replace(setup, output=output))

    def _output(self, name: str) -> ModelOutput:
        if not isinstance(name, str) or name not in self._outputs:
            self._outputs[name] = model_output(self.settings, name)
        return self._outputs[name]

    def _games(self, reference: Reference, output: str, players: Grouping, exact: bool) -> RowGames:
        """The reference's games, as an earlier call prepared them if its key says that it can."""
        setup = GameSetup(self._output(output), players, exact, self._fits)
        if awaits_offset(model := self.settings.model):
            plain = self._without_offset._games(reference, output, players, exact)
            return OffsetGames(setup, model, plain, partial(self._games_of, reference, setup))
        if (own_key := reference.key(setup)) is None:
            return reference.games(setup)
        key = own_key, output, players.groups, exact
        if (games := self._kept.get(key)) is None:
            games = reference.games(setup)
            if len(self._kept) >= KEPT_GAMES:
                self._kept.clear()
            self._kept[key] = games
        return games
