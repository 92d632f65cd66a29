"""The picture of interactions: a triangle with a cell for each pair of features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from whyproof.model.arrays import Floats, Longs
from whyproof.present import axes
from whyproof.present.fonts import families_for
from whyproof.present.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: With more features than this, the cells have no room for their numbers.
MOST_WRITTEN = 16
_ALONE = "#eef0f3"


def pair_triangle(
    names: Sequence[str],
    matrix: Floats,
    is_signed: bool,
    output: str = "score",
    top: int = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """The lower triangle of a symmetric matrix, for the `top` features of the largest pairs.

    The diagonal is grey, because it is usually so large that it would leave the pairs no colour.
    """
    from matplotlib import colors

    kept = _leading(matrix, top)
    matrix, count = matrix[np.ix_(kept, kept)], len(kept)
    side = min(0.62 * count, 11)
    ax = axes.axis(ax, 3.6 + max(side, 3), 2.3 + 0.7 * side)
    pairs = np.ma.masked_array(matrix, ~np.tri(count, k=-1, dtype=bool))
    largest = float(np.abs(pairs.compressed()).max(initial=0)) or 1.0
    stops = [axes.LOWERS, "white", axes.RAISES] if is_signed else ["white", axes.LOWERS]
    edges = np.arange(count + 1) - 0.5
    ramp = colors.LinearSegmentedColormap.from_list("", stops)
    cells = ax.pcolormesh(edges, edges, pairs, cmap=ramp, vmin=-largest * is_signed, vmax=largest)
    ax.bar(range(count), 1, 1, edges[:-1], color=_ALONE)
    for line, column in np.argwhere(np.tri(count) * (count <= MOST_WRITTEN)).tolist():
        value = matrix[line, column]
        is_dark = line != column and abs(value) > 0.7 * largest
        text, colour = _short(value, is_signed), "white" if is_dark else "black"
        ax.text(column, line, text, color=colour, ha="center", va="center", fontsize=8)
    _name_lines_and_columns(ax, [axes.label(names[at]) for at in kept])
    if count > 1:
        scale = ax.figure.colorbar(cells, ax=ax, aspect=40, pad=0.02)
        scale.ax.spines[:].set_visible(False)
    what = "effect" if is_signed else "mean absolute effect"
    shown = f"; {count} of {len(names):,} features" if count < len(names) else ""
    subject = axes.label(output, axes.AXIS_LABEL_WIDTH)
    axes.label_x_axis(ax, f"{what} of each pair on {subject}\ngrey: of the feature alone{shown}")
    return ax


def _leading(matrix: Floats, top: int) -> Longs:
    """Features by the size of their largest pair, and then by their own."""
    sizes = np.abs(matrix)
    alone = sizes.diagonal()
    return np.lexsort((-alone, -(sizes - np.diag(alone)).max(axis=1)))[:top]


def _short(value: float, sign: bool) -> str:
    """Two digits, or a whole number of up to five."""
    if 10 <= abs(value) < 1e5:
        return number(round(value), sign)
    digits = ".2g" if 1e-3 <= abs(value) < 10 or value == 0 else ".0e" if abs(value) < 1 else ".1e"
    return format(value + 0.0, "+" * bool(sign and value) + digits).replace("e+0", "e")


def _name_lines_and_columns(ax: "Axes", texts: list[str]) -> None:
    style: dict[str, Any] = {"fontsize": 9, "linespacing": 0.9, "family": families_for(texts)}
    ax.set_yticks(range(len(texts)), texts, **style)
    ax.set_xticks(
        range(len(texts)), texts, rotation=45, ha="right", rotation_mode="anchor", **style
    )
    ax.set(xlim=(-0.5, len(texts) - 0.5), ylim=(len(texts) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
