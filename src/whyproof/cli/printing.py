"""Results as the commands print them, and the limit on findings that fails an audit."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import typer

from whyproof.audit.table import ALL_FAULTS, check_applies
from whyproof.batch import Outcome
from whyproof.batch.reasons import STATUSES, Answer
from whyproof.batch.recourse import STATUSES as RECOURSE_STATUSES
from whyproof.batch.recourse import Advice
from whyproof.cli.option_groups import RowOrFileOptions
from whyproof.cli.terminal import LIMIT_EXCEEDED, show_notes, warn
from whyproof.errors import WhyproofError, listing
from whyproof.explainer import Explainer
from whyproof.present.rules import feature_set
from whyproof.present.text import printable
from whyproof.results.answers import outcome_text
from whyproof.results.audit import Audit
from whyproof.results.check import Check, tally
from whyproof.runtime.files import atomic_write
from whyproof.runtime.fingerprint import file_hash

LABEL_WIDTH = 12

#: The lines of text under each label.
Lines = Mapping[str, list[str]]


def show_outcome(outcome: Outcome, out: Path | None, report: Path | None = None) -> None:
    """The summary of a batch, and where its files are."""
    show_notes(outcome.notes)
    if outcome.resumed_rows:
        warn(f"note: {outcome.resumed_rows:,} rows were taken from the run that was stopped.")
    print(outcome.summary + "\n" * bool(out or report))
    if out is not None:
        print(f"Wrote {outcome.rows - outcome.left_out:,} rows to {printable(out)}")
    if report is not None:
        print(f"The report is in {printable(report)}")


def show_row(where: RowOrFileOptions, data: Mapping[str, Any], lines: Lines) -> None:
    """The answer about one row: its `data` as JSON, or else its labelled `lines`."""
    if where.as_json:
        print(json.dumps({"row": where.row, **data}, indent=2))
        return
    indent = "\n" + " " * LABEL_WIDTH
    for name, text in {"Row": [str(where.row)], **lines}.items():
        print(f"{name:<{LABEL_WIDTH}}{indent.join(map(printable, text))}")


def answer_lines(answer: Answer, explainer: Explainer) -> Lines:
    """One row's rule of thumb, reason and contrast."""
    reason, contrast = answer.reason, answer.contrast
    change = [STATUSES[answer.status]]
    if contrast is not None:
        change = [feature_set(contrast.features), str(contrast)]
    return {
        "Prediction": [outcome_text(explainer._settings.class_name(reason.prediction))],
        **({"Measured": [repr(answer.rule_of_thumb)]} if answer.rule_of_thumb else {}),
        "Reason": [feature_set(reason.features), *repr(reason).splitlines()],
        "Contrast": change,
        "Domain": str(reason.domain).splitlines(),
    }


def advice_lines(advice: Advice, explainer: Explainer) -> Lines:
    """One row's options."""
    lines = {"Prediction": [outcome_text(explainer._settings.class_name(advice.prediction))]}
    for number, (status, option) in enumerate(advice.lines(), start=1):
        lines[f"Option {number}" if advice.options else "No option"] = (
            [RECOURSE_STATUSES[status]]
            if option is None
            else [str(option), f"at a distance of {option.distance:.3g}"]
        )
    notes = {"Respecting": advice.options.relations, "Caution": advice.options.cautions}
    return lines | {title: each for title, each in notes.items() if each}


def letter_lines(letter: Mapping[str, Any], explainer: Explainer) -> Lines:
    """One row's reason codes."""
    codes = {
        f"Code {place}": [each["code"], each["detail"]]
        for place, each in enumerate(letter["codes"], start=1)
    }
    none = {"Codes": ["none that may be cited scores in favour and is proved relevant"]}
    return {
        "Prediction": [outcome_text(explainer._settings.class_name(letter["prediction"]))],
        **(codes or none),
        "Strength": [f"{letter['strength']:.1%}, measured on {letter['measured_on']}"],
        **({"Withheld": letter["withheld"]} if letter["withheld"] else {}),
    }


def check_claim_options(claims: int, out: Path | None) -> None:
    """Refuse a run that would pass for want of claims, or write JSON over another kind of file."""
    if not claims:
        raise WhyproofError("there is nothing to check; give --checks FILE, or such as --ignores.")
    if out is not None and out.suffix.lower() != ".json":
        raise WhyproofError(f"cannot write {out}: end its name in .json.")


def show_checks(
    checks: Sequence[Check], read: Mapping[str, Path | None], as_json: bool, out: Path | None
) -> None:
    """Each claim's result, and in JSON the files `read`. Exit with a failure unless all hold."""
    files = {use: {"name": p.name, "sha256": file_hash(p)} for use, p in read.items() if p}
    record = {"holds": all(checks), "files": files, "checks": [each.to_dict() for each in checks]}
    document = json.dumps(record, indent=2)
    if out is not None:
        with atomic_write(out) as draft:
            draft.write_text(document + "\n", encoding="utf-8")
    lines = [*map(repr, checks), "", tally(each.status for each in checks), "The domain:"]
    lines += ["  " + printable(line) for line in repr(checks[0].domain).splitlines()]
    print(document if as_json else "\n".join(lines))
    if not all(checks):
        raise typer.Exit(LIMIT_EXCEEDED)


def check_limit_options(
    finding: str | None, most: float | None, has_data: bool, has_scores: bool
) -> None:
    """Refuse a bad --fail-on or --fail-above, before any work."""
    if most is None and finding is not None:
        raise WhyproofError("--fail-on needs a limit; add --fail-above, such as --fail-above 0.05.")
    if most is not None and not 0 <= most <= 1:
        raise WhyproofError(f"--fail-above is {most:g}; give a share such as 0.05.")
    if finding and finding not in ALL_FAULTS:
        raise WhyproofError(f"--fail-on is {finding!r}; choose from {listing(ALL_FAULTS)}.")
    if finding:
        check_applies(finding, has_data, has_scores)


def fail_above_limit(audit: Audit, finding: str, most: float) -> None:
    """Exit with a failure unless the share of rows with the finding is proved to be within it."""
    found, possible = audit.rate(finding), audit.rate(finding, undecided=True)
    if possible > most:
        unsure = f" and undecided in {possible - found:.2%}" * (possible > found)
        share = f"{finding} is true in {found:.2%} of rows{unsure}"
        warn(f"failed: {share}; the limit is {most:.2%}.")
        raise typer.Exit(LIMIT_EXCEEDED)
