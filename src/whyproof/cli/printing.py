"""Results as the commands print them, and the limit on findings that fails an audit."""

from pathlib import Path

import typer

from whyproof.audit.findings import FAULTS
from whyproof.batch import Outcome
from whyproof.batch.reasons import STATUSES, Answer
from whyproof.cli.terminal import LIMIT_EXCEEDED, show_notes, warn
from whyproof.errors import WhyproofError, listing
from whyproof.present.rules import feature_set
from whyproof.present.text import printable
from whyproof.results.answers import outcome_text
from whyproof.results.audit import Audit


def show_outcome(outcome: Outcome, out: Path | None, report: Path | None = None) -> None:
    """The summary of a batch, and where its files are."""
    show_notes(outcome.notes)
    if outcome.resumed_rows:
        warn(f"note: {outcome.resumed_rows:,} rows were taken from the run that was stopped.")
    print(outcome.summary + "\n" * bool(out or report))
    if out is not None:
        print(f"Wrote {outcome.rows:,} rows to {printable(out)}")
    if report is not None:
        print(f"The report is in {printable(report)}")


def answer_text(row: int, answer: Answer) -> str:
    """One row's reason and contrast, as labelled lines."""
    reason, contrast = answer.reason, answer.contrast
    change = [STATUSES[answer.status]]
    if contrast is not None:
        change = [feature_set(contrast.features), str(contrast)]
    lines = {
        "Row": [str(row)],
        "Prediction": [outcome_text(reason.prediction)],
        "Reason": [feature_set(reason.features), *str(reason).splitlines()],
        "Contrast": change,
        "Domain": str(reason.domain).splitlines(),
    }
    indent = "\n" + " " * 12
    return "\n".join(
        f"{name:<12}{indent.join(map(printable, text))}" for name, text in lines.items()
    )


def check_limit_options(finding: str | None, most: float | None) -> None:
    """Refuse a bad --fail-on or --fail-above, before any work."""
    if most is None and finding is not None:
        raise WhyproofError("--fail-on needs a limit; add --fail-above, such as --fail-above 0.05.")
    if most is not None and not 0 <= most <= 1:
        raise WhyproofError(f"--fail-above is {most:g}; give a share such as 0.05.")
    if finding and finding not in FAULTS:
        raise WhyproofError(f"--fail-on is {finding!r}; choose from {listing(FAULTS)}.")


def fail_above_limit(audit: Audit, finding: str, most: float) -> None:
    """Exit with a failure unless the share of rows with the finding is proved to be within it."""
    found, possible = audit.rate(finding), audit.rate(finding, undecided=True)
    if possible > most:
        unsure = f" and undecided in {possible - found:.2%}" * (possible > found)
        share = f"{finding} is true in {found:.2%} of rows{unsure}"
        warn(f"failed: {share}; the limit is {most:.2%}.")
        raise typer.Exit(LIMIT_EXCEEDED)
