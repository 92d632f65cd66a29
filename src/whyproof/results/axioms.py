"""Checking a rule of attribution against the axioms that define the Shapley value.

The axioms are those of "The uniqueness of SHAP depends on how you handle external information".
Each is searched for a counterexample, among games that are easy to read first, then random ones.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import partial
from itertools import combinations, cycle, islice
from numbers import Rational, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyproof.attribution.games.game_tables import members, positions, read_features
from whyproof.attribution.orderings.ordering import Ordering
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.attribution.orderings.quadrature import whole_numbers
from whyproof.errors import WhyproofError, check_count, listing
from whyproof.model.arrays import Longs
from whyproof.present.notebook import Section, Table, notebook_html
from whyproof.results.game import Game

#: From a table of whole numbers to each player's value.
AttributionRule = Callable[[Longs], NDArray[Any]]

MOST_FEATURES = 10
#: Floats that differ by less than this, relative to the game's values, are equal.
TOLERANCE = 1e-9
#: The same for single precision, in which other libraries often answer.
SINGLE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Counterexample:
    """One game, or two that the axiom relates, the features at fault, and the fault in words."""

    games: tuple[Game, ...]
    features: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class AxiomVerdict:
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

    local_accuracy: AxiomVerdict
    consistency: AxiomVerdict
    symmetry: AxiomVerdict
    anonymity: AxiomVerdict

    def __bool__(self) -> bool:
        return all(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return "\n".join(f"{field.name}: {getattr(self, field.name)!r}" for field in fields(self))

    def _repr_html_(self) -> str:
        found = {field.name: getattr(self, field.name).counterexample for field in fields(self)}
        faults = [(name, each.text) for name, each in found.items() if each is not None]
        others = [(name,) for name, each in found.items() if each is None]
        refuted = Section("refuted", "By these games", Table(["Axiom", "Counterexample"], faults))
        title = "No counterexample among the games that were tried, which is no proof"
        return notebook_html(
            refuted if faults else None,
            Section("measured", title, Table(["Axiom"], others)) if others else None,
        )


def check_axioms(
    rule: Ordering | Callable[[Game], Mapping[str, Any]],
    features: Sequence[str],
    *,
    trials: int = 30,
    seed: int = 0,
) -> Axioms:
    """Search for games on which a rule breaks local accuracy, consistency, symmetry or anonymity.

    Parameters
    ----------
    rule
        An ordering, which is checked in exact arithmetic, or a function from a `Game` to a dict of
        each feature's value. It reads the game through `game.features` and `game(known)`.
    features
        The names of the games' features, at most 10.
    trials, seed
        The least number of random games for each axiom, and their seed.

    Returns
    -------
    Axioms
        Each verdict is falsy, and has a `counterexample`, where the search refuted the axiom.
    """
    check_count("trials", trials, 1)
    check_count("seed", seed, 0)
    names = read_features(features)
    if not 1 <= len(names) <= MOST_FEATURES:
        raise WhyproofError(
            f"check_axioms takes 1 to {MOST_FEATURES} features, not {len(names)}; try the "
            "rule on a few of them."
        )
    if isinstance(rule, type) or not (isinstance(rule, Ordering) or callable(rule)):
        raise WhyproofError(
            f"rule is {rule!r}; give an ordering such as wp.Symmetric(), or a function of a Game."
        )
    search = _AxiomSearch(rule, names, trials, seed)
    found = search.local_accuracy(), search.consistency(), search.symmetry(), search.anonymity()
    return Axioms(*map(AxiomVerdict, found))


def _ordering_rule(plan: OrderPlan) -> AttributionRule:
    """The exact values under an ordering, as one matrix of whole numbers for all games."""
    players = plan.player_count
    lattice = plan.lattice(2**players, exact=True)
    assert lattice is not None
    whole, common = whole_numbers(lattice.weight)
    matrix = np.zeros((players, 2**players), dtype=object)
    matrix[lattice.player, positions(lattice.known)[lattice.after]] = whole
    matrix[lattice.player, positions(lattice.known)[lattice.before]] = -whole
    return lambda table: matrix @ table.astype(object) * Fraction(1, common)


class _AxiomSearch:
    """Tries `trials` random games against each axiom, and at least one for each pair of players."""

    def __init__(self, rule: Any, names: Sequence[str], trials: int, seed: int) -> None:
        self._names = names
        self._coalitions = [members(at, names) for at in range(2 ** len(names))]
        self._rule: AttributionRule = partial(self._call, rule)
        if isinstance(rule, Ordering):
            self._rule = _ordering_rule(rule.bind([*map(str, names)]))
        self._rng = np.random.default_rng(seed)
        self._sets = np.arange(2 ** len(names))
        self._pairs = list(combinations(range(len(names)), 2))
        self._trials = max(trials, len(self._pairs), len(names))

    def local_accuracy(self) -> Counterexample | None:
        for table in (self._needing(*range(len(self._names))), *self._random_games()):
            total, change = self._rule(table).sum(), int(table[-1] - table[0])
            if _exceeds(abs(total - change), table):
                text = f"the values add up to {total}, but the prediction moves by {change}"
                return self._found((table,), (), text)
        return None

    def consistency(self) -> Counterexample | None:
        players = cycle(range(len(self._names)))
        for table, player in zip(self._random_games(), players, strict=False):
            without, has = self._sets & ~(1 << player), self._sets >> player & 1
            others, bonus = self._random_game(10)[without], np.abs(self._random_game(10))
            single = self._sets == self._rng.choice(self._sets)
            value = self._rule(table)[player]
            for change in (others, has * single, has * bonus, others + has * bonus):
                raised = table + change
                after = self._rule(raised)[player]
                if _exceeds(value - after, raised):
                    text = (
                        f"no marginal contribution of {self._names[player]!r} is lower in the "
                        f"second game, but its value falls from {value} to {after}"
                    )
                    return self._found((table, raised), (player,), text)
        return None

    def symmetry(self) -> Counterexample | None:
        for table, (a, b) in self._games_with_pairs():
            table = table[np.minimum(self._sets, self._swapped(a, b))]
            values = self._rule(table)
            if _exceeds(abs(values[a] - values[b]), table):
                text = (
                    f"{self._names[a]!r} and {self._names[b]!r} add the same to every coalition, "
                    f"but get {values[a]} and {values[b]}"
                )
                return self._found((table,), (a, b), text)
        return None

    def anonymity(self) -> Counterexample | None:
        """Swapping two names swaps their values and changes no other; swaps make any renaming."""
        for table, (a, b) in self._games_with_pairs():
            renamed = table[self._swapped(a, b)]
            before, after = self._rule(table), self._rule(renamed)
            for player, name in enumerate(self._names):
                new = {a: b, b: a}.get(player, player)
                if _exceeds(abs(before[player] - after[new]), table):
                    text = (
                        f"the second game only swaps the names {self._names[a]!r} and "
                        f"{self._names[b]!r}, but {name!r} gets {before[player]} in the first and "
                        f"{self._names[new]!r} gets {after[new]} in the second"
                    )
                    return self._found((table, renamed), (a, b), text)
        return None

    def _call(self, rule: Callable[[Game], Any], table: Longs) -> NDArray[Any]:
        """A user's rule, which must give a number for each name."""
        result = rule(self._game(table))
        values: list[Any] = [*map(result.get, self._names)] if hasattr(result, "get") else [None]
        if not all(isinstance(value, Real) for value in values):
            raise WhyproofError(
                f"the rule returned {result!r}; return a dict with a number for each of "
                f"{listing(self._names)}."
            )
        kept = Rational | np.float32
        return np.array([v if isinstance(v, kept) else float(v) for v in values], dtype=object)

    def _game(self, table: Longs) -> Game:
        return Game(dict(zip(self._coalitions, table.tolist(), strict=True)), self._names)

    def _found(self, tables: Sequence[Longs], players: Sequence[int], text: str) -> Counterexample:
        at_fault = tuple(self._names[player] for player in players)
        return Counterexample(tuple(map(self._game, tables)), at_fault, text)

    def _games_with_pairs(self) -> Iterator[tuple[Longs, tuple[int, int]]]:
        for pair in self._pairs:
            yield self._needing(*pair), pair
        yield from zip(self._random_games(), cycle(self._pairs), strict=False)

    def _random_games(self) -> Iterator[Longs]:
        """Large values leave no coincidence, and small ones reach a rule's special cases."""
        return map(self._random_game, islice(cycle((1000, 9, 1)), self._trials + len(self._pairs)))

    def _random_game(self, size: int) -> Longs:
        return self._rng.integers(-size, size + 1, len(self._sets))

    def _needing(self, *players: int) -> Longs:
        """The game that is 1 once all these players are known."""
        mask = sum(1 << player for player in players)
        return (self._sets & mask == mask).astype(np.int64)

    def _swapped(self, a: int, b: int) -> Longs:
        differ = (self._sets >> a ^ self._sets >> b) & 1
        return (self._sets ^ differ * (1 << a | 1 << b)).astype(np.int64)


def _exceeds(gap: Any, table: Longs) -> bool:
    if isinstance(gap, Rational):
        return not gap <= 0
    tolerance = SINGLE_TOLERANCE if isinstance(gap, np.float32) else TOLERANCE
    return not gap <= tolerance * max(1, np.abs(table).max())
