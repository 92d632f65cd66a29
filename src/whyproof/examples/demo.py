"""The demo: train a forest on data that scikit-learn ships, and audit its Shapley values."""

from pathlib import Path

from whyproof.api.audit import Audit
from whyproof.api.explainer import Explainer


def run_demo(report: Path) -> Audit:
    """Audit a forest's attributions on wines that it has not seen, and write the `report`."""
    from sklearn.datasets import load_wine
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    wine = load_wine(as_frame=True)
    cultivar = wine.target_names[wine.target]
    train, test, labels, _ = train_test_split(wine.data, cultivar, test_size=0.4, random_state=0)
    forest = RandomForestClassifier(n_estimators=30, max_depth=3, random_state=0).fit(train, labels)
    audit = Explainer(forest, data=train).audit(test)
    audit.to_html(report)
    return audit
