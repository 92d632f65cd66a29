"""What `Explainer.recourse` gives: the nearest changes of a row that alter its prediction."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from whyproof.present.notebook import Section, Table, domain_section, notebook_html
from whyproof.present.rules import change_parts, exact
from whyproof.present.text import number
from whyproof.results.answers import ChangedRow, Deferred, plain_data

Pairs = tuple[tuple[str, str], ...]

NO_OPTION = "no allowed change alters the prediction"
INCOMPLETE = "Time ran out before any further option was found or ruled out."
UNRESTRICTED = (
    "Any feature was free to change. Name in keep those that cannot, and in up or down those that "
    "can go only one way."
)


class AgainstTrend(NamedTuple):
    """The `features` that move away from the rows of `data` that get the `outcome`, in words.

    The request already names those in `one_way` in `up` or `down`.
    """

    features: tuple[str, ...]
    outcome: str
    one_way: frozenset[str]


@dataclass(frozen=True, repr=False)
class Option(ChangedRow):
    """One allowed change of a row, which alters its prediction.

    Attributes
    ----------
    features
        The names of those that change, in column order.
    prediction
        The changed row's.
    distance
        The sum over the changed features of cost times shift.
    optimal
        Whether it is proved that no allowed change is nearer, apart from those that change all
        the features of an earlier option. False only after a time-out.
    order, linked
        The pairs of columns that ruled out a nearer change.
    """

    features: tuple[str, ...]
    prediction: Any
    distance: float
    optimal: bool
    order: Pairs
    linked: Pairs
    _against_trend: Deferred[AgainstTrend] = field(compare=False)

    @property
    def against_trend(self) -> tuple[str, ...]:
        """The numbers that it lowers though they are higher in rows of `data` with its prediction.

        Also those that it raises though they are lower. This is measured, and hints at a quirk of
        the model.
        """
        return self._against_trend().features

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data."""
        names = ("features", "prediction", "distance", "optimal", "order", "linked", "domain")
        data = {name: getattr(self, name) for name in (*names, "against_trend")}
        return plain_data(data | self._change_data())

    def _warnings(self) -> list[str]:
        """A sentence for each move against the trend, with the argument that rules it out."""
        sentences, (features, outcome, one_way) = [], self._against_trend()
        for name in features:
            old, new = self._changes[name]
            move, trend, way = (
                ("rises", "lower", "down") if new > old else ("falls", "higher", "up")
            )
            remedy = "Move it to keep" if name in one_way else f"Name it in {way}"
            sentences.append(
                f"Against the trend of data: {exact(name)} {move}, though it tends to be {trend} "
                f"in rows that get {outcome}. {remedy} to rule that out."
            )
        return sentences

    def __repr__(self) -> str:
        caveat = "  [valid, but time ran out before it was proved nearest]"
        return self.text + caveat * (not self.optimal)

    def _repr_html_(self) -> str:
        return Options([self], True, self.order, self.linked)._repr_html_()


class Options(list[Option]):
    """The options, nearest first. It is empty only if it is proved that no change is allowed.

    Attributes
    ----------
    complete
        Whether it has as many as were asked for, or it is proved that there are no more.
    order, linked
        The pairs of columns that ruled out some change, also where no option is left.
    """

    def __init__(
        self,
        options: Iterable[Option],
        complete: bool,
        order: Pairs,
        linked: Pairs,
        is_unrestricted: bool = False,
    ) -> None:
        super().__init__(options)
        self.complete, self.order, self.linked = complete, order, linked
        self._is_unrestricted = is_unrestricted

    @property
    def relations(self) -> list[str]:
        """`order` and `linked` in words."""
        orders = [f"{exact(a)} <= {exact(b)}" for a, b in self.order]
        return orders + [f"{exact(a)} goes with {exact(b)}" for a, b in self.linked]

    @property
    def cautions(self) -> list[str]:
        """Why these options may be poor advice, and what to do about it, as sentences."""
        return self._warnings() + [UNRESTRICTED] * (self._is_unrestricted and bool(self))

    def _warnings(self) -> list[str]:
        return list(dict.fromkeys(each for option in self for each in option._warnings()))

    def _ruled_out(self) -> str:
        relations = ", ".join(self.relations)
        return relations and f"Other changes were ruled out because {relations}."

    def __repr__(self) -> str:
        lines = [f"{number}. {option!r}" for number, option in enumerate(self, start=1)]
        notes = [INCOMPLETE * (not self.complete), self._ruled_out(), *self.cautions]
        return "\n".join(filter(None, [*(lines or [NO_OPTION]), *notes]))

    def _repr_html_(self) -> str:
        incomplete = None if self.complete else Section("undecided", INCOMPLETE)
        if not self:
            none = Section("proved", f"{NO_OPTION.capitalize()}.", notes=[self._ruled_out()])
            return notebook_html(incomplete or none)
        options, warnings = list(enumerate(self, start=1)), self._warnings()
        nearest = {True: "yes", False: "not proved: time ran out"}
        changes = Table(
            ["Option", "Change", "Prediction", "Distance", "Nearest"],
            [
                (
                    at,
                    change_parts(one.changes),
                    one._outcome,
                    number(one.distance),
                    nearest[one.optimal],
                )
                for at, one in options
            ],
        )
        moves = [(at, text) for at, one in options if (text := one._movement().text)]
        notes = [self._ruled_out(), UNRESTRICTED * self._is_unrestricted]
        return notebook_html(
            Section("proved", "Allowed changes that alter the prediction", changes, notes),
            incomplete,
            Section("computed", "The model's output", Table(["Option", "Move"], moves))
            if moves
            else None,
            Section("measured", "Doubtful advice", notes=warnings) if warnings else None,
            domain_section(self[0].domain),
        )
