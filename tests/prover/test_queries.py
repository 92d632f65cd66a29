"""Every call of the prover, against trying every point."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import zoo
from made_models import random_model, scope_of
from whyproof.model.decision.links import Link
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.graphs import LEAF, NO_SET, Graphs
from whyproof.prover import scored_trees
from whyproof.prover.prover import Prover
from whyproof.readers.load import load
from whyproof.reasons.row_query import RowQuery
from whyproof.runtime.deadline import Deadline

#: Settings that send even tiny queries through each stage of the search.
STAGES = {
    "default": {},
    "pruned": {"SHARED_WORDS": -1},
    "climbed": {"SHARED_VISITS": 0},
    "split": {"SHARED_WORDS": -1, "LARGEST_MASKS": 40, "WORDS_PER_NODE": 0},
    "merged": {"SHARED_WORDS": -1, "VISITS_UNMERGED": 0},
}


@pytest.fixture(params=STAGES)
def stage(request, monkeypatch):
    for name, value in STAGES[request.param].items():
        monkeypatch.setattr(scored_trees, name, value)
    return list(STAGES).index(request.param)


def check_queries(model, points, predictions, rng, tolerance=None, rows=3, boxes=8):
    """`points` is a full grid of cells, and `predictions` are class positions or numbers."""
    prover, count = Prover(model), points.shape[1]
    grid = [np.isin(np.arange(f.cell_count), points[:, at]) for at, f in enumerate(model.features)]
    for at in rng.integers(len(points), size=rows):
        row = points[at]
        allowed = [cells & (rng.random(len(cells)) < 0.85) for cells in grid]
        domain = [cells | (np.arange(len(cells)) == row[f]) for f, cells in enumerate(allowed)]
        target = int(rng.integers(len(model.classes))) if model.classes and at % 2 else None
        if target is not None:
            wanted = predictions == target
        else:
            wanted = abs(predictions.astype(float) - float(predictions[at])) > (tolerance or 0)
        query = RowQuery(scope_of(prover, allowed, tolerance), row, Deadline(60), target)
        witnesses = points[wanted & inside(points, domain)]
        for some in rng.integers(len(points), size=5):
            assert query.is_witness(points[some]) == wanted[some]
        for _ in range(boxes):
            box = [cells & (rng.random(len(cells)) < 0.75) for cells in domain]
            check_answer(query.witness_in(prover.space.box(box)), witnesses[inside(witnesses, box)])
            free = rng.random(count) < 0.6
            check_answer(query.witness(free), within(witnesses, row, free))
        if not wanted[at]:
            check_freeing(query, witnesses, rng.permutation(count))
        check_shortcuts(query, witnesses)
        check_minimum(query, witnesses, rng)
        if len(model.graphs.output) != 1:
            check_objectives(model.graphs, query.query.objectives(), witnesses)


def check_minimum(query, witnesses, rng):
    counts, empty = query.domain.space.cell_counts, query.domain.where(0, [])
    assert query.query.minimise(empty, {}, Deadline(60)) == (None, True)
    for share in (0.3, 1):
        costs = {at: rng.integers(9, size=n) for at, n in enumerate(counts) if rng.random() < share}
        totals = sum((own[witnesses[:, at]] for at, own in costs.items()), np.zeros(len(witnesses)))
        known = witnesses[rng.integers(len(witnesses))] if len(witnesses) and share < 1 else None
        point, is_proved = query.query.minimise(query.domain, costs, Deadline(60), known)
        assert is_proved
        check_answer(point, witnesses[totals == totals.min(initial=np.inf)])


def check_objectives(graphs, objectives, witnesses):
    """Every witness reaches some objective's threshold."""
    nodes = np.broadcast_to(graphs.starts[:-1], (len(witnesses), len(graphs.output)))
    while (graphs.feature[nodes] != LEAF).any():
        cells = np.take_along_axis(witnesses, graphs.feature[nodes], axis=1)
        is_left = np.where(cells == 0, graphs.missing_left[nodes], cells <= graphs.cut[nodes])
        listed = (graphs.members[nodes] != NO_SET) & (graphs.feature[nodes] != LEAF)
        words = graphs.sets[(graphs.members[nodes] + cells // 64)[listed]]
        is_left[listed] = words >> (cells[listed] % 64).astype(np.uint64) & np.uint64(1)
        below = np.where(is_left, graphs.left[nodes], graphs.right[nodes])
        nodes = np.where(graphs.feature[nodes] == LEAF, nodes, below)
    reached = [scores.best[nodes].sum(axis=1) >= each.threshold for each, scores in objectives]
    assert np.any([np.zeros(len(witnesses), bool), *reached], axis=0).all()


def inside(points, box):
    return np.all([cells[points[:, at]] for at, cells in enumerate(box)], axis=0)


def within(witnesses, row, free):
    return witnesses[((witnesses == row) | free).all(axis=1)]


def check_answer(point, expected):
    assert len(expected) == 0 if point is None else (expected == point).all(axis=1).any()


def check_freeing(query, witnesses, order):
    free = np.zeros(len(order), dtype=bool)
    freed = query.free_in_order(free, order)
    for feature in order:
        free[feature] = True
        expected = within(witnesses, query.row, free)
        check_answer(freed.witnesses.get(feature), expected)
        free[feature] = len(expected) == 0
    assert freed.finished
    assert (freed.free == free).all()


def check_shortcuts(query, witnesses):
    row, known = query.row, set(map(tuple, witnesses.tolist()))
    order = query.support_order
    assert sorted(order) == list(range(len(row)))
    for feature in np.flatnonzero(~query.may_matter):
        returned = np.where(np.arange(len(row)) == feature, row, witnesses)
        assert set(map(tuple, returned.tolist())) <= known
    for point in witnesses[:: len(witnesses) // 3 + 1]:
        expected = point.copy()
        for feature in order:
            trial = np.where(np.arange(len(row)) == feature, row, expected)
            expected = trial if tuple(trial) in known else expected
        assert (query.pull_back(point, order) == expected).all()
    if (leaves := query.leaf_contrasts()) is not None:
        assert set(map(tuple, leaves.tolist())) <= known
        for changes in np.unique(witnesses != row, axis=0):
            assert len(within(leaves, row, changes)) > 0


@pytest.mark.parametrize("kind", zoo.KINDS)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_fitted_models_agree_with_their_own_predict(kind, classes, stage):
    seed = stage % 2
    has_categories = seed == 1 and kind in ("hist_boosting", "xgboost", "lightgbm")
    case = zoo.case(kind, seed, classes, categorical=has_categories, trees=6)
    model, rng = load(case.source), np.random.default_rng(stage)
    points, predictions = model.encode(case.space.points), case.space.predictions
    # A difference that really occurs puts points exactly on the boundary.
    gap = abs(float(predictions[0]) - float(predictions[rng.integers(len(points))]))
    check_queries(model, points, predictions, rng, None if classes else gap)
    if classes == 2:
        probabilities = case.source.predict_proba(case.space.points)[:, 1]
        threshold = float(rng.choice(probabilities))
        model = replace(model, decision=model.decision.with_threshold(threshold))
        check_queries(model, points, (probabilities > threshold).astype(int), rng)


def rules(single):
    one, two, three = np.zeros(1), np.zeros(2), np.zeros(3)
    plain = {
        "cut": DecisionRule(Criterion.THRESHOLD, one),
        "gap": DecisionRule(Criterion.GAP, two, boundary=1.0),
        "number": DecisionRule(
            Criterion.NUMERIC_CLASS, one, levels=np.array([-1.0, 0.0, 2.0, 1e9])
        ),
        "votes": DecisionRule(Criterion.MAXIMUM, three, divisor=7.0),
        "biased": DecisionRule(Criterion.MAXIMUM, three, scale=0.3, bias=np.array([0.3, 0.0, 0.6])),
        "softmax": DecisionRule(Criterion.LINKED_MAXIMUM, three, link=Link.SOFTMAX),
        "sigmoid": DecisionRule(Criterion.LINKED_MAXIMUM, three, link=Link.SIGMOID),
        "regression": DecisionRule(Criterion.REGRESSION, one + 0.5),
        "poisson": DecisionRule(Criterion.REGRESSION, one, link=Link.EXP, scale=0.01),
    }
    return {name: replace(decision, single=single) for name, decision in plain.items()}


#: Leaves that are ordinary, that tie, that nearly tie, and that a link merges.
LEAVES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "whole": lambda rng, size: rng.integers(-1, 2, size) * 1.0,
    "thirds": lambda rng, size: rng.choice([0, 0, 1, -1, 1 / 3, -1 / 3, 0.1], size),
    "close": lambda rng, size: rng.choice([0, 0, 1, -1, 3e-8, -6e-8, 1e-16, -5e-17], size),
    "saturated": lambda rng, size: rng.choice([0, 6.5, 17, 18.3, 36, -400], size),
}


@pytest.mark.parametrize("kind", ["normal", "whole", "thirds"])
@pytest.mark.parametrize("seed", range(3))
def test_the_very_best_point_is_found_and_nothing_better(kind, seed, stage):
    """The boundary is at a box's greatest sum, or just below: any bound that is too low shows."""
    rng = np.random.default_rng([stage, seed, *kind.encode()])
    decision, sizes = DecisionRule(Criterion.THRESHOLD, np.zeros(1)), [5, 4, 4, 3, 4, 3, 3]
    trees, depth = [(80, 2), (40, 4), (8, 9)][seed]
    model = random_model(
        rng, decision, lambda size: LEAVES[kind](rng, size), sizes, trees, depth, 1
    )
    points = np.array(list(itertools.product(*map(range, sizes))), dtype=np.int32)
    sums, everything = model.sums(points)[:, 0], [np.ones(size, dtype=bool) for size in sizes]
    for share in (1, 0.9, 0.8):
        box = [(rng.random(size) < share) | (np.arange(size) == 1) for size in sizes]
        best = sums[inside(points, box)].max()
        for boundary in (best, np.nextafter(best, -np.inf)):
            prover = Prover(replace(model, decision=replace(decision, boundary=boundary)))
            query = RowQuery(scope_of(prover, everything), points[sums.argmin()], Deadline(60))
            check_answer(
                query.witness_in(prover.space.box(box)),
                points[inside(points, box) & (sums > boundary)],
            )


@pytest.mark.parametrize("trees", [0, 1, 2])
@pytest.mark.parametrize("rule", [Criterion.THRESHOLD, Criterion.MAXIMUM, Criterion.REGRESSION])
def test_constant_models(trees, rule):
    rng = np.random.default_rng(0)
    model = random_model(rng, DecisionRule(rule, np.zeros(1)), np.zeros, [3, 3], 2, 0, 1)
    cut = {name: array[:trees] for name, array in model.graphs._asdict().items()}
    graphs = Graphs(**cut | {"starts": model.graphs.starts[: trees + 1]})
    model = replace(
        model, stored=graphs, classes=(0,) if rule is Criterion.MAXIMUM else model.classes
    )
    points = np.array(list(itertools.product(range(3), range(3))), dtype=np.int32)
    check_queries(model, points, np.zeros(len(points), dtype=int), rng, rows=6)


@pytest.mark.parametrize("name", rules(False))
@pytest.mark.parametrize("kind", LEAVES)
def test_random_graphs_agree_with_their_sums(name, kind, stage):
    rng = np.random.default_rng([stage, *(name + kind).encode()])
    decision = rules(single=bool(rng.integers(2)))[name]
    sizes = [[4, 4, 5, 3, 3], [64, 3, 4], [5, 70, 3]][rng.integers(3)]
    trees, depth = [(1, 6), (3, 8), (6, 3), (12, 2), (24, 4)][rng.integers(5)]

    def leaves(size):
        return LEAVES[kind](rng, size).astype(np.float32 if decision.single else float)

    model = random_model(
        rng, decision, leaves, sizes, trees, depth, rng.choice([1, len(decision.start)])
    )
    points = np.array(list(itertools.product(*map(range, sizes))), dtype=np.int32)
    sums = model.sums(points)
    if decision.criterion is Criterion.REGRESSION:
        tolerance = float(rng.choice([0, 1, 2] if name == "regression" else [0, 0.02]))
        check_queries(model, points, decision.linked(sums)[:, 0], rng, tolerance, rows=2, boxes=4)
    else:
        check_queries(model, points, decision.decide(sums), rng, rows=2, boxes=4)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("name", "kind", "trees", "depth"),
    [
        ("cut", "normal", 30, 3),
        ("cut", "normal", 3, 8),
        ("cut", "whole", 40, 3),  # it divides a part at a feature without an order
        ("votes", "thirds", 9, 3),
        ("gap", "whole", 1, 5),
        ("softmax", "close", 6, 2),
        ("sigmoid", "normal", 6, 2),
    ],
)
def test_small_cases_of_every_kernel(name, kind, trees, depth, stage):
    rng, sizes = np.random.default_rng([stage, trees]), [4, 3, 4, 3, 3]
    model = random_model(
        rng, rules(False)[name], partial(LEAVES[kind], rng), sizes, trees, depth, 1
    )
    points = np.array(list(itertools.product(*map(range, sizes))), dtype=np.int32)
    check_queries(model, points, model.decision.decide(model.sums(points)), rng, rows=2, boxes=2)
