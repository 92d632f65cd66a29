"""The plot methods of `Attribution`. They check arguments and choose values; `present` draws."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from whyproof.errors import WhyproofError, listing, unknown_name
from whyproof.model.arrays import Bools, Floats
from whyproof.present import attribution_plots, dependence_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from whyproof.results.attribution import Attribution


def plot_waterfall(
    self: "Attribution",
    row: int = 0,
    *,
    target: Hashable = None,
    irrelevant: Any = None,
    top: int = 12,
    ax: "Axes | None" = None,
) -> "Axes":
    """How the values of the row at position `row` lead from the base to its output.

    Parameters
    ----------
    target
        The class, where there is an output for each. By default each row's largest output.
    irrelevant
        Features to mark as irrelevant: their names, a list of names for each row, such as a
        column of an audit's findings, or a mask like `values`.
    top
        How many features get a line of their own.
    """
    self._check_position(row)
    one, label = self._one_output(target)
    marks = _marks(self, irrelevant)
    return attribution_plots.waterfall(
        self.feature_names,
        one.values[row],
        one.base_values[row],
        next(self._player_values(self.rows.take([row])).itertuples(False, None)),
        None if marks is None else marks[row],
        label,
        top,
        ax,
    )


def plot_bar(
    self: "Attribution",
    *,
    target: Hashable = None,
    irrelevant: Any = None,
    top: int = 15,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each feature's mean absolute value. The arguments are those of `plot_waterfall`."""
    one, label = self._one_output(target)
    marks = _marks(self, irrelevant)
    return attribution_plots.bar(self.feature_names, one.values, marks, label, top, ax)


def plot_beeswarm(
    self: "Attribution",
    *,
    target: Hashable = None,
    irrelevant: Any = None,
    top: int = 15,
    ax: "Axes | None" = None,
) -> "Axes":
    """A dot for each row and feature. The arguments are those of `plot_waterfall`."""
    one, label = self._one_output(target)
    shades: Floats = np.full(one.values.shape, np.nan)
    for at, (_, column) in enumerate(self._player_values(self.rows).items()):
        if (numbers := attribution_plots.as_numbers(column)) is not None:
            shades[:, at] = numbers
    marks = _marks(self, irrelevant)
    names = self.feature_names
    return attribution_plots.beeswarm(names, one.values, shades, marks, label, top, ax)


def plot_dependence(
    self: "Attribution",
    feature: str,
    color: str | None = None,
    *,
    target: Hashable = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """A dot for each row: the value of `feature` against its attribution.

    Parameters
    ----------
    feature
        A feature or a group, whose values are the combinations of its members'. A member of a
        group is drawn against the attribution of the group.
    color
        Another feature or group, whose values colour the dots.
    target
        The class, where there is an output for each. By default up to eight classes get a
        colour each. With more, or with `color`, it is each row's largest output.
    """
    column = _column(self, feature, "feature")
    colours = None if color is None else _column(self, color, "color")
    player = _player_of(self, str(column.name))
    at, count = self.feature_names.index(player), len(self.output_names)
    if color is None and target is None and 1 < count <= len(dependence_plot.COLOURS):
        classes = [str(self.class_names.name(each)) for each in self.output_labels]
        order = pd.Categorical.from_codes(np.tile(range(count), len(self)), classes)
        values, label = self.values[:, at].ravel(), self.subject
        column, colours = column.repeat(count), pd.Series(order, name="class")
    else:
        one, label = self._one_output(target)
        values = one.values[:, at]
    effect = f"effect on {label}" if player == column.name else f"effect of {player} on {label}"
    return dependence_plot.dependence(column, values, effect, colours, ax)


def plot(self: "Attribution", ax: "Axes | None" = None) -> "Axes":
    """The waterfall of a single row, or the beeswarm of several."""
    return self.plot_waterfall(ax=ax) if len(self) == 1 else self.plot_beeswarm(ax=ax)


def _player_of(result: "Attribution", name: str) -> str:
    holders = (group for group, members in (result.groups or {}).items() if name in members)
    return name if name in result.feature_names else next(holders)


def _column(result: "Attribution", given: Any, argument: str) -> pd.Series:
    """The rows' values of the feature or group that an argument names.

    Where a group is named after one of its members, they are the values of that member.
    """
    name, groups = str(given), result.groups or {}
    known = [*result.feature_names, *(each for members in groups.values() for each in members)]
    if name not in known:
        raise unknown_name(argument, given, list(dict.fromkeys(known)))
    members = groups.get(name, [name])
    return dependence_plot.joined(result.data[[name] if name in members else list(members)], name)


def _marks(result: "Attribution", irrelevant: Any) -> Bools | None:
    if irrelevant is None:
        return None
    shape = result.values.shape[:2]
    if getattr(irrelevant, "dtype", None) == np.bool_ and irrelevant.shape == shape:
        return irrelevant
    lists = list(irrelevant) if is_list_like(irrelevant) else [irrelevant]
    lists = [lists] * len(result) if all(isinstance(name, str) for name in lists) else lists
    names = set(result.feature_names)
    if len(lists) != len(result) or not all(is_list_like(e) and set(e) <= names for e in lists):
        raise WhyproofError(
            f"irrelevant must hold names among {listing(result.feature_names)}, or a list of "
            f"them for each of the {len(result)} rows."
        )
    return np.array([[name in each for name in result.feature_names] for each in lists])
