"""Pictures of attributions with one output. Each returns the axis that it drew on.

Only the `top` features get a line of their own; the rest share a last line that says so.
`irrelevant`, where given, is true for the entries of `values` that are proved irrelevant.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Floats, Longs
from whyproof.present import axes
from whyproof.present.text import number, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

#: What pandas calls columns of numbers, also where it holds them as objects.
_NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")


def waterfall(
    names: Sequence[str],
    values: Floats,
    base: float,
    row: Sequence[object] | None = None,
    irrelevant: Bools | None = None,
    output: str = "score",
    top: int = 12,
    ax: "Axes | None" = None,
) -> "Axes":
    """How one row's values lead from the base to its output. `row` holds its feature values."""
    values = np.asarray(values, dtype=float)
    if row is not None:
        names = [f"{name} = {shown(value)}" for name, value in zip(names, row, strict=True)]
    kept, rest, labels = _leading(names, np.abs(values), top)
    steps = _with_rest(values, kept, rest)
    marked = np.zeros(len(steps), dtype=bool)
    if irrelevant is not None:
        marked[: len(kept)] = np.asarray(irrelevant)[kept]
    ends = float(base) + np.cumsum(steps[::-1])[::-1]
    starts, lines = ends - steps, np.arange(len(steps))

    ax = axes.feature_axis(ax, labels)
    colours = [axes.sign_colour(step) for step in steps[~marked]]
    ax.barh(lines[~marked], steps[~marked], 0.7, starts[~marked], color=colours)
    if marked.any():
        _hatched_bars(ax, lines[marked], steps[marked], starts[marked], "irrelevant: in no reason")
    ax.vlines(ends[1:], lines[1:] - 0.65, lines[1:] - 0.35, color=axes.GREY, linewidth=0.8)
    _write_beside(ax, np.maximum(starts, ends), [number(step, sign=True) for step in steps])
    ax.axvline(float(base), color=axes.FAINT, linestyle="--", zorder=0)
    ax.axvline(ends[0], color=axes.FAINT, zorder=0)
    subject = axes.label(output, axes.AXIS_LABEL_WIDTH)
    axes.label_x_axis(ax, f"{subject}: from base {number(base)} to {number(ends[0])}")
    return ax


def bar(
    names: Sequence[str],
    values: Floats,
    irrelevant: Bools | None = None,
    output: str = "score",
    top: int = 15,
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean absolute value of each feature over rows; `values` is (rows, features)."""
    sizes = np.abs(some_rows(values))
    kept, rest, labels = _leading(names, sizes.mean(axis=0), top)
    if len(rest):  # Their sum would dwarf the other bars.
        sizes[:, rest] /= len(rest)
        labels[-1] = f"mean of {len(rest)} other features"
    means = _with_rest(sizes.mean(axis=0), kept, rest)
    ax = axes.feature_axis(ax, labels)
    lines = np.arange(len(means))
    ax.barh(lines, means, 0.7, color=axes.LOWERS)
    if irrelevant is not None:
        part = _with_rest((sizes * irrelevant).mean(axis=0), kept, rest)
        _hatched_bars(ax, lines, part, means - part, "from rows where it is irrelevant")
    _write_beside(ax, means, [number(mean) for mean in means])
    ax.set_xlim(left=0)
    axes.label_x_axis(ax, f"mean absolute effect on {axes.label(output, axes.AXIS_LABEL_WIDTH)}")
    return ax


def beeswarm(
    names: Sequence[str],
    values: Floats,
    data: Floats,
    irrelevant: Bools | None = None,
    output: str = "score",
    top: int = 15,
    ax: "Axes | None" = None,
) -> "Axes":
    """One dot per row and feature, coloured by `data`, the feature values (NaN: grey)."""
    from matplotlib import cm

    values = some_rows(values)
    kept, rest, labels = _leading(names, np.abs(values).mean(axis=0), top)
    across = _with_rest(values, kept, rest)
    shades, marked = np.full(across.shape, np.nan), np.zeros(across.shape, dtype=bool)
    for line, feature in enumerate(kept):
        shades[:, line] = _shades(data[:, feature])
        marked[:, line] = False if irrelevant is None else irrelevant[:, feature]
    width = np.ptp(across) or 1.0
    down = np.column_stack([at + swarm(column / width) for at, column in enumerate(across.T)])

    ax = axes.feature_axis(ax, labels)
    ramp = value_ramp()
    size = 14 if len(values) <= 1000 else 5
    style: dict[str, Any] = {"s": size, "rasterized": across.size > 5000}
    ax.scatter(across[~marked], down[~marked], c=ramp(shades[~marked]), linewidths=0, **style)
    if marked.any():
        colours = ramp(shades[marked])
        ax.scatter(across[marked], down[marked], c=colours, marker="x", linewidths=0.6, **style)
        ax.scatter([], [], c=axes.GREY, marker="x", linewidths=1, label="irrelevant in that row")
        axes.legend_above(ax)
    ax.axvline(0, color=axes.FAINT, zorder=0)
    axes.label_x_axis(ax, f"effect on {axes.label(output, axes.AXIS_LABEL_WIDTH)}")
    if not np.isnan(shades).all():
        scale = ax.figure.colorbar(cm.ScalarMappable(cmap=ramp), ax=ax, aspect=50, pad=0.02)
        scale.set_ticks([0, 1], labels=["low", "high"])
        scale.set_label("feature value (grey: not a number)", labelpad=-14, fontsize=9)
        scale.ax.spines[:].set_visible(False)
    return ax


def plot_movements(
    names: Sequence[str],
    entered: Sequence[int],
    left: Sequence[int],
    top: int,
    ax: "Axes | None" = None,
    different_outputs: tuple[str, str] | None = None,
) -> "Axes":
    """For each feature, the number of rows in which it enters the `top`, and leaves it."""
    ax = axes.feature_axis(ax, list(names))
    lines = np.arange(len(names))
    ax.barh(lines - 0.18, entered, 0.36, color=axes.RAISES, label=f"enters the top {top}")
    ax.barh(lines + 0.18, left, 0.36, color=axes.LOWERS, label="leaves it")
    ax.locator_params(axis="x", integer=True)
    lines_of_text = ["rows" if len(names) else "no row's top features change"]
    if different_outputs is not None:
        first, second = (axes.label(each, axes.AXIS_LABEL_WIDTH) for each in different_outputs)
        lines_of_text.append(f"from the {first} to the {second}")
    axes.label_x_axis(ax, "\n".join(lines_of_text))
    axes.legend_above(ax)
    return ax


def as_numbers(column: pd.Series) -> Floats | None:
    """A column of numbers or flags as floats, with NaN for a missing one; otherwise `None`."""
    if pd.api.types.infer_dtype(column) not in _NUMERIC:
        return None
    return column.to_numpy(np.float64, na_value=np.nan)


def value_ramp() -> "Colormap":
    """The colours of a feature's values from low to high, with grey for NaN."""
    from matplotlib.colors import LinearSegmentedColormap

    stops = [axes.LOWERS, "#b58fc2", axes.RAISES]
    return LinearSegmentedColormap.from_list("", stops).with_extremes(bad=axes.GREY)


def shade_range(column: Floats) -> tuple[float, float]:
    """The 5th and 95th percentiles of the finite values, so that outliers take no colours."""
    finite = column[np.isfinite(column)]
    low, high = np.percentile(finite, [5, 95])
    return (low, high) if low < high else (finite.min(), finite.max())


def some_rows(values: Floats) -> Floats:
    """The values as floats, if there are any."""
    if len(values) == 0:
        raise WhyproofError("there are no rows to plot; attribute at least one.")
    return np.asarray(values, dtype=float)


def _leading(names: Sequence[str], sizes: Floats, top: int) -> tuple[Longs, Longs, list[str]]:
    """The features with a line of their own, the others, and the label of each line."""
    if top < 1:
        raise WhyproofError(f"top is {top}; give the number of features to show, at least 1.")
    order = np.argsort(-sizes, kind="stable")
    kept, rest = np.split(order, [top if len(order) > top + 1 else len(order)])
    others = [f"sum of {len(rest)} other features"] if len(rest) else []
    return kept, rest, [names[feature] for feature in kept] + others


def _with_rest(values: Floats, kept: Longs, rest: Longs) -> Floats:
    others = [values[..., rest].sum(axis=-1, keepdims=True)] if len(rest) else []
    return np.concatenate([values[..., kept], *others], axis=-1)


def _hatched_bars(ax: "Axes", lines: Longs, widths: Floats, starts: Floats, meaning: str) -> None:
    style: dict[str, Any] = {"color": axes.IRRELEVANT, "hatch": "///", "edgecolor": "white"}
    ax.barh(lines, widths, 0.7, starts, label=meaning, **style)
    axes.legend_above(ax)


def _write_beside(ax: "Axes", edges: Floats, texts: list[str]) -> None:
    for line, (edge, text) in enumerate(zip(edges, texts, strict=True)):
        ax.annotate(text, (edge, line), (3, 0), textcoords="offset points", va="center", fontsize=9)
    ax.use_sticky_edges = False
    low, high = ax.dataLim.intervalx
    span = (high - low) or 1.0
    ax.set_xlim(low - 0.03 * span, high + 0.16 * span)


def _shades(column: Floats) -> Floats:
    """Values scaled to 0..1 over their `shade_range`."""
    if not np.isfinite(column).any():
        return np.full(len(column), np.nan)
    low, high = shade_range(column)
    return np.clip((column - low) / ((high - low) or 1.0), 0, 1)


def swarm(positions: Floats) -> Floats:
    """Offsets that stack dots of about the same position alternately above and below the line."""
    bins = np.round(positions * 120)
    order = np.argsort(bins, kind="stable")
    depth = np.empty(len(bins))
    depth[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    layers = np.ceil(depth / 2) * (-1) ** depth
    return 0.38 * layers / max(np.abs(layers).max(), 4)
