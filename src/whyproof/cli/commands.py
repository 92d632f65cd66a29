"""The commands' arguments and help. Each imports `actions`, and so the package, only when run."""

from pathlib import Path
from typing import Annotated

import typer

from whyproof.cli.options import Inputs, Many, Reasons, Values

FORMATS = "a .csv, .jsonl or .parquet file"


def demo(
    report: Annotated[Path, typer.Option(metavar="FILE", help="The report to write.")] = Path(
        "whyproof-demo.html"
    ),
) -> None:
    """Audit a forest trained on real data, and write a report."""
    from whyproof.cli import actions

    actions.demo(report)


def audit(
    inputs: Inputs,
    *,
    attributions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Another tool's values to check: a column per feature."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a self-contained HTML report.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Write each row's findings to {FORMATS}.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many features count as cited.")] = 4,
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Exit with 1 if a larger share of rows has the finding."),
    ] = None,
    fail_on: Annotated[
        str | None,
        typer.Option(metavar="FINDING", help="What --fail-above counts, if not irrelevant_cited."),
    ] = None,
    values: Values,
    many: Many,
) -> None:
    """Find where an attribution contradicts the proved reasons."""
    from whyproof.cli import actions

    gate = actions.gate(fail_on, fail_above)
    actions.audit(inputs, values, many, attributions, top, out, report, gate)


def attribute(
    inputs: Inputs,
    *,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help=f"The features, then base_value, as {FORMATS}.")
    ],
    groups: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="Columns that count as one: name=a,b; repeat it, or give a JSON file.",
            rich_help_panel="Attribution",
        ),
    ] = None,
    values: Values,
    many: Many,
) -> None:
    """Write the Shapley values of every row."""
    from whyproof.cli import actions

    actions.attribute(inputs, values, many, groups, out)


def why(
    inputs: Inputs,
    *,
    row: Annotated[
        int | None, typer.Option(metavar="N", help="The row to explain, counting from 0.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Explain every row, into {FORMATS}.")
    ] = None,
    reasons: Reasons,
    many: Many,
) -> None:
    """Prove why the model predicts what it does, and what would change that."""
    from whyproof.cli import actions

    actions.why(inputs, reasons, many, row, as_json, out)


def reproduce(
    diagrams: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The diagrams of the paper's section 6.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the figures here, as PNG files.")
    ] = None,
) -> None:
    """Compute every table and figure of the two publications."""
    from whyproof.cli import actions

    actions.reproduce(diagrams, figures)
