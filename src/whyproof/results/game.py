"""A partial-information function: the prediction for each set of known features."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, partial
from itertools import compress
from numbers import Rational
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.attribution.games import analysis, game_tables
from whyproof.attribution.games.outputs import output_position
from whyproof.attribution.games.row_games import RowGames
from whyproof.attribution.orderings.ordering import Ordering, as_ordering
from whyproof.attribution.orderings.plans import OrderPlan
from whyproof.errors import WhyproofError, check_count, listing, unknown_name
from whyproof.model.arrays import Bools, Longs
from whyproof.model.floats import as_fraction
from whyproof.model.privacy import detached_rows
from whyproof.model.rows import Rows
from whyproof.present import game_plots
from whyproof.present.notebook import Basis, Section, Table, notebook_html
from whyproof.present.text import table_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The most features of a game that prints as a table.
MOST_PRINTED_FEATURES = 4
#: The features that a notebook shows alone, of a game with more than those.
SHOWN_ALONE = 8
#: Signs and ranges of a discrete classifier come from fractions up to this many tested features.
EXACT_FEATURES = 10


class Game:
    """The prediction as a function of which features are known.

    Parameters
    ----------
    values
        A mapping from each tuple of known features, `()` included, to the prediction; or a
        function of a `frozenset` of names.
    features
        The names, in order. A function needs them.

    Examples
    --------
    >>> game = Game({(): 0, ("a",): 1, ("b",): 0, ("a", "b"): 3})
    >>> game.attribute()
    {'a': 2.0, 'b': 1.0}
    """

    features: tuple[Any, ...]
    _table: NDArray[Any] | None = None
    _function: Callable[[frozenset[str]], Any] | None = None

    def __init__(
        self,
        values: Mapping[Any, Any] | Callable[[frozenset[str]], Any],
        features: Sequence[str] | None = None,
    ) -> None:
        names = None if features is None else game_tables.read_features(features)
        if isinstance(values, Mapping):
            self.features, self._table = game_tables.read_table(values, names)
        elif callable(values) and names is not None:
            self.features, self._function = names, values
        else:
            raise WhyproofError(
                "Game takes a dict from tuples of known features to predictions, or a function of "
                "a frozenset together with features=[...]."
            )
        if not self.features:
            raise WhyproofError("a game needs at least one feature.")

    def __call__(self, known: Iterable[str] = (), exact: bool = False) -> Any:
        """The prediction when these features are known."""
        return self._values(self._mask(known, "the coalition")[None], exact).tolist()[0]

    def attribute(
        self, ordering: Ordering | None = None, exact: bool = False, unobserved: Iterable[str] = ()
    ) -> dict[str, Any]:
        """Each feature's marginal contribution, averaged over the ordering.

        Parameters
        ----------
        ordering
            By default `Symmetric`: the Shapley value.
        exact
            Return fractions. A float that was typed counts as its shortest decimal.
        unobserved
            Features that never become known, and get 0. The ordering need not mention them.
        """
        ordering, hidden = as_ordering(ordering), self._mask(unobserved, "unobserved")
        values = self._attribute(ordering, bool(exact), hidden)
        return dict(zip(self.features, values.tolist(), strict=True))

    def ranges(self, exact: bool = False) -> dict[str, tuple[Any, Any]]:
        """The least and the greatest value that any ordering can give each feature.

        They are its extreme marginal contributions, so they take every coalition: past 20
        features this is refused, and `signs` still answers in part.
        """
        exact = exact or self._holds_fractions
        # Typed decimals are subtracted as decimals, so that 0.99 - 0.96 is 0.03.
        in_fractions = exact or (self._table is not None and len(self._table) <= 2**10)
        evaluate = partial(self._values, exact=True) if in_fractions else self._comparable
        low, high = analysis.extremes(evaluate, self._active)
        convert = as_fraction if exact else float
        ends = zip(map(convert, low), map(convert, high), strict=True)
        return dict(zip(self.features, ends, strict=True))

    def signs(self, seed: int = 0) -> dict[str, str]:
        """What each feature's value can be, over all orderings.

        One of "positive", "negative", "non-negative", "non-positive", "zero" and "varies". Past
        20 features, seeded orders can still prove "varies", and the rest is "undecided".
        """
        check_count("seed", seed, 0)
        signs = analysis.signs(self._comparable, self._active, seed)
        return dict(zip(self.features, signs, strict=True))

    def trajectories(
        self,
        ordering: Ordering | None = None,
        exact: bool = False,
        *,
        samples: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """A line per order: the `order`, its `weight`, and the prediction at `step_0`, `step_1`...

        Step 0 is before any feature is known. Past 5,040 orders give `samples`, the number of
        orders to draw, with equal weights, in place of them all.
        """
        orders, predictions, weights = self._paths(ordering, exact, samples, seed)
        frame = pd.DataFrame(predictions).add_prefix("step_")
        frame.insert(0, "order", [tuple(self.features[at] for at in order) for order in orders])
        frame.insert(1, "weight", weights)
        return frame

    def to_frame(self, exact: bool = False) -> pd.DataFrame:
        """Every set of `known` features, smallest first, with its `prediction`."""
        known = analysis.every_coalition(np.ones(len(self.features), dtype=np.bool_), "a table")
        known = known[known.sum(axis=1).argsort(kind="stable")]
        names = [tuple(compress(self.features, line)) for line in known.tolist()]
        return pd.DataFrame({"known": names, "prediction": self._values(known, exact)})

    def plot_trajectories(
        self, ordering: Ordering | None = None, ax: "Axes | None" = None, samples: int | None = None
    ) -> "Axes":
        """The prediction along each order; `samples` is that of `trajectories`."""
        return game_plots.trajectories(self._names, *self._paths(ordering, False, samples, 0), ax)

    def plot_marginals(
        self, ordering: Ordering | None = None, ax: "Axes | None" = None, samples: int | None = None
    ) -> "Axes":
        """Each feature's marginal contribution in each order, and the weighted average."""
        return game_plots.marginals(self._names, *self._paths(ordering, False, samples, 0), ax)

    def plot_average(self, ordering: Ordering | None = None, ax: "Axes | None" = None) -> "Axes":
        """The values of `attribute`."""
        return game_plots.average(self._names, np.array([*self.attribute(ordering).values()]), ax)

    def plot_ranges(self, ax: "Axes | None" = None) -> "Axes":
        """The `ranges`, with the Shapley values."""
        low, high = np.array([*self.ranges().values()], dtype=np.float64).T
        return game_plots.ranges(self._names, low, high, np.array([*self.attribute().values()]), ax)

    def __repr__(self) -> str:
        heading = f"Game of {listing(self.features)}"
        if self._table is None or len(self.features) > MOST_PRINTED_FEATURES:
            return f"<{heading}>"
        return f"{heading}\n{table_text(self.to_frame(self._holds_fractions))}"

    def _repr_html_(self) -> str:
        if self._table is None:  # to show values, the user's function would have to be called
            table = Table(["Feature"], [(name,) for name in self._names])
            return notebook_html(Section("given", "A game whose values a function gives", table))
        return self._values_html("given")

    def _values_html(self, basis: Basis, note: str = "") -> str:
        """Every set of known features, or else none, the first few alone, and all."""
        count, exact = len(self.features), self._holds_fractions
        title = f"Game of {listing(self.features)}"
        if count <= MOST_PRINTED_FEATURES:
            return notebook_html(Section(basis, title, Table.of(self.to_frame(exact)), [note]))
        alone = np.eye(min(count, SHOWN_ALONE), count)
        known = np.vstack([np.zeros(count), alone, np.ones(count)]).astype(np.bool_)
        names = [(), *((name,) for name in self._names[:SHOWN_ALONE]), f"all {count:,} features"]
        lines = list(zip(names, self._values(known, exact), strict=True))
        shown = f"These are {len(lines)} of the 2^{count} sets; call the game for any other."
        table = Table(["known", "prediction"], lines)
        return notebook_html(Section(basis, title, table, [shown, note]))

    @cached_property
    def _names(self) -> tuple[str, ...]:
        """The features as text; they may have been given as numbers."""
        return tuple(map(str, self.features))

    @property
    def _active(self) -> Bools:
        """Per feature: false if the prediction surely ignores it."""
        return np.ones(len(self.features), dtype=np.bool_)

    @property
    def _holds_fractions(self) -> bool:
        return self._table is not None and Fraction in set(map(type, self._table))

    def _values(self, known: Bools, exact: bool) -> NDArray[Any]:
        values = self._as_given(known)
        return np.array([*map(as_fraction, values)]) if exact else values.astype(np.float64)

    def _as_given(self, known: Bools) -> NDArray[Any]:
        if self._table is not None:
            return self._table[game_tables.positions(known)]
        assert self._function is not None
        return analysis.call_on_each(self._function, self.features, known)

    def _comparable(self, known: Bools) -> NDArray[Any]:
        """Floats, unless all values are integers or fractions, which have no rounding error."""
        values = self._as_given(known)
        if values.dtype != object or not all(issubclass(t, Rational) for t in {*map(type, values)}):
            return values.astype(np.float64)
        return np.array([v.item() if isinstance(v, np.generic) else v for v in values], object)

    def _bind(self, ordering: Ordering, hidden: Bools) -> tuple[OrderPlan, Bools]:
        """The plan, and a mask of its players: all but the hidden ones that it leaves out."""
        mentioned = set(ordering.names)
        ordered = ~hidden | np.array([name in mentioned for name in self._names])
        return ordering.bind(list(compress(self._names, ordered))), ordered

    def _attribute(self, ordering: Ordering, exact: bool, hidden: Bools) -> NDArray[Any]:
        plan, ordered = self._bind(ordering, hidden)
        varying = self._active & ~hidden
        return analysis.attribute(partial(self._values, exact=exact), plan, ordered, varying, exact)

    def _paths(
        self, ordering: Ordering | None, exact: bool, samples: int | None, seed: int
    ) -> tuple[Longs, NDArray[Any], NDArray[Any]]:
        if samples is not None:
            check_count("samples", samples, 1)
        check_count("seed", seed, 0)
        plan = as_ordering(ordering).bind(self._names)
        orders, weights = analysis.orders_to_show(plan, samples, seed)
        predictions = analysis.along(partial(self._values, exact=exact), orders)
        return orders, predictions, weights if exact else weights.astype(np.float64)

    def _mask(self, names: Iterable[str], where: str) -> Bools:
        chosen = set(map(str, game_tables.read_coalition(names)))
        for name in chosen.difference(self._names):
            raise unknown_name(where, name, self._names)
        return np.array([name in chosen for name in self._names])


class ModelGame(Game):
    """The game of one row of a model, for one of its outputs. Values come from `games(exact)`.

    `holds_rows` says whether `games` leads to training rows, which no pickle may take along.
    """

    def __init__(
        self, games: Callable[[bool], RowGames], row: Rows, target: Hashable, holds_rows: bool
    ) -> None:
        self._games, self._row, self._holds_rows = games, row, holds_rows
        in_floats = games(False)
        output, model = in_floats.setup.output, in_floats.setup.output.settings.model
        self.features, self._fit = in_floats.setup.players.names, in_floats.fit
        self._is_discrete = output.is_discrete and self._fit is None
        everything = np.ones((1, len(self.features)), dtype=np.bool_)
        outputs = in_floats.coalition_values(row, everything)[0]
        labels = output.labels(len(outputs))
        if target is None and len(outputs) > 1 and labels == tuple(model.classes or ()):
            target = model.predict(row)[0]
        self._output = int(outputs.argmax()) if target is None else output_position(labels, target)

    def __getstate__(self) -> dict[str, Any]:
        if self._holds_rows:
            raise WhyproofError(
                "this game cannot be pickled, because it holds the explainer's data or a "
                "reference's rows; store its values, as wp.Game(dict(game.to_frame().to_numpy()))."
            )
        return vars(self) | {"_row": detached_rows(self._row)}

    def __repr__(self) -> str:
        note = f"\nIts values, ranges and signs are estimates. {self._fit}" if self._fit else ""
        return super().__repr__() + note

    def _repr_html_(self) -> str:
        return self._values_html("estimated" if self._fit else "computed", self._fit or "")

    def __copy__(self) -> Self:
        return self  # A game never changes, and copying would otherwise go through `__getstate__`.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def _active(self) -> Bools:
        return np.isin(np.arange(len(self.features)), self._games(False).active)

    def _values(self, known: Bools, exact: bool) -> NDArray[Any]:
        values = self._games(bool(exact)).coalition_values(self._row, known)
        return np.ascontiguousarray(values[:, self._output])

    def _as_given(self, known: Bools) -> NDArray[Any]:
        is_small = len(self._games(False).active) <= EXACT_FEATURES
        return self._values(known, self._is_discrete and is_small)

    def _attribute(self, ordering: Ordering, exact: bool, hidden: Bools) -> NDArray[Any]:
        plan, ordered = self._bind(ordering, hidden)
        numbers = np.where(hidden, -1, ordered.cumsum() - 1)
        values = self._games(exact).from_structure(self._row, plan, numbers)
        if values is None:
            return super()._attribute(ordering, exact, hidden)
        return values[:, self._output]
