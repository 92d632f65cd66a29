"""`Conditional` and `Causal`: references under which one feature can tell about another."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from types import EllipsisType
from typing import Any, cast

import numpy as np

from whyproof.attribution.games.row_games import GameSetup, RowGames
from whyproof.attribution.orderings.ordering import Tiers
from whyproof.attribution.orderings.plans import TierPlan
from whyproof.attribution.references.dependent.drawing import Chain
from whyproof.attribution.references.dependent.fit import Fit, check_size
from whyproof.attribution.references.dependent.games import DependentGames
from whyproof.attribution.references.reference import ReferenceFromRows
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Longs
from whyproof.model.grouping import Grouping
from whyproof.model.rows import Rows
from whyproof.runtime.fingerprint import fingerprint

#: The fits that one explainer keeps.
KEPT_FITS = 4


class _FittedReference(ReferenceFromRows):
    """Unknown features are drawn from a distribution that is fitted to its rows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            raise WhyproofError(
                f"{type(self).__name__} takes plain rows, without weights; give the rows "
                "themselves, or a draw of them by weight."
            )

    def _tiers(self, players: Grouping) -> tuple[Longs, Bools]:
        """Each feature's tier, and whether each tier is confounded."""
        return np.zeros(len(players.features), dtype=np.int64), np.zeros(1, dtype=np.bool_)

    def games(self, setup: GameSetup) -> RowGames:
        """Games that are estimated from draws."""
        name, settings = type(self).__name__, setup.output.settings
        if setup.exact:
            raise WhyproofError(
                f"values under {name} are estimates, and never exact; use exact=False, or "
                "wp.Background()."
            )
        tiers, rows = self._tiers(setup.players), self.read_rows(settings)
        check_size(name, settings.model, rows)
        mixer = setup.output.mixer(rows)
        cells, fit = mixer.encode(rows), self._fit(setup, rows)
        return DependentGames(setup, mixer, fit, Chain.of(fit, cells[fit.positions], *tiers))

    def _fit(self, setup: GameSetup, rows: Rows) -> Fit:
        key = None if self.rows is None else fingerprint(list(rows.columns))
        if (fit := setup.fits.get(key)) is None:
            fit = Fit(setup.output.settings.model, rows)
            if len(setup.fits) >= KEPT_FITS:
                setup.fits.clear()
            setup.fits[key] = fit
        return fit


class Conditional(_FittedReference):
    """Unknown features are drawn from their distribution given the known ones.

    A feature is credited with what it tells about the others, even if the model ignores it. With
    `Tiers` or `Precedence` this gives asymmetric Shapley values. It applies to every model and
    output. Values are estimates, whose standard errors cover the sampling but not the fit.

    Parameters
    ----------
    rows
        What the distribution is fitted to, once for an explainer. By default its `data`.
    """


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Causal(_FittedReference):
    """Unknown features are drawn as after an intervention that sets the known ones.

    A feature is credited with its effects on later tiers, and not with what it tells about earlier
    ones. It applies to every model and output. Values are estimates, as for `Conditional`.

    Parameters
    ----------
    *tiers
        Lists of features or groups, causes first, as for `Tiers`. Each tier may depend on all
        earlier ones.
    confounded
        The positions, from 0, of the tiers whose features go together through a common cause, so
        that setting one leaves the others alone. In any other tier they act on each other.
    rows
        As for `Conditional`.

    Examples
    --------
    >>> Causal(["season"], ["heat", "damp"], ..., confounded=[1])
    Causal(['season'], ['heat', 'damp'], ..., confounded=[1])
    """

    tiers: tuple[tuple[str, ...] | EllipsisType, ...] = ()
    confounded: tuple[int, ...] = ()

    def __init__(
        self,
        *tiers: Iterable[str] | str | EllipsisType,
        confounded: Iterable[int] | int = (),
        rows: Any = None,
    ) -> None:
        if any(len(getattr(tier, "shape", ())) == 2 for tier in tiers):
            raise WhyproofError("Causal takes tiers of features first; give the table as rows=.")
        with _named_causal():
            read = Tiers(*tiers).tiers
        positions = list(confounded) if isinstance(confounded, Iterable) else [confounded]
        for at in positions:
            if isinstance(at, bool) or not isinstance(at, Integral) or at not in range(len(read)):
                raise WhyproofError(
                    f"confounded is {confounded!r}; give the positions of tiers, from 0 to "
                    f"{len(read) - 1}, as in confounded=[0]."
                )
        chosen = tuple(sorted(set(map(int, positions))))
        vars(self).update(rows=rows, weights=None, tiers=read, confounded=chosen)
        self.__post_init__()

    def _tiers(self, players: Grouping) -> tuple[Longs, Bools]:
        members = dict(players.groups)
        tiers = [
            tier if tier is ... else [each for name in tier for each in members.get(name, [name])]
            for tier in self.tiers
        ]
        with _named_causal():
            plan = cast(TierPlan, Tiers(*tiers).bind(players.features))
        return np.array(plan.tier_of), np.isin(np.arange(len(tiers)), self.confounded)

    @property
    def _with_rows(self) -> str:
        return "wp.Causal(*tiers, rows=rows)"

    def __repr__(self) -> str:
        parts = [repr(Tiers(*self.tiers)).removeprefix("Tiers(")[:-1], self._description]
        parts.insert(1, f"confounded={list(self.confounded)}" if self.confounded else "")
        return f"Causal({', '.join(filter(None, parts))})"


@contextmanager
def _named_causal() -> Iterator[None]:
    """Word what is wrong with the tiers for the class that the user called."""
    try:
        yield
    except WhyproofError as error:
        raise WhyproofError(re.sub(r"\bTiers(?=[ (])", "Causal", str(error))) from None
