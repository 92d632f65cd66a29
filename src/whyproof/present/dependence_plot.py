"""A feature's value against its attribution, with a dot for each row.

Numbers and dates run along the x axis, and rows without a finite one get a strip at its end. Labels
get a line each, as features do in the other pictures, so that long ones stay readable.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Floats, Longs
from whyproof.present import axes
from whyproof.present.attribution_plots import as_numbers, shade_range, some_rows, swarm, value_ramp
from whyproof.present.fonts import families_for
from whyproof.present.text import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

#: The most labels that get a line of their own. The rarest of any more share one.
MOST_LINES = 20
#: For labels, the commonest first: the Okabe-Ito palette, with brown for its faint yellow.
COLOURS = (axes.LOWERS, axes.RAISES, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c510a", "black")
#: The width of one strip, as a part of that of the axis.
_STRIP = 0.1


def dependence(
    feature: pd.Series,
    values: Floats,
    effect: str,
    color: pd.Series | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """`values` against `feature`. `effect` says what they are, and each series has its name."""
    values, numbers = some_rows(values), _on_a_scale(feature)
    style: dict[str, Any] = {"s": 14 if len(values) <= 1000 else 5, "linewidths": 0}
    style |= {"rasterized": len(values) > 5000}
    name, effect = axes.label(feature.name, axes.AXIS_LABEL_WIDTH), axes.label(effect, 45)
    if numbers is None:
        lines, labels = _label_codes(feature, MOST_LINES)
        ax = axes.feature_axis(axes.axis(ax, height=max(3.2, 1.5 + 0.34 * len(labels))), labels)
        colours = _colour_dots(ax, color, len(values), 0)
        ax.scatter(values, _swarms(lines, values), c=colours, **style)
        ax.axvline(0, color=axes.FAINT, zorder=0)
        axes.label_x_axis(ax, effect)
        ax.set_title(name, loc="left", fontsize=10, family=families_for([name]))
        return ax
    ax, is_finite = axes.axis(ax), np.isfinite(numbers)
    strips, labels = _label_codes(pd.Series(numbers[~is_finite]), MOST_LINES)
    width = _STRIP * len(labels)
    colours = _colour_dots(ax, color, len(values), width)
    ax.scatter(numbers[is_finite], values[is_finite], c=colours[is_finite], **style)
    ax.axhline(0, color=axes.FAINT, zorder=0)
    if feature.dtype.kind == "M":
        _mark_dates(ax.xaxis)
    elif np.all(numbers[is_finite] % 1 == 0):
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if labels:
        strip, rest = _strip_axis(ax, labels, width), values[~is_finite]
        strip.scatter(_swarms(strips, rest), rest, c=colours[~is_finite], **style)
    axes.label_x_axis(ax, name)
    ax.set_ylabel(effect, family=families_for([effect]))
    return ax


def joined(members: pd.DataFrame, name: str) -> pd.Series:
    """A group's columns as one: its only member, or else a label for each combination."""
    if members.shape[1] == 1:
        return members.iloc[:, 0].rename(name)
    is_one_hot = members.isin([0, 1]).all(axis=None) and (members.astype(int).sum(axis=1) < 2).all()
    if is_one_hot:
        flags = members.astype(bool)
        return flags.idxmax(axis=1).where(flags.any(axis=1), "none of them").rename(name)
    texts = [", ".join(map(shown, row)) for row in members.itertuples(False, None)]
    if (count := len(set(texts))) > max(MOST_LINES, len(texts) // 10):
        raise WhyproofError(
            f"the group {name!r} has {count:,} combinations of values, which are too many to draw; "
            f"name one of its members: {listing(members.columns)}."
        )
    return pd.Series(texts, name=name)


def _on_a_scale(column: pd.Series) -> Floats | None:
    """The column's numbers, unless it is better read as labels."""
    from matplotlib.dates import date2num

    is_date = column.dtype.kind == "M"
    numbers = date2num(column.dt.tz_localize(None).to_numpy()) if is_date else as_numbers(column)
    is_flag = pd.api.types.infer_dtype(column) == "boolean"
    return None if numbers is None or is_flag or not np.isfinite(numbers).any() else numbers


def _mark_dates(axis: "Axis") -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axis.set_major_locator(locator := AutoDateLocator())
    axis.set_major_formatter(ConciseDateFormatter(locator))


def _label_codes(column: pd.Series, most: int) -> tuple[Longs, list[str]]:
    """Each row's place among at most so many labels, and "missing" after them if a row is."""
    try:
        codes, labels = pd.factorize(column, sort=True)
    except TypeError:  # labels of several types have no order
        codes, labels = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    kept = np.sort(np.argsort(-counts, kind="stable")[: most - (len(labels) > most)])
    texts = [shown(labels[at]) for at in kept]
    texts += [f"{len(labels) - len(kept):,} others"] if len(kept) < len(labels) else []
    places = np.full(len(labels) + 1, len(kept))
    places[kept], places[-1] = np.arange(len(kept)), len(texts)
    return places[codes], texts + ["missing"] * bool((codes < 0).any())


def _swarms(lines: Longs, values: Floats) -> Floats:
    """Each dot's line, plus an offset that keeps it off the others."""
    places, positions = lines.astype(float), values / (np.ptp(values) or 1.0)
    for line in np.unique(lines):
        places[lines == line] += swarm(positions[lines == line])
    return places


def _strip_axis(ax: "Axes", labels: list[str], width: float) -> "Axes":
    """An axis of its own, so that the main one can still be given another scale."""
    strip = ax.inset_axes((1.02, 0, width, 1), sharey=ax)
    strip.set_xticks(range(len(labels)), labels)
    strip.set_xlim(-0.6, len(labels) - 0.4)
    strip.tick_params(axis="y", left=False, labelleft=False)
    strip.spines[["top", "right", "left"]].set_visible(False)
    strip.axhline(0, color=axes.FAINT, zorder=0)
    return strip


def _colour_dots(ax: "Axes", color: pd.Series | None, count: int, strips: float) -> Floats:
    """The colour of each dot. Its key is drawn to the right of the axis and of its `strips`."""
    from matplotlib import cm, colors

    if color is None:
        return colors.to_rgba_array(axes.LOWERS, 0.7).repeat(count, axis=0)
    name, left = axes.label(color.name), 1.04 + strips
    if (numbers := _on_a_scale(color)) is not None:
        low, high = shade_range(numbers)
        low, high = (low, high) if low < high else (low - 1, high + 1)
        shading = cm.ScalarMappable(colors.Normalize(low, high), value_ramp())
        scale = ax.figure.colorbar(shading, ax.inset_axes((left, 0, 0.02, 1)), extend="both")
        if color.dtype.kind == "M":
            _mark_dates(scale.ax.yaxis)
        name += "\n(grey: missing)" * bool(np.isnan(numbers).any())
        scale.set_label(name, family=families_for([name]))
        scale.ax.spines[:].set_visible(False)
        return np.asarray(shading.to_rgba(numbers.clip(low, high)))
    codes, labels = _label_codes(color, len(COLOURS))
    has_gaps = bool(color.isna().any())
    counts = np.bincount(codes)[: len(labels) - has_gaps]
    ranks = np.argsort(-counts, kind="stable").argsort()
    palette = [*(COLOURS[rank] for rank in ranks), *[axes.GREY] * has_gaps]
    texts = [axes.label(each, 20) for each in labels]
    font = {"family": families_for([name, *texts]), "size": 9}
    handles = [ax.scatter([], [], color=each, s=20) for each in palette]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (left - 0.03, 1)}
    ax.legend(
        handles, texts, title=name, frameon=False, prop=font, title_fontproperties=font, **place
    )
    return colors.to_rgba_array(palette, 0.8)[codes]
