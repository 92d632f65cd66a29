"""Times PyXAI for reasons.py, in an interpreter of its own, since importing it has side effects.

Takes a folder that holds `task.pickle`, and writes `result.json` there.
"""

import json
import pickle
import sys
from pathlib import Path

from harness import median_time  # isort: skip
import pandas as pd

folder = Path(sys.argv.pop())

from pyxai import Explaining, Learning  # noqa: E402 (it parses the command line)


def main() -> None:
    """Time one explanation of each row, as the median of three."""
    task = pickle.loads((folder / "task.pickle").read_bytes())
    if task["library"] == "xgboost":
        import xgboost

        source = xgboost.XGBClassifier()
        source.load_model(task["model"])
    else:
        source = task["model"]
    frame = pd.DataFrame(task["columns"])
    _, model = Learning.ModelIO.import_models(source, frame, instances_type="tabular")
    # Only with the features' types does a contrast count features and respect their order.
    is_contrast = "contrastive" in task["method"]
    types = {"numerical": Learning.DEFAULT} if is_contrast else None
    explainer = Explaining.initialize(model, features_type=types)

    def explain(row: list[float]) -> tuple[int, ...]:
        explainer.set_instance(row)
        return getattr(explainer, task["method"])()

    explain(task["rows"][-1])
    seconds, sizes = [], []
    for row in task["rows"]:
        elapsed, literals = median_time(lambda row=row: explain(row))
        seconds.append(elapsed)
        sizes.append(len(explainer.to_features(literals, details=True)))
    (folder / "result.json").write_text(json.dumps({"seconds": seconds, "sizes": sizes}))


main()
