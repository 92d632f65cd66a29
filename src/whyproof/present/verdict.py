"""An audit's verdict in plain words, for the terminal and the report alike."""

import textwrap

import pandas as pd

from whyproof.audit.findings import TESTS
from whyproof.audit.setting import Setting
from whyproof.audit.table import count_faults, count_tests
from whyproof.present.text import printable, table_text

#: Each test in words, in the order in which a validator should read them.
MEANINGS = {
    "irrelevant_cited": "cites an irrelevant feature",
    "irrelevant_first": "ranks an irrelevant one above all relevant",
    "outranks": "ranks an irrelevant one above a relevant",
    "tied": "ties an irrelevant one with a relevant",
    "irrelevant_scored": "gives an irrelevant feature a score",
    "relevant_unscored": "gives a relevant feature zero",
    "top_sufficient": "cites enough to force the prediction",
}

CAVEAT = (
    "A finding means that the ranking should not be read as the reasons for the prediction, "
    "not that the scores were miscalculated."
)


class Verdict:
    """What an audit's findings come to."""

    def __init__(self, setting: Setting, findings: pd.DataFrame) -> None:
        self.setting, self.rows, self._findings = setting, len(findings), findings
        self.counts, self.faults = count_tests(findings, True), count_faults(findings)

    def share(self, count: int) -> str:
        """A count of rows as a percentage that is never rounded to none or all."""
        if count in (0, self.rows):
            return "100%" if count else "0%"
        return f"{min(max(count / self.rows, 0.001), 0.999):.1%}"

    def headline(self) -> str:
        """The one sentence to remember."""
        count, undecided = self.counts.loc["irrelevant_cited", ["true", "undecided"]]
        if self.rows == 0:
            return "There were no rows to check."
        floor = "at least " if undecided else ""
        return (
            f"In {floor}{count:,} of {_rows(self.rows)} ({self.share(count)}), the top "
            f"{self.setting.top} features in favour of the prediction include one that is in no "
            "reason for it."
        )

    def sentences(self) -> list[str]:
        """What else a reader needs before the table."""
        findings = self._findings
        decided = f"Checked {_rows(self.rows)}; every test was decided."
        if undecided := findings[list(TESTS)].isna().any(axis=1).sum():
            decided = (
                f"Checked {_rows(self.rows)}; {undecided:,} with an undecided test, where "
                "time ran out or scores were too close to tell apart."
            )
        known = findings[findings["features_needed"].notna() & findings["reason_minimal"]]
        if known.empty:
            return [decided]
        needed, reason_size = known["features_needed"].median(), known["reason"].map(len).median()
        return [
            decided,
            f"To force the prediction takes the first {needed:g} of the ranking, "
            f"while a proved reason takes {reason_size:g} (medians).",
        ]

    def text(self) -> str:
        """The verdict for a terminal."""
        true, undecided = self.counts["true"], self.counts["undecided"]
        tests = [
            (test, meaning, true[test], self.share(true[test]), undecided[test])
            for test, meaning in MEANINGS.items()
        ]
        columns = ["finding", "the attribution", "rows", "share", "undecided"]
        table = table_text(pd.DataFrame(tests, columns=columns))
        setting = self.setting
        facts = {"Model": setting.model, "Scores": setting.attribution, "Domain": setting.domain}
        lines = [f"{name}: {fact}" for name, fact in facts.items()]
        if setting.match:
            lines[1] += f". {setting.match}"
        lines += [f"Note: {note}" for note in setting.notes]
        if len(self.faults):
            lines.insert(0, f"Most often at fault: {', '.join(self.faults.index[:5])}")

        def wrap(text: str, indent: str = "") -> str:
            return textwrap.fill(printable(text), 90, subsequent_indent=indent)

        opening = [wrap(self.headline()), wrap(" ".join(self.sentences()))]
        closing = "\n".join(wrap(line, "  ") for line in lines)
        return "\n\n".join([*opening, table, closing, wrap(CAVEAT)])


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
