"""The solvers' interaction indices against the definition, on trees made at random."""

import numpy as np
import pytest

import brute
from random_trees import (
    OUTPUTS,
    STAND_INS,
    as_model,
    assert_close,
    chain,
    equal_rows,
    random_rows,
    random_stand_in,
    random_test,
    random_tree,
    solve,
    solver_of,
    symmetric,
    true_game,
)
from whyproof.attribution.exact.circuit_solver import CircuitSolver
from whyproof.attribution.interactions import as_matrices, indices_from_gradients
from whyproof.attribution.problem import Problem
from whyproof.attribution.stand_ins import Covers
from whyproof.attribution.trees import algorithms, tree_solver
from whyproof.attribution.trees.tree_solver import TreeSolver


def matrices(solver, cells, count):
    return as_matrices(solver.pair_indices(cells, 1), solve(solver, cells, symmetric(count), 1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize("kind", STAND_INS)
def test_indices_are_those_of_the_definition(kind, outputs, seed):
    rng = np.random.default_rng([seed, STAND_INS.index(kind), list(OUTPUTS).index(outputs)])
    (sums, width), sizes = OUTPUTS[outputs], [3, 4, 6, 70, 130]
    trees = [random_tree(rng, sizes, depth, width) for depth in (6, 3, 0, 5, 1, 2)]
    trees += [random_tree(rng, sizes, 4, width, [random_test(rng, sizes) for _ in range(4)])]
    player_of = rng.permutation([0, 1, 2, 3, 0 if seed % 2 else 4]).astype(np.int32)
    count = int(player_of.max()) + 1
    groups = [np.flatnonzero(player_of == player).tolist() for player in range(count)]
    stand_in = random_stand_in(rng, kind, sizes)
    problem = Problem(as_model(trees, sizes, sums, width), stand_in, player_of, count)
    solver, rows = TreeSolver(problem), random_rows(rng, sizes, [1, 65, 1500][seed])
    game = brute.grouped(true_game(trees, stand_in, rows[-1], sums, width), groups)
    expected = brute.interactions(game, count)

    assert_close(matrices(solver, rows, count)[-1], expected)
    assert_close(solver.pair_indices(rows, 1), indices_from_gradients(solver, rows, count, 1))
    if outputs == "classes":
        assert_close(matrices(CircuitSolver(problem, False), rows[-1:], count)[0], expected)


@pytest.mark.parametrize("kind", STAND_INS)
def test_a_row_does_not_depend_on_other_rows_or_on_threads(kind, monkeypatch):
    monkeypatch.setattr(algorithms, "BATCH_NODES", 50)
    rng, sizes = np.random.default_rng(5), [9] * 20
    model = as_model([random_tree(rng, sizes, 8, 1) for _ in range(3)], sizes)
    solver, rows = solver_of(model, random_stand_in(rng, kind, sizes)), random_rows(rng, sizes, 700)
    indices = solver.pair_indices(rows, 1)
    assert np.abs(indices).max() > 0.01
    np.testing.assert_array_equal(solver.pair_indices(rows[-1:], 1), indices[-1:])
    monkeypatch.setattr(tree_solver, "PAIR_NUMBERS", 1)
    np.testing.assert_array_equal(solver.pair_indices(rows, 3), indices)


@pytest.mark.parametrize("has_background", [False, True])
def test_a_path_with_more_players_than_a_word_has_bits(has_background):
    rng = np.random.default_rng(0)
    model, cells = as_model([chain(rng, 67, 67)], [3] * 67), np.ones((6, 67), dtype=np.int32)
    cells[[0, 1, 1, 2, 3, 4], [0, 1, 30, 2, 1, 40]] = 2  # the first features are the deepest
    solver = solver_of(model, equal_rows(cells[:3]) if has_background else Covers())
    expected = indices_from_gradients(solver, cells[3:], 67, 1)
    assert np.abs(expected[:, 0]).max() > 1e-3
    assert_close(solver.pair_indices(cells[3:], 1), expected)


@pytest.mark.kernels
@pytest.mark.parametrize("has_background", [False, True])
def test_a_small_forest(has_background):
    rng, sizes = np.random.default_rng(2), [3, 4, 6, 70]
    trees = [random_tree(rng, sizes, depth, 3) for depth in (5, 0, 1, 3)]
    stand_in = equal_rows(random_rows(rng, sizes, 9)) if has_background else Covers()
    solver, rows = solver_of(as_model(trees, sizes, 3, 3), stand_in), random_rows(rng, sizes, 70)
    expected = brute.interactions(true_game(trees, stand_in, rows[-1], 3, 3), 4)
    with np.errstate(over="ignore"):  # masks overflow on purpose
        assert_close(solver.pair_indices(rows, 1)[-1], 2 * expected[np.tril_indices(4, -1)])
