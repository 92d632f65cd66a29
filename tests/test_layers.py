"""Imports point one way, and importing the package loads nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import whyproof

PACKAGE = Path(whyproof.__file__).parent
LAYERS = [
    *("errors", "runtime", "model", "discrete", "readers", "settings", "attribution", "prover"),
    *(
        "reasons",
        "checks",
        "measures",
        "audit",
        "present",
        "results",
        "calls",
        "explainer",
        "public",
        "examples",
    ),
    *("datafiles", "batch", "cli"),
]
STRANGERS = dict.fromkeys(["prover", "reasons", "present"], frozenset({"attribution", "readers"}))


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for package, *rest in (name.split(".") for name in names):
            if package == "whyproof" and rest != ["__version__"]:
                yield rest[0] if rest and rest[0] in LAYERS else "public"


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_from_those_before_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - STRANGERS.get(layer, set())
    paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert paths
    wrong = {(p.name, other) for p in paths for other in imported_layers(p) if other not in allowed}
    assert wrong == set()


def test_every_package_has_a_place():
    found = {path.stem for path in PACKAGE.iterdir() if not path.name.startswith(("_", ".", "py."))}
    assert found == set(LAYERS)


def test_public_names_load_no_optional_or_heavy_library():
    script = "import sys; from whyproof import *; Explainer; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    heavy = {"sklearn", "matplotlib", "pysat", "jinja2", "xgboost", "lightgbm", "shap", "dask"}
    heavy |= {"optbinning", "interpret", "category_encoders", "feature_engine"}
    assert heavy & set(loaded.stdout.split()) == set()
