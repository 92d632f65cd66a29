"""The comment's exam that matters only until the x-ray is known, on a trained model."""

import numpy as np
import pandas as pd

from whyproof import public
from whyproof.examples.ledger import Ledger


def patients(count: int = 5000) -> tuple[pd.DataFrame, pd.Series]:
    """Made-up findings and diagnoses. The x-ray settles the diagnosis, and an exam hints at it."""
    rng = np.random.default_rng(0)
    x_ray = rng.random(count) < 0.3
    exam = rng.random(count) < np.where(x_ray, 0.85, 0.15)
    return pd.DataFrame({"exam": exam, "x_ray": x_ray}).astype(int), pd.Series(x_ray).astype(int)


def trained_model(ledger: Ledger) -> None:
    """The exam's value under each reference and order, beside the one counted from the rows."""
    from sklearn.tree import DecisionTreeClassifier

    ledger.heading("The exam and the x-ray, on a trained model")
    X, diagnosis = patients()
    model = DecisionTreeClassifier(random_state=0).fit(X, diagnosis)
    explainer, risk = public.Explainer(model, X), model.predict_proba(X)[:, 1]
    patient = pd.DataFrame({"exam": [1], "x_ray": [1]})
    orderings = public.Tiers("exam", "x_ray"), public.Tiers("x_ray", "exam")
    lines = [("counted from the rows", risk[X["exam"] == 1].mean() - risk.mean(), 0.0)]
    for reference in public.Background(), public.Conditional(), public.Causal("x_ray", "exam"):
        first, last = (
            explainer.attribute(patient, reference=reference, ordering=ordering).values[0, 0]
            for ordering in orderings
        )
        lines.append((repr(reference), first, last))
    table = pd.DataFrame(lines, columns=["reference", "exam first", "x-ray first"])
    ledger.table("The value of a positive exam, where the x-ray is positive too", table.round(3))
    ledger.say(
        f"The comment gives no numbers for this case, so the {len(X):,} patients are made up. The "
        "tree tests only the x-ray. Under Conditional, which is an estimate, the exam gets the "
        "credit for what it tells about an x-ray that is still to come. Under Causal it gets none, "
        "since changing its result would not change the x-ray."
    )
