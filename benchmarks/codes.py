"""Audit four sources of reason codes on declined rows, and print how they compare.

    python benchmarks/codes.py [--rows N] [DATA ...]

The codes are those of `reason_codes`, the top four of XGBoost's own SHAP values, a form letter of
the four that SHAP cites most often, and four at random. Strengths are first checked against a count
with the model's own `predict`.
"""

import argparse
from collections import Counter

import harness  # isort: skip
import numpy as np
import pandas as pd
import xgboost

import whyproof as wp
from model_kinds import fitted, split

#: Per data set, the class that counts as declined: bad credit, a low income, and spam.
DECLINED = {"german_credit": 0, "adult": 0, "spambase": 1}
MODELS = ("tuned-xgboost", "default-xgboost")
TOP = 4


def shap_codes(model: xgboost.XGBClassifier, X: pd.DataFrame, declined: int) -> list[list[str]]:
    """The features that XGBoost's own SHAP values favour most."""
    matrix = xgboost.DMatrix(X, enable_categorical=True)
    values = model.get_booster().predict(matrix, pred_contribs=True)[:, :-1] * (2 * declined - 1)
    return [[X.columns[at] for at in np.argsort(-row)[:TOP] if row[at] > 0] for row in values]


def check(model: xgboost.XGBClassifier, train: pd.DataFrame, row: pd.DataFrame) -> None:
    """A strength is the share of mixed rows that the model gives the row's class."""
    mixed = train[:500].copy()
    line = wp.Explainer(model, mixed).reason_codes(row).iloc[0]
    for name in line.filter(like="code_").dropna():
        mixed[name] = row[name].array.repeat(len(mixed))
    assert line["strength"] == (model.predict(mixed) == line["prediction"]).mean()


def compare(data: str, name: str, count: int) -> None:
    """Print one model's line."""
    model, (train, test, _) = fitted(data, name), split(data, "category")
    X = test[model.predict(test) == DECLINED[data]][:count]
    check(model, train, X[:1])
    explainer, shap = wp.Explainer(model, train, n_jobs=1), shap_codes(model, X, DECLINED[data])
    letter = [code for code, _ in Counter(code for row in shap for code in row).most_common(TOP)]
    rng = np.random.default_rng(0)
    drawn = [rng.permutation(X.columns)[:TOP].tolist() for _ in shap]
    cells = []
    for codes in explainer.reason_codes(X), shap, [letter] * len(X), drawn:
        audit = explainer.audit(X, codes=codes)
        rates = (f"{audit.rate(test):.0%}" for test in ("weak_cited", "irrelevant_cited"))
        cells.append(" / ".join([f"{audit.findings['strength'].mean():.2f}", *rates]))
    harness.print_row(f"{data}, {name.replace('-xgboost', '')}", len(X), *cells)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200, help="the most declined rows to take")
    harness.add_selection(parser, DECLINED)
    options = parser.parse_args()
    harness.print_machine(["whyproof", "xgboost"])
    print("Each cell: mean strength / rows with weak_cited / rows with irrelevant_cited")
    harness.print_header(
        "Model", "Rows", "reason_codes", "SHAP's top four", "Form letter", "Random"
    )
    for data in harness.selected(options.names, DECLINED):
        for name in MODELS:
            compare(data, name, options.rows)


if __name__ == "__main__":
    main()
