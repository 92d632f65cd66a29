"""Trees that are read together equal those of the same model's JSON."""

import json

import numpy as np
import pytest
import xgboost

from whyproof.readers.node_arrays import Damaged
from whyproof.readers.xgboost import ubjson


@pytest.fixture(scope="module")
def booster():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = xgboost.XGBRegressor(n_estimators=140, max_depth=3, min_child_weight=20, n_jobs=1)
    return model.fit(X, X[:, 0] * X[:, 1]).get_booster()


def trees_in(document):
    return document["learner"]["gradient_booster"]["model"]["trees"]


def test_lists_of_all_trees_end_to_end(booster):
    trees = trees_in(ubjson.loads(bytes(booster.save_raw("ubj"))))
    expected = trees_in(json.loads(booster.save_raw("json")))
    assert [tree["id"] for tree in trees] == [*range(140)]  # the last ones take two bytes
    for field in "left_children", "split_conditions", "default_left", "categories":
        lengths, numbers = trees[3:-1].end_to_end(field)
        lists = [tree[field] for tree in expected[3:-1]]
        assert lengths.tolist() == [*map(len, lists)]
        np.testing.assert_array_equal(numbers, np.concatenate(lists).astype(numbers.dtype))


def test_trees_that_differ_in_form_are_read_one_by_one(booster):
    before, _, after = bytes(booster.save_raw("ubj")).rpartition(b"loss_changes")
    trees = trees_in(ubjson.loads(before + b"other_member" + after))
    assert ["loss_changes" in tree for tree in trees] == [True] * 139 + [False]


def text(word):
    return b"SL" + len(word.encode()).to_bytes(8) + word.encode()


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([b"i\x01", b"i\xff", b"ii"], [1, -1, 105]),
        ([b"i\x01", b"I\x01\x00", b"i\x02"], [1, 256, 2]),
        ([text("größe"), text(""), text("b")], ["größe", "", "b"]),
        ([text("a"), b"Si\x01b", b"T", text("c")], ["a", "b", True, "c"]),
    ],
)
def test_lists_are_read_whole_or_refused(items, expected):
    content = b"[#i%c" % len(items) + b"".join(items)
    assert ubjson.loads(content) == expected
    for end in range(len(content)):
        with pytest.raises(Damaged):
            ubjson.loads(content[:end])
