"""The demo: audit the reason codes that Shapley values give, and replace the weak ones.

The data comes with scikit-learn. It is Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and
Mangasarian.
"""

import textwrap
from pathlib import Path

from whyproof.public import Audit, Explainer

_INTRODUCTION = (
    "A boosted model has learnt to tell malignant tumours from benign ones. For each unseen tumour "
    "that it calls malignant, the four largest Shapley values are given as the reasons. Are they?"
)


def run_demo(report: Path) -> str:
    """Audit the usual reason codes of a small model, write the `report`, and tell the story."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.model_selection import train_test_split

    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    train, unseen, labels, _ = train_test_split(X, y, random_state=0)
    model = GradientBoostingClassifier(random_state=0).fit(train, labels)
    explainer = Explainer(model, data=train, class_names={0: "malignant", 1: "benign"})
    usual = explainer.audit(unseen, only="malignant")
    usual.to_html(report)
    codes = explainer.reason_codes(unseen, only="malignant")
    chosen = explainer.audit(unseen, codes=codes, only="malignant")
    return "\n\n".join([textwrap.fill(_INTRODUCTION, 90), usual.summary(), _remedy(usual, chosen)])


def _remedy(usual: Audit, chosen: Audit) -> str:
    """Both audits side by side, and the row that gains most."""
    audits = {"largest Shapley values": usual, "explainer.reason_codes": chosen}
    worst = (chosen.findings["strength"] - usual.findings["strength"]).idxmax()
    lines = ["THE REMEDY: the same audit of the codes that whyproof chooses", ""]
    for source, audit in audits.items():
        findings = audit.findings
        weak = f"weak in {findings['weak_cited'].sum()} of {len(findings)} rows"
        lines.append(f"  {source}: {weak}, mean strength {findings['strength'].mean():.0%}")
    lines += ["", f"For example, row {worst}:"]
    for source, audit in audits.items():
        cited, strength = audit.findings.loc[worst, ["cited", "strength"]]
        lines += [f"  {source}, strength {strength:.0%}:", f"    {', '.join(cited)}"]
    return "\n".join(lines)
