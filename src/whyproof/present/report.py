"""An audit as a picture, as one HTML page that needs no network, and as a notebook's output.

The picture is that of "Refutation of Shapley Values for XAI - Additional Evidence". Each section of
the page is a template of its own, which `templates/report.html` includes.
"""

import base64
import io
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from whyproof import __version__
from whyproof.audit.table import SIZES
from whyproof.errors import counted
from whyproof.model.arrays import Floats
from whyproof.present import axes
from whyproof.present.next_steps import next_steps
from whyproof.present.rules import exact
from whyproof.present.text import number, printable
from whyproof.present.verdict import CAVEAT, CodeRoles, Verdict, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The most codes in the page's table of codes.
MOST_CODES = 15
#: Each field of `CodeRoles`, as it continues a sentence that starts with the code.
ROLES = {
    "cited": "is cited",
    "irrelevant": "is cited but irrelevant",
    "replaced": "is cited but the stronger set drops it",
    "missing": "is not cited but the stronger set adds it",
}


class FeatureValue(NamedTuple):
    """A row's value of one feature. It is not kept unless the model reads it."""

    name: str
    value: object
    is_read: bool


class UnitLine(NamedTuple):
    """One feature or group of a detailed row.

    `status` is "relevant", "irrelevant" or "undecided". Codes that were sent have no `score`.
    """

    name: str
    values: Sequence[FeatureValue]
    score: float | None
    status: str
    outranks: bool


class RowDetail(NamedTuple):
    """What a row of the page's table opens to.

    Attributes
    ----------
    cited, stronger
        The row's codes, and the strongest set that was found if that is stronger.
    lines, folded
        All features and groups, from most in favour to most against. The `folded` open on request.
    side
        The sign of the scores in favour.
    rule_of_thumb, coverage
        Both are empty without data.
    is_nearest
        Whether the `change` is the nearest one by `recourse`, and not that of fewest features.
    """

    cited: Sequence[UnitLine]
    stronger: Sequence[UnitLine] | None
    lines: Sequence[UnitLine]
    folded: Sequence[UnitLine]
    side: int
    features_needed: int | None
    reason_size: int | None
    rule_of_thumb: str
    rule: str
    coverage: str
    change: str
    is_nearest: bool


class RowLine(NamedTuple):
    """One row of the page's table.

    Attributes
    ----------
    holds
        Whether its codes hold up, or `None` if that is undecided.
    found
        The names of its shortcomings.
    strength, best_strength
        `None` if they were not measured.
    """

    label: str
    prediction: str
    holds: bool | None
    found: Sequence[str]
    codes: CodeRoles
    strength: float | None
    best_strength: float | None
    detail: RowDetail | None


def plot_outranking(
    max_irrelevant: Floats, min_relevant: Floats, rows: int, ax: "Axes | None" = None
) -> "Axes":
    """The pair of absolute scores of each row in which the first is larger, out of `rows`.

    Both are of features that were proved so. In audits stored by release 0.1.0 a pair is NaN, and
    is counted but not drawn, if some feature of its row is undecided.
    """
    pairs = np.array([max_irrelevant, min_relevant], dtype=float)
    is_known = ~np.isnan(pairs).any(axis=0)
    high, low = pairs[:, is_known]
    order = np.lexsort((low, -high))
    high, low, across = high[order], low[order], np.arange(1, len(order) + 1)
    ax = axes.axis(ax, height=3.6)
    size, many = (16 if len(order) <= 300 else 4), len(order) > 2000
    if not many:
        ax.vlines(across, low, high, color=axes.FAINT, linewidth=0.6, zorder=0)
    for sizes, colour, name in (
        (high, axes.IRRELEVANT, "largest proved irrelevant"),
        (low, axes.LOWERS, "smallest proved relevant"),
    ):
        ax.scatter(across, sizes, size, colour, label=name, rasterized=many)
    ax.set_ylim(bottom=-0.03 * high.max(initial=0))
    ax.locator_params(axis="x", integer=True)
    label = f"the {len(is_known):,} of {rows:,} rows where an irrelevant\n"
    label += "feature outranks a relevant one"
    if hidden := len(is_known) - len(order):
        label += f"\n({hidden:,} with undecided features are not drawn)"
    ax.set_xlabel(label)
    ax.set_ylabel("absolute score")
    axes.legend_above(ax)
    return ax


def render_report(
    verdict: Verdict,
    rows: Sequence[RowLine],
    domain: Sequence[tuple[str, str]],
    draw: Callable[["Axes"], object],
) -> str:
    """The page. `rows` are worst first, `domain` is per feature, and `draw` plots on an axis."""
    findings, counts = verdict.findings, verdict.code_counts
    has_picture = (findings["outranks"] & findings[SIZES[0]].notna()).any()
    gravity = ("irrelevant", "replaced", "missing", "cited")
    codes = sorted(
        counts["cited"] | counts["missing"],
        key=lambda code: ([-counts[role][code] for role in gravity], code),
    )
    return _render(
        "report.html",
        verdict,
        rows=rows,
        domain=domain,
        codes={code: place for place, code in enumerate(codes)},
        most_codes=MOST_CODES,
        roles=ROLES,
        picture=_picture(draw) if has_picture else None,
    )


def render_notebook(verdict: Verdict) -> str:
    """The first screen of the page, with no script, and with styles that reach nothing else."""
    return _render("notebook.html", verdict)


def _render(template: str, verdict: Verdict, **contents: Any) -> str:
    common = {"steps": next_steps(verdict), "caveat": CAVEAT, "version": __version__}
    return _environment().get_template(template).render(verdict=verdict, **common, **contents)


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("whyproof.present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        text=printable,
        exact=exact,
        number=number,
        percent=percent,
        counted=counted,
        thousands="{:,}".format,
    )
    return environment


def _picture(draw: Callable[["Axes"], object]) -> str:
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(5.2, 3.4), layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode()
