"""What `Explainer.recourse` gives: the nearest changes of a row that alter its prediction."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from whyproof.present.rules import exact
from whyproof.results.answers import ChangedRow, plain_data

Pairs = tuple[tuple[str, str], ...]

NO_OPTION = "no allowed change alters the prediction"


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

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data."""
        names = ("features", "prediction", "distance", "optimal", "order", "linked", "domain")
        return plain_data({name: getattr(self, name) for name in names} | self._change_data())

    def __repr__(self) -> str:
        caveat = "  [valid, but time ran out before it was proved nearest]"
        return self.text + caveat * (not self.optimal)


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
        self, options: Iterable[Option], complete: bool, order: Pairs, linked: Pairs
    ) -> None:
        super().__init__(options)
        self.complete, self.order, self.linked = complete, order, linked

    @property
    def relations(self) -> list[str]:
        """`order` and `linked` in words."""
        orders = [f"{exact(a)} <= {exact(b)}" for a, b in self.order]
        return orders + [f"{exact(a)} goes with {exact(b)}" for a, b in self.linked]

    def __repr__(self) -> str:
        lines = [f"{number}. {option!r}" for number, option in enumerate(self, start=1)]
        lines = lines or [NO_OPTION]
        if not self.complete:
            lines.append("Time ran out before any further option was found or ruled out.")
        if relations := self.relations:
            lines.append(f"Other changes were ruled out because {', '.join(relations)}.")
        return "\n".join(lines)
