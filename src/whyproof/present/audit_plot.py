"""The audit's picture, as in "Refutation of Shapley Values for XAI - Additional Evidence"."""

from typing import TYPE_CHECKING

import numpy as np

from whyproof.model.arrays import Floats
from whyproof.present import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def outranking(
    max_irrelevant: Floats, min_relevant: Floats, rows: int, ax: "Axes | None" = None
) -> "Axes":
    """The pair of absolute scores of each row in which the first is larger, out of `rows`."""
    high, low = np.asarray(max_irrelevant, dtype=float), np.asarray(min_relevant, dtype=float)
    order = np.lexsort((low, -high))
    high, low, across = high[order], low[order], np.arange(1, len(order) + 1)
    ax = axes.axis(ax, height=3.6)
    size, many = (16 if len(order) <= 300 else 4), len(order) > 2000
    if not many:
        ax.vlines(across, low, high, color=axes.FAINT, linewidth=0.6, zorder=0)
    ax.scatter(across, high, size, axes.IRRELEVANT, label="largest irrelevant", rasterized=many)
    ax.scatter(across, low, size, axes.LOWERS, label="smallest relevant", rasterized=many)
    ax.set_ylim(bottom=-0.03 * high.max(initial=0))
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel(
        f"the {len(order):,} of {rows:,} rows where an irrelevant\nfeature outranks a relevant one"
    )
    ax.set_ylabel("absolute score")
    axes.legend_above(ax)
    return ax
