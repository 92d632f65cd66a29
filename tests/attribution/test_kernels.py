"""Small cases that reach every line of the attribution kernels, against the definitions.

They also run with `NUMBA_BOUNDSCHECK=1`, and as plain Python with `NUMBA_DISABLE_JIT=1`.
"""

from collections import Counter

import numba
import numpy as np
import pytest

import brute
import random_trees
import whyproof as wp
import zoo
from random_trees import assert_close, equal_rows, random_rows, random_test, random_tree, solve
from whyproof.attribution.orderings.precedence import couple_from_the_past
from whyproof.attribution.stand_ins import Covers
from whyproof.attribution.trees import lanes, patterns, pieces, traversal, tree_solver
from whyproof.runtime.jit import IS_COMPILED, kernel

pytestmark = pytest.mark.kernels

#: Cells per feature. A set of the last one's cells takes two words.
SIZES = [3, 4, 6, 70]


@pytest.fixture(autouse=True)
def _integers_wrap():
    """Hashes and masks overflow on purpose, which only NumPy's scalars warn of."""
    with np.errstate(over="ignore"):
        yield


def small_forest(rng, width):
    """A deep tree, a leaf, a stump, and an oblivious tree that repeats its tests of sets."""
    sets = [{"feature": f, "cells": rng.random(SIZES[f]) < 0.5} for f in (3, 1)]
    trees = [random_tree(rng, SIZES, depth, width) for depth in (5, 0, 1)]
    return [*trees, random_tree(rng, SIZES, 3, width, [*sets, random_test(rng, SIZES)])]


@pytest.mark.parametrize("rows", [2, 70])
@pytest.mark.parametrize("outputs", ["one", "vectors"])
@pytest.mark.parametrize("kind", random_trees.STAND_INS)
def test_tree_values_and_expected_scores(kind, outputs, rows):
    rng = np.random.default_rng([rows, len(kind), len(outputs)])
    sums, width = random_trees.OUTPUTS[outputs]
    trees, cells = small_forest(rng, width), random_rows(rng, SIZES, rows)
    stand_in = random_trees.random_stand_in(rng, kind, SIZES)
    if kind == "sample":
        stand_in = equal_rows(random_rows(rng, SIZES, 9))
    model = random_trees.as_model(trees, SIZES, sums, width)
    solver = random_trees.solver_of(model, stand_in)
    game = random_trees.true_game(trees, stand_in, cells[-1], sums, width)
    table = {known: game(known) for known in brute.subsets(4)}

    known = np.array([[player in each for player in range(4)] for each in table])
    assert_close(solver.coalition_values(cells[-1], known), [*table.values()])
    assert_close(
        solver.coalition_values(cells[-1], known[[-1] * 64]), [table[frozenset(range(4))]] * 64
    )
    for plan, orders in random_trees.plans_and_orders(rng, 4):
        values = solve(solver, cells, plan, 1)
        assert_close(values[-1], brute.shapley(table.get, orders))
        assert_close(solver.base + values.sum(axis=1), random_trees.scores(model, cells))


@pytest.mark.parametrize("rows", [1, 6])
def test_a_path_with_more_players_than_a_word_has_bits(rows, monkeypatch):
    monkeypatch.setattr(tree_solver, "FEW_POINTS", 100)
    rng = np.random.default_rng(0)
    tree, cells = random_trees.chain(rng, 66, 66), np.ones((rows + 3, 66), dtype=np.int32)
    cells[[0, 1, 2, -1, -2], [0, 1, 2, 1, 40]] = 2  # the first features are the deepest
    background, cells = cells[:3], cells[3:]
    model = random_trees.as_model([tree], [3] * 66)
    solver = random_trees.solver_of(model, equal_rows(background))
    values = solve(solver, cells, random_trees.symmetric(66), 1)
    expected = [random_trees.chain_values(tree, cells[-1], 1.0 * (b <= 1)) for b in background]
    assert_close(values[-1, :, 0], np.mean(expected, axis=0))
    everything = np.ones((1, 66), dtype=bool)
    assert_close(
        solver.coalition_values(cells[0], everything)[0], random_trees.scores(model, cells)[0]
    )


@pytest.mark.parametrize("kind", ["covers", "sample"])
def test_trees_that_are_too_large_for_one_pattern(kind, monkeypatch):
    monkeypatch.setattr(traversal, "MOST_TESTS", 2)
    rng = np.random.default_rng(1)
    tests = [{**random_test(rng, [9]), "feature": at % 4} for at in range(40)]
    trees = [random_tree(rng, [9] * 4, 2, 1, tests[at : at + 2]) for at in range(0, 16, 2)]
    while len(trees) > 1:
        trees = [*trees[2:], {**tests.pop(), "left": trees[0], "right": trees[1], "cover": 1.0}]
    model, cells = random_trees.as_model(trees, [9] * 4), random_rows(rng, [9] * 4, 6)
    stand_in = Covers() if kind == "covers" else equal_rows(random_rows(rng, [9] * 4, 5))
    assert len(model.graphs.feature) // 2 > pieces.PIECE_BITS
    game = random_trees.true_game(trees, stand_in, cells[0])
    for some in cells, cells[:1]:
        values = solve(random_trees.solver_of(model, stand_in), some, random_trees.symmetric(4), 1)
        assert_close(values[0], brute.shapley(game, brute.uniform_orders(4)))


@kernel
def group(bitsets, rows, grouping):
    return patterns.group_rows(bitsets, len(bitsets), rows, grouping)


@pytest.mark.parametrize("bits", [2, 12, 70])
def test_rows_share_a_group_only_if_their_patterns_are_equal(bits):
    rng = np.random.default_rng(bits)
    matrix = (rng.random((bits, 10)) < 0.5)[:, rng.integers(10, size=128)]
    bitsets = np.packbits(matrix, axis=1, bitorder="little").copy().view(np.int64)
    grouping = patterns.new_grouping(bits, 128)
    assert group(bitsets, 128, grouping) <= 10
    of_groups = np.unpackbits(grouping.bitsets.view(np.uint8), axis=1, bitorder="little")
    np.testing.assert_array_equal(of_groups[:, grouping.group_of], matrix)


@kernel
def copy_vector(array, source, target):
    lanes.store(array, target, lanes.load(array, source))


@kernel
def copy_narrow_vector(array, source, target):
    lanes.store(array, target, lanes.load_narrow(array, source))


@pytest.mark.skipif(IS_COMPILED and not numba.config.BOUNDSCHECK, reason="needs bounds checks")
@pytest.mark.parametrize(("copy", "size"), [(copy_vector, 64), (copy_narrow_vector, 4)])
def test_a_vector_outside_its_array_raises(copy, size):
    array = np.arange(3.0 * size - 1)
    copy(array, 0, 1)
    assert array[size : 2 * size + 1].tolist() == [*range(size), 2 * size]
    for source, target in (2, 0), (0, 2), (-1, 0), (0, -1):
        with pytest.raises(IndexError):
            copy(array, source, target)


@pytest.mark.parametrize("exact", [False, True])
def test_all_mixes_of_a_probability(exact):
    case = zoo.case("hist_boosting", 0, 2, features=4, trees=3, depth=3)
    row, background = case.X.iloc[0], case.X.iloc[1:4].copy()
    background.iloc[0, :2] = row.iloc[:2]  # few enough differences to list their subsets
    game = brute.background_game(lambda X: case.source.predict_proba(X)[:, 1], row, background)
    explainer = wp.Explainer(case.source, background, n_jobs=1)
    tiers = wp.Tiers([case.X.columns[0]], [case.X.columns[1]], ...)
    for ordering, orders in (None, [[0, 1, 2, 3]]), (tiers, [[0], [1], [2, 3]]):
        found = explainer.attribute(
            case.X[:1], ordering=ordering, output="probability", exact=exact
        )
        assert_close(found.values[0].astype(float), brute.shapley(game, brute.tier_orders(orders)))


def test_sampled_orders_of_a_function():
    def function(X):
        return X.iloc[:, 0] * X.iloc[:, 1] * X.iloc[:, 2] + X.iloc[:, 3:].sum(axis=1)

    background = brute.grid({f"x{at}": [0.0] for at in range(18)})
    row = background + 1
    found = wp.Explainer(function, background).attribute(row, samples=1)
    game = brute.background_game(function, row.iloc[0], background)
    expected = [*brute.shapley(game, brute.uniform_orders(3)), *[1] * 15]
    assert (np.abs(found.values[0] - expected) <= 3 * found.standard_errors[0] + 1e-12).all()
    assert 0 < found.standard_errors.max() < 0.05
    assert_close(found.values.sum(), 16)


def test_coupling_from_the_past_draws_each_order_equally_often():
    edges = [(0, 2), (1, 2), (1, 3)]
    drawn = couple_from_the_past(4, np.array(edges, np.int32), np.random.default_rng(0), 500)
    counts = Counter(map(tuple, drawn.tolist()))
    assert counts.keys() == brute.precedence_orders(4, edges).keys()
    assert all(70 < count < 130 for count in counts.values())
