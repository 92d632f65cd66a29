"""What to do about an audit's findings, with the call and the command that do it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from whyproof.errors import counted
from whyproof.present.verdict import Verdict, percent

#: If the best codes are weaker than this on average, no choice of so few codes says enough.
LOW_STRENGTH = 0.75
#: An interval that is wider than this, with no undecided row to blame, calls for more rows.
WIDE_INTERVAL = 0.25
#: The most codes that are named as never sent.
MOST_UNSENT = 3

_AUDIT = "whyproof audit ..."


class Step(NamedTuple):
    """A thing to do, and how it is done in Python and on the command line."""

    text: str
    call: str = ""
    command: str = ""


def next_steps(verdict: Verdict) -> list[Step]:
    """The steps that the findings call for, the most pressing first."""
    if verdict.rows == 0:
        only = verdict.setting.only
        return [Step(f"Audit rows that are predicted {only}." if only else "Audit some rows.")]
    steps = list(_remedies(verdict))
    if not steps:
        steps = [Step("Nothing here calls for other codes. Audit again when the model changes.")]
    if verdict.has_several_classes:
        text = "If codes go out for one prediction only, such as a refusal, audit just those rows."
        steps.append(Step(text, "explainer.audit(X, only=CLASS)", f"{_AUDIT} --only CLASS"))
    return steps


def _remedies(verdict: Verdict) -> Iterator[Step]:
    held, findings = verdict.held, verdict.findings
    if not verdict.is_measured or findings["strength"].isna().any():
        text = "Before you rely on these codes, audit them with training data."
        yield Step(text, "wp.Explainer(model, data=train)", f"{_AUDIT} --train TRAIN")
    if held.absent or verdict.strength_warning():
        yield _better_codes(verdict)
    if held.absent and not verdict.setting.has_scores:
        text = f"Review what was sent for the {counted(held.absent)} with a fault."
        yield Step(text + _left_out(verdict), "audit.findings", f"{_AUDIT} --out findings.csv")
    if verdict.without_codes:
        yield Step(f"Decide what to say for the {counted(verdict.without_codes)} with no code.")
    yield from _settling(verdict)
    if (best := verdict.mean_strengths.get("best_strength", 1.0)) < LOW_STRENGTH:
        text = (
            f"Even the best codes found reach only {percent(best)}. Allow more codes, or join "
            "related features in groups."
        )
        yield Step(
            text, "explainer.audit(X, top=N, groups=groups)", f"{_AUDIT} --top N --groups GROUPS"
        )
    low, high = held.interval
    if high - low > WIDE_INTERVAL and not held.undecided:
        yield Step(f"Audit more rows: with {verdict.rows:,} the interval is wide.")


def _left_out(verdict: Verdict) -> str:
    """Codes that are barred from letters can make them weak, which no other choice mends."""
    counts = verdict.code_counts
    unsent = [each for each in counts["missing"].most_common() if each[0] not in counts["cited"]]
    if not unsent:
        return ""
    named = ", ".join(f"{code} ({counted(rows)})" for code, rows in unsent[:MOST_UNSENT])
    return (
        f" Stronger sets hold codes that were never sent, most often {named}. If such a code may "
        "not be cited, audit with it in never, and review the model: its decisions rest on it."
    )


def _better_codes(verdict: Verdict) -> Step:
    setting = verdict.setting
    arguments, options = ["X", f"top={setting.top}"], ["--top", str(setting.top)]
    if setting.groups:
        arguments.append("groups=groups")
        options += ["--groups", "GROUPS"]
    if setting.never:
        arguments.append(f"never={list(setting.never)!r}")
        options += [word for name in setting.never for word in ("--never", name)]
    if setting.only:
        label = verdict.findings["prediction"][:1].tolist()[0]
        arguments.append(f"only={label!r}")
        options += ["--only", str(label)]
    switch = "Switch" if setting.has_scores else "Unless whyproof chose these codes, switch"
    return Step(
        f"{switch} to codes that are proved relevant and chosen for strength, and audit those.",
        f"explainer.reason_codes({', '.join(arguments)})",
        f"whyproof codes MODEL DATA --train TRAIN {shlex.join(options)}",
    )


def _settling(verdict: Verdict) -> Iterator[Step]:
    """A row is undecided on the boundary, or where a search stopped or scores are too close."""
    rows = verdict.findings[verdict.holds.isna().to_numpy()]
    if verdict.is_measured:  # a row that only lacks data has a step of its own
        rows = rows[(rows["strength"].notna() | rows["irrelevant_cited"].isna()).to_numpy()]
    # Only a row inside a rounding margin has neither a reason nor the proof that it needs none.
    is_borderline = (rows["reason"].map(len).eq(0) & ~rows["reason_minimal"]).to_numpy()
    if borderline := int(is_borderline.sum()):
        yield Step(
            f"Decide {counted(borderline)} by other means: within rounding error of the boundary, "
            "the model's own prediction depends on the order in which its library adds."
        )
    rows = rows[~is_borderline]
    stopped = int((rows["irrelevant_cited"].isna() & rows["undecided"].map(len).gt(0)).sum())
    if stopped:
        text = f"Search longer, to settle {counted(stopped, 'undecided row')}."
        yield Step(
            text,
            "wp.Explainer(..., time_limit=SECONDS).audit(X, thorough=True)",
            f"{_AUDIT} --thorough --time-limit SECONDS",
        )
    if close := len(rows) - stopped:
        text = (
            f"In {counted(close)} the scores are too close to tell which codes are cited. Audit "
            "the codes that were sent."
        )
        yield Step(text, "explainer.audit(X, codes=codes)", f"{_AUDIT} --codes CODES")
