"""The kernels of a processor with narrow vectors, whatever this one has."""

import os
import pickle
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor

import whyproof as wp

SCRIPT = """
import pickle, sys
import whyproof as wp
from whyproof.attribution.trees.lanes import SLICE
source, X = pickle.load(sys.stdin.buffer)
references = wp.TreePath(), wp.Background(X[:40])
values = [wp.Explainer(source).attribute(X, reference=each).values for each in references]
pickle.dump((SLICE, values), sys.stdout.buffer)
"""


def test_slices_give_the_values_of_single_rows(tmp_path):
    X = np.random.default_rng(0).normal(size=(150, 9))
    source = RandomForestRegressor(2, random_state=0).fit(X, X.prod(axis=1) + X.sum(axis=1))
    settings = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command, job = [sys.executable, "-c", SCRIPT], pickle.dumps((source, X))
    width, found = pickle.loads(subprocess.check_output(command, input=job, env=settings))
    assert width == 16
    explainer = wp.Explainer(source)
    for values, reference in zip(found, (wp.TreePath(), wp.Background(X[:40])), strict=True):
        singly = [explainer.attribute(row[None], reference=reference).values[0] for row in X]
        assert_allclose(values, singly, atol=1e-12)
