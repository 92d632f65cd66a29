"""What an audit's findings come to, in plain words, for the terminal and the report alike.

A row's codes *hold up* if none is proved irrelevant and, where strength was measured, no clearly
stronger set was found. A row with an undecided test is never counted as holding up.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import pandas as pd

from whyproof.audit.setting import Setting
from whyproof.audit.table import STRENGTHS, WEAKER_BY, count_tests
from whyproof.errors import counted

#: The publications' tests, each worded as a shortcoming, so that zero is good news in every line.
SHORTCOMINGS = {
    "irrelevant_first": "an irrelevant feature ranks first",
    "outranks": "an irrelevant one outranks a relevant",
    "tied": "an irrelevant one ties with a relevant",
    "irrelevant_scored": "an irrelevant feature has a score",
    "relevant_unscored": "a relevant feature scores zero",
    "top_sufficient": "the codes do not force the prediction",
}
#: The one test that is a shortcoming when it is false.
GOOD_IF_TRUE = "top_sufficient"

CAVEAT = (
    "A finding means that the ranking should not be read as the reasons for the prediction, "
    "not that the scores were miscalculated."
)

#: The digits of a hash that are shown where room is short.
SHORT_HASH = 12
#: Mean strengths that differ by less than this count as equal.
SAME_STRENGTH = 0.01


class Tally(NamedTuple):
    """The rows in which something was found, was ruled out, and is undecided."""

    found: int
    absent: int
    undecided: int

    @classmethod
    def of(cls, column: pd.Series) -> "Tally":
        """The counts of a nullable boolean column."""
        return cls(int(column.sum()), int((~column).sum()), int(column.isna().sum()))

    @property
    def share(self) -> float:
        """Of all rows, those in which it was found."""
        return self.found / max(sum(self), 1)

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the share that is wide enough however undecided rows turn out."""
        rows = sum(self)
        low, high = (wilson(count, rows) for count in (self.found, self.found + self.undecided))
        return low[0], high[1]


class Finding(NamedTuple):
    """One line of a table of tests. `tally` is `None` if the test does not apply."""

    test: str
    meaning: str
    tally: Tally | None


class CodeRoles(NamedTuple):
    """One row's codes: all, the irrelevant ones, and how a weak set differs from the stronger."""

    cited: tuple[str, ...]
    irrelevant: tuple[str, ...]
    replaced: tuple[str, ...]
    missing: tuple[str, ...]


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval for a share."""
    z = NormalDist().inv_cdf(0.975)
    centre = (successes + z * z / 2) / (trials + z * z)
    reach = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return centre - reach if successes else 0.0, centre + reach if successes < trials else 1.0


def code_roles(findings: pd.DataFrame) -> Iterator[CodeRoles]:
    """The roles of the codes in each row."""
    better = findings["cited"]
    if "weak_cited" in findings:
        better = findings["stronger"].where(findings["weak_cited"].fillna(False), better.to_numpy())
    for cited, irrelevant, stronger in zip(
        findings["cited"], findings["irrelevant"], better, strict=True
    ):
        yield CodeRoles(
            cited,
            tuple(name for name in cited if name in irrelevant),
            tuple(name for name in cited if name not in stronger),
            tuple(name for name in stronger if name not in cited),
        )


class Verdict:
    """The figures and sentences of an audit.

    `class_names` has each class as it is printed, and is empty for a regressor.
    """

    def __init__(
        self, setting: Setting, findings: pd.DataFrame, class_names: Mapping[Any, str]
    ) -> None:
        self.setting, self.findings, self.class_names = setting, findings, class_names
        self.rows, self.is_measured = len(findings), "weak_cited" in findings
        self.holds = ~findings["irrelevant_cited"]
        if self.is_measured:
            self.holds &= ~findings["weak_cited"]
        self.held = Tally.of(self.holds)
        self.has_several_classes = bool(class_names) and findings["prediction"].nunique() > 1

    def headline(self) -> str:
        """The one sentence to remember."""
        if self.rows == 0:
            return "There were no rows to check."
        floor = "at least " if self.held.undecided else ""
        rows = f"{floor}{self.held.found:,} of {counted(self.rows)} ({percent(self.held.share)})"
        rows += f", with {self.held.undecided:,} undecided" if self.held.undecided else ""
        if self.is_measured:
            return f"The reason codes hold up for {rows}."
        return f"Partly checked: the reason codes may be weak, but are relevant in {rows}."

    def certainty(self) -> str:
        """The headline's interval, and how undecided rows count."""
        low, high = map(percent, self.held.interval)
        text = f"For further rows drawn like these, expect {low} to {high} (95% interval)."
        if not self.held.undecided:
            return text
        return (
            f"{text} A row with an undecided test is not counted as sound, and the interval "
            "allows for either outcome."
        )

    def doubts_of_model(self) -> str:
        """A sentence if a check of the whole model is not proved, which no headline shows."""
        statuses = Counter(status for status, *_ in self.setting.checks)
        doubts = [f"{statuses[each]} {each}" for each in ("refuted", "undecided") if statuses[each]]
        checks = counted(statuses.total(), "check")
        return f"Of {checks} of the whole model: {', '.join(doubts)}." if doubts else ""

    def facts(self) -> list[tuple[str, str]]:
        """What was checked. Whatever an earlier release did not record is left out."""
        setting = self.setting
        codes = f"{setting.attribution}, at most {setting.top} for a row"
        if setting.has_scores:
            codes = f"those that score most in favour of a row's prediction, at most {setting.top}"
        rows = f"{self.rows:,}" + f", only those predicted {setting.only}" * bool(setting.only)
        groups = f"{counted(len(setting.groups), 'group')} of features, each as one code"
        remark = f". {setting.match}" if setting.match else ""
        facts = [
            ("Model", _with_hash(setting.model, setting.model_hash)),
            ("Prediction", setting.decision),
            ("Rows", _with_hash(rows, setting.rows_hash)),
            ("Codes", codes if setting.has_scores else codes + remark),
            ("Scores", setting.attribution + remark if setting.has_scores else ""),
            ("Never cited", ", ".join(setting.never)),
            ("Groups", groups if setting.groups else ""),
            (
                "Compared on",
                setting.comparison and _with_hash(setting.comparison, setting.data_hash),
            ),
            ("Proofs cover", setting.domain),
            ("Effort", setting.effort),
            ("Date", setting.date or "not recorded by the release that made this audit"),
            *(("Note", note) for note in setting.notes),
        ]
        return [(name, text) for name, text in facts if text]

    def proved(self) -> Finding:
        """The finding about the codes that rests on proofs."""
        meaning = "A code is irrelevant: any facts that settle the prediction do so without it"
        return Finding("irrelevant_cited", meaning, Tally.of(self.findings["irrelevant_cited"]))

    def measured(self) -> Finding:
        """The finding about the codes that rests on the data."""
        meaning = (
            f"The codes are weak: others are over {WEAKER_BY * 100} percentage points stronger"
        )
        tally = Tally.of(self.findings["weak_cited"]) if self.is_measured else None
        return Finding("weak_cited", meaning, tally)

    def standard(self) -> str:
        """What it takes for a row to count in the headline."""
        if self.is_measured:
            return "A row's codes hold up if they have neither of two faults."
        return "Of two possible faults, only the first was looked for."

    @cached_property
    def without_codes(self) -> int:
        """The rows for which nothing is cited."""
        return sum(not cited for cited in self.findings["cited"])

    @cached_property
    def mean_strengths(self) -> dict[str, float]:
        """For each column of strengths, its mean over the rows that were measured, if any were."""
        means = self.findings.filter(STRENGTHS).mean().dropna()
        return {str(column): float(mean) for column, mean in means.items()}

    def strengths(self) -> list[tuple[str, float]]:
        """The mean strength of the audited codes, and of those that they are compared with."""
        names = "These codes", "The best found", "The same for everyone", "Codes at random"
        return list(zip(names, self.mean_strengths.values(), strict=False))

    def strength_meaning(self) -> str:
        """What strength is or, without it, what measuring it would add."""
        if not self.mean_strengths:
            return (
                "Not measured: that takes training data. In a large model nearly every feature is "
                "relevant, so even the same codes for everyone can pass the proof. With data, the "
                "audit measures how far the codes carry the prediction, beside the best found, the "
                "same codes for everyone and codes at random."
            )
        text = (
            "Copy just the facts that a row's codes name into other rows of the data: strength is "
            "the share of those that then get the same prediction. These are averages over the "
            "audited rows, measured and not proved."
        )
        if unmeasured := int(self.findings["strength"].isna().sum()):
            text += f" They leave out {counted(unmeasured)} audited without data."
        return text

    def strength_warning(self) -> str:
        """A sentence if the codes do no better than a baseline, though better ones exist."""
        if not self.mean_strengths:
            return ""
        own, best, form, random = self.mean_strengths.values()
        for baseline, name in (random, "codes at random"), (form, "the same codes for everyone"):
            if own < baseline + SAME_STRENGTH and own <= best - SAME_STRENGTH:
                return f"These codes do no better than {name}."
        return ""

    def by_prediction(self) -> list[tuple[str, "Verdict"]]:
        """A verdict for each predicted class, if the rows have several."""
        if not self.has_several_classes:
            return []
        parts = self.findings.groupby("prediction", sort=False, dropna=False)
        names = self.class_names
        named = [(names[label], Verdict(self.setting, rows, names)) for label, rows in parts]
        return sorted(named, key=lambda each: each[1].held.share)

    @cached_property
    def code_counts(self) -> dict[str, Counter[str]]:
        """For each field of `CodeRoles`, the number of rows in which each code has that role."""
        counts: dict[str, Counter[str]] = {role: Counter() for role in CodeRoles._fields}
        for roles, rows in Counter(code_roles(self.findings)).items():
            for counter, names in zip(counts.values(), roles, strict=True):
                counter.update(dict.fromkeys(names, rows))
        return counts

    def published(self) -> list[Finding]:
        """The publications' tests, each with the rows that fall short as found."""
        counts, lines = count_tests(self.findings, self.setting.has_scores), []
        for test, meaning in SHORTCOMINGS.items():
            order = ["false", "true"] if test == GOOD_IF_TRUE else ["true", "false"]
            applies = test in counts.index
            tally = Tally(*counts.loc[test, [*order, "undecided"]].tolist()) if applies else None
            lines.append(Finding(_shortcoming_name(test), meaning, tally))
        return lines

    def published_remark(self) -> str:
        """How to read the publications' tests."""
        text = (
            "Every line counts a shortcoming, and none counts in the verdict above. A handful of "
            "codes seldom forces a large model's prediction, however well they are chosen."
        )
        if not self.setting.has_scores:
            return f"{text} Tests of scores are not applicable to codes that come without them."
        text += " The other lines concern the whole ranking, which no customer sees."
        if any(tally and tally.undecided for _, _, tally in self.published()):
            text += " An undecided row is neither a pass nor a failure."
        return text

    def ranking_against_reason(self) -> str:
        """How much of the ranking it takes to force a prediction, where that is known."""
        findings = self.findings
        known = findings[findings["features_needed"].notna() & findings["reason_minimal"]]
        if known.empty:
            return ""
        needed, reason_size = known["features_needed"].median(), known["reason"].map(len).median()
        return (
            f"To force the prediction takes the first {needed:g} of the ranking, "
            f"while a proved reason takes {reason_size:g} (medians)."
        )


def percent(share: float) -> str:
    """A share as a percentage that is never rounded to none or all."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def shortcomings_of(tests: Mapping[str, bool | None]) -> list[str]:
    """The names of what one row's tests have found against it."""
    found = (test for test, result in tests.items() if result is (test != GOOD_IF_TRUE))
    return list(map(_shortcoming_name, found))


def _shortcoming_name(test: str) -> str:
    """A test's name, negated if that is what makes it a shortcoming."""
    return f"not {test}" if test == GOOD_IF_TRUE else test


def _with_hash(text: str, digests: str) -> str:
    """Joined audits may have several digests."""
    short = ", ".join(each[:SHORT_HASH] for each in digests.split("; "))
    return f"{text} (hash {short})" if short else text
