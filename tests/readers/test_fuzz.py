"""Damaged model files give one line that names the file, or a model that kernels can walk."""

import json
import os
import random
import re
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import pipeline_zoo
import target_statistics
import whyproof as wp
from whyproof.model.graphs import LEAF, NO_SET

#: Mutations of each file. Raise it for a long run, under `ulimit -v`.
ROUNDS = int(os.environ.get("WHYPROOF_FUZZ_ROUNDS", "150"))
FILES = ["xgboost.json", "xgboost.ubj", "vector.json", "lightgbm.txt", "cat.json", "nested.json"]
FILES += ["statistics.json", "ebm.json"]
NUMBERS = [-1, -2, 0, 1, 2, 3, 7, 64, 2**24, 2**31, -(2**31), 2**63, 10**30, 0.5, 1e39, 1e308]
VALUES = [*NUMBERS, np.nan, np.inf, None, True, "", "c", "7", "99999999999", [], [[]], {}, [0] * 9]


@cache
def original(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=200), "b": pd.Categorical(rng.choice([*"pqrs"], 200))})
    y = (X["a"] > 0).astype(int) + X["b"].isin(["p", "s"])
    with TemporaryDirectory() as folder:
        path = str(Path(folder, name))
        if name.startswith("lightgbm"):
            source = lgb.LGBMClassifier(n_estimators=1, min_data_per_group=1, verbose=-1, n_jobs=1)
            source.fit(X, y).booster_.save_model(path)
        elif name.startswith("xgboost"):
            source = xgb.XGBClassifier(n_estimators=2, enable_categorical=True, booster="dart")
            source.fit(X, y).get_booster().set_attr(best_iteration="0")
            source.save_model(path)
        elif name.startswith("vector"):
            source = xgb.XGBClassifier(n_estimators=2, multi_strategy="multi_output_tree")
            source.fit(X[["a"]], y).save_model(path)
        elif name.startswith("ebm"):
            source = pipeline_zoo.ebm(max_bins=4, max_interaction_bins=4, interactions=[(0, 1)])
            with warnings.catch_warnings(action="ignore"):
                source.fit(X, y).to_json(path, detail="interpretable")
        elif name.startswith("statistics"):
            target_statistics.fitted(iterations=3).save_model(path, format="json")
        else:
            policy = "SymmetricTree" if name.startswith("cat") else "Depthwise"
            options = {"verbose": 0, "allow_writing_files": False, "one_hot_max_size": 4}
            source = cb.CatBoostClassifier(2, depth=2, grow_policy=policy, **options)
            pool = cb.Pool(X, y, cat_features=["b"])
            source.fit(pool).save_model(path, format=name.split(".")[1], pool=pool)
        return Path(path).read_bytes()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list) and not str(key).endswith(
            ("options", "flat_params")
        ):
            yield from places(value[key])


def mutated(name, rng):
    content = original(name)
    if name.endswith(".json") and rng.random() < 0.9:
        document = json.loads(content)
        for holder, key in rng.sample(list(places(document)), rng.choice([1, 1, 2]))[::-1]:
            holder[key] = rng.choice(VALUES if rng.random() < 0.6 else NUMBERS[:7])
        if rng.random() < 0.1:
            del holder[key]
        return json.dumps(document).encode()
    if name.endswith(".txt") and rng.random() < 0.8:
        token = rng.choice(list(re.finditer(rb"-?[\d.]+", content[: content.index(b"end of")])))
        value = str(rng.choice(VALUES)).encode()
        return content[: token.start()] + value + content[token.end() :]
    at, length = rng.randrange(len(content)), rng.choice([1, 1, 1, 4, 8, 100, len(content)])
    filler = rng.choice([b"", b"\xff" * length, b"\x7f" * length, rng.randbytes(length)])
    return content[:at] + filler + content[at + length :]


def assert_safe_for_kernels(model):
    graphs, sums = model.graphs, len(model.decision.start)
    inner = np.flatnonzero(graphs.feature != LEAF)
    ends = graphs.starts[graphs.starts.searchsorted(inner, side="right")]
    assert (graphs.left[inner] == inner + 1).all()
    assert ((inner + 1 < graphs.right[inner]) & (graphs.right[inner] < ends)).all()
    assert ((graphs.output >= 0) & (graphs.output + graphs.value.shape[1] <= sums)).all()
    weights = graphs.cover if model.joint_trees is None else model.joint_trees.weight
    if any("no training weights" in note for note in model.notes):
        weights = weights[~np.isnan(weights)]
    assert np.isfinite([*graphs.value.flat, *weights, *model.decision.start]).all()
    for node in inner:
        assert graphs.feature[node] >= 0
        cells = model.features[graphs.feature[node]].cell_count
        if graphs.members[node] == NO_SET:
            splits_off_missing = model.kind == "explainable boosting machine"
            assert 1 - splits_off_missing <= graphs.cut[node] <= cells - 2
        else:
            assert 0 <= graphs.members[node] <= len(graphs.sets) - (cells + 63) // 64
    model.predict_cells(np.ones((1, len(model.features)), dtype=np.int32))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", FILES)
def test_mutations(name, tmp_path):
    rng, path, messages = random.Random(0), tmp_path / name, []
    for _ in range(ROUNDS):
        path.write_bytes(mutated(name, rng))
        try:
            assert_safe_for_kernels(wp.load(path))
        except wp.WhyproofError as error:
            messages.append(str(error))
    assert len(messages) > ROUNDS / 10
    assert [m for m in messages if name not in m or not m.isprintable() or len(m) > 600] == []


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("xgboost.json", rb'"left_children":\[1', b'"left_children":[0', "cycle"),
        ("xgboost.json", rb'"right_children":\[2', b'"right_children":[999', "does not exist"),
        ("xgboost.json", rb'"split_indices":\[\d', b'"split_indices":[2', "column"),
        ("xgboost.json", rb'"num_feature":"2"', b'"num_feature":"9999999999"', "the limit is"),
        ("xgboost.json", rb'"num_class":"3"', b'"num_class":"9999999999"', "the limit is"),
        ("xgboost.json", rb'[^,]+\],"split_indices"', b'NaN],"split_indices"', "a leaf is NaN"),
        ("xgboost.json", rb'"tree_info":\[0', b'"tree_info":[3', "no class"),
        ("xgboost.json", rb'"version"', b'"deep":' + b"[" * 10**6, "nested too deeply"),
        ("xgboost.json", rb"\}$", b",}", r"line 1, column \d+ \(.+\)\. Correct it"),
        ("xgboost.ubj", rb"learner\{", b"learner" + b"[" * 10**6, "nested too deeply"),
        ("xgboost.ubj", rb"trees\[#L\x00", b"trees[#L\x7f", "ends too early"),
        ("lightgbm.txt", rb"num_leaves=\d+", b"num_leaves=99999999999", "wrong length"),
        ("lightgbm.txt", rb"left_child=-?\d+", b"left_child=0", "cycle"),
        ("lightgbm.txt", rb"leaf_value=\S+", b"leaf_value=nan", "a leaf is NaN"),
        ("lightgbm.txt", rb"(?s)\nend of parameters.*", b"", "ends too early"),
        ("cat.json", rb'"splits":\s*\[', b'"splits":[' + b"{}," * 60, "deeper than 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_named_faults(name, old, new, message, tmp_path):
    path = tmp_path / name
    path.write_bytes(re.sub(old, new, original(name)))
    with pytest.raises(wp.WhyproofError, match=f"{name} is damaged: .*{message}"):
        wp.load(path)


@pytest.mark.parametrize("name", [*FILES, "cat.cbm"])
def test_truncated_files(name, tmp_path):
    content, path = original(name).rstrip(), tmp_path / name
    for length in np.linspace(0, len(content) - 1, 40).astype(int):
        path.write_bytes(content[:length])
        with pytest.raises(wp.WhyproofError, match=f"{name} is damaged"):
            wp.load(path)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"\x89PNG\r\n\x1a\n", b"[1]", b'{"a": 1}'])
def test_foreign_files(content, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(wp.WhyproofError, match=r"model\.json: this is not a model file"):
        wp.load(tmp_path / "model.json")


@pytest.mark.parametrize("name", ["xgboost.json", "lightgbm.txt", "cat.json", "ebm.json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_again_on_windows(name, encoding, tmp_path):
    (tmp_path / "plain").write_bytes(original(name))
    text = original(name).decode().replace("\n", "  \n")
    (tmp_path / "windows").write_text(text, encoding, newline="\r\n")
    rows = pd.DataFrame({"a": [-1, 1, 1], "b": [*"pqs"]})
    scores = [wp.load(tmp_path / each).score(rows) for each in ("plain", "windows")]
    np.testing.assert_array_equal(*scores)
