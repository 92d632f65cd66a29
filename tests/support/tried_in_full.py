"""Small fitted models and diagrams, with the source's prediction at every point."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import brute
import diagrams
import zoo
from whyproof.discrete.building import from_function
from whyproof.discrete.json_reading import read_discrete
from whyproof.explainer import Explainer

SETTINGS = {
    "tree": {"kind": "tree", "seed": 1},
    "tree, 3 classes": {"kind": "tree", "seed": 2, "classes": 3},
    "tree, regression": {"kind": "tree", "seed": 3, "classes": 0},
    "forest": {"kind": "forest", "seed": 1, "features": 5},
    "forest, tied votes": {"kind": "forest", "seed": 2, "trees": 4, "depth": 12},
    "forest, 3 classes": {"kind": "extra_trees", "seed": 3, "classes": 3},
    "forest, regression": {"kind": "forest", "seed": 4, "classes": 0},
    "xgboost": {"kind": "xgboost", "seed": 1, "features": 6, "trees": 12, "missing": False},
    "xgboost, categories": {"kind": "xgboost", "seed": 2, "categorical": True, "features": 5},
    "xgboost, 3 classes": {"kind": "xgboost", "seed": 3, "classes": 3, "features": 5},
    "xgboost, regression": {"kind": "xgboost", "seed": 4, "classes": 0},
    "lightgbm": {"kind": "lightgbm", "seed": 1, "features": 5, "trees": 10},
    "lightgbm, 3 classes": {"kind": "lightgbm", "seed": 2, "classes": 3, "categorical": True},
}
VARIANTS = [
    "threshold",
    "narrow domain",
    "diagram 0",
    "diagram 1",
    "free 2",
    "free 3",
    "repeating 4",
]
TOLERANCE = 0.5


class Setting:
    """An explainer, and the source's own predictor over the explainer's whole domain."""

    def __init__(self, source, predict, values, like=None, **options):
        self.explainer = Explainer(source, domain=values, **options)
        self.predict, self.tolerance = predict, options.get("tolerance")
        self.values, self.space = values, brute.Space(predict, values, like)

    def rows(self, count=6):
        for at in np.random.default_rng(0).choice(len(self.space.points), count):
            yield at, self.space.points.iloc[at], self.space.at(at, self.tolerance)

    def numbered(self, names):
        assert tuple(names) == tuple(n for n in self.space.names if n in names)
        return frozenset(map(self.space.names.index, names))

    def check_example(self, at, example, target=None):
        """The features that an example changes, once it is seen to flip the source."""
        own, new = self.space.predictions[at], self.predict(example)[0]
        assert new != own if self.tolerance is None else abs(new - own) > self.tolerance
        assert target is None or new == target
        row, changed = self.space.points.iloc[at], example.iloc[0]
        assert all(value in pd.Index(self.values[name]) for name, value in changed.items())
        is_same = (row == changed) | (row.isna() & changed.isna())
        return frozenset(np.flatnonzero(~is_same).tolist())

    def check_contrast(self, at, contrast, target=None):
        features = self.numbered(contrast.features)
        assert self.check_example(at, contrast.example, target) == features
        assert contrast.prediction == self.predict(contrast.example)[0]
        return features


@cache
def build(name):
    if name.startswith("diagram"):
        rng = np.random.default_rng(int(name[-1]))
        values = {letter: list(range(rng.integers(2, 4))) for letter in "abcdef"}
        weights = rng.integers(-2, 3, (6, 3))

        def label(point):
            return int(np.clip(weights[range(6), list(point)].sum() // 2, -1, 1))

        def predict(frame):
            return np.array([label(point) for point in frame.to_numpy()])

        return Setting(from_function(label, values), predict, values)
    if name.startswith(("free", "repeating")):
        shape = "free" if name.startswith("free") else "tree"
        document = diagrams.random_document(int(name[-1]), shape, features=5)
        return Setting(
            read_discrete(document),
            lambda frame: np.array(
                [diagrams.classify(document, p) for p in frame.to_numpy(object)]
            ),
            diagrams.domains_of(document),
        )
    case = zoo.case(**SETTINGS.get(name, SETTINGS["xgboost, categories"]))
    if name == "threshold":

        def predict(frame):
            return (case.source.predict_proba(frame)[:, 1] > 0.3).astype(int)

        return Setting(case.source, predict, case.values, case.X, threshold=0.3)
    values = case.values
    if name == "narrow domain":
        values = values | {"a": [0.0, 3.0], "b": ["red", "blue"], "c": [2.0, np.nan]}
    options = {"tolerance": TOLERANCE} if "regression" in name else {}
    return Setting(case.source, case.source.predict, values, case.X, **options)


#: These also run with bounds checks, and uncompiled.
KERNEL_CASES = {"tree", "xgboost, categories", "free 2"}
CASES = [
    pytest.param(name, marks=[pytest.mark.kernels] * (name in KERNEL_CASES))
    for name in [*SETTINGS, *VARIANTS]
]
