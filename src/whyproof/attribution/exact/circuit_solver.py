"""Attribution in time polynomial in the size of a decision graph, in fractions or in floats.

Each graph becomes an `arithmetic_circuit` for V, and two `passes` over it give the gradient at each
point of the quadrature. That costs O(edges * points) per row and stand-in, even where a diagram has
exponentially many paths. Arenas, Barceló, Bertossi and Monet show that Shapley values are tractable
on such circuits, in "The Tractability of SHAP-Score-Based Explanations over Deterministic and
Decomposable Boolean Circuits". Deep circuits under tiers go to `polynomials`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from whyproof.attribution.exact.arithmetic_circuit import ArithmeticCircuit, build_circuit
from whyproof.attribution.exact.passes import Numbers, Passes, PassInput, ScaledNumbers
from whyproof.attribution.exact.polynomials import PolynomialJob, deep_tiers
from whyproof.attribution.interactions import indices_from_gradients
from whyproof.attribution.orderings.plans import HiddenPlan, ListPlan, Plan, TierPlan
from whyproof.attribution.orderings.quadrature import Quadrature, whole_numbers
from whyproof.attribution.problem import Problem
from whyproof.attribution.stand_ins import WeightedRows
from whyproof.attribution.time_trial import TimeTrial
from whyproof.errors import WhyproofError
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.runtime.deadline import stop_if_cancelled
from whyproof.runtime.threads import core_count, run_tasks

#: The most groups that paths of a shared DAG meet twice. Each doubles the work.
MOST_REPEATED_GROUPS = 16
#: The most players on a path for a rational rule of integration. Time grows as its 4th power.
MOST_RULE_DEPTH = 300
#: How many numbers, of 64 bits, the edges of a circuit take in one run of the passes.
BLOCK_SIZE = 2**20
#: A run has at least this many of them per edge, however large the circuit.
LEAST_LANES = 16

#: Times a run that does the work of so many pairs of a row and a stand-in.
_Timing = Callable[[float], AbstractContextManager[None]]


class _QuadratureJob(NamedTuple):
    """One circuit under one ordering. Its results are over `denominator`."""

    passes: Passes
    scaled: ScaledNumbers
    table: Quadrature  # transposed, to shape (players, points)
    certain: int  # the numerator of p = 1
    denominator: int


class CircuitSolver:
    """A `Solver` for any model, which never expands a DAG into a tree.

    With `exact`, results are object arrays of `Fraction`. Leaves and covers of a trained model
    count at their binary values, and sums are not rounded as its library rounds them.
    """

    def __init__(self, problem: Problem, exact: bool) -> None:
        self._problem, self._exact = problem, exact
        self._prepared: dict[int, Passes] = {}
        model, scored = problem.model, problem.model.decision.score_sums
        self._output_count = scored.stop - scored.start
        self._stand_ins: Cells | None = None
        self._counts = np.ones(1, dtype=np.int64)
        if isinstance(problem.stand_in, WeightedRows):
            distinct = problem.stand_in.restricted(np.ones(len(model.features), dtype=np.bool_))
            self._stand_ins, self._counts = distinct.cells, distinct.counts
        self._stand_in_count = int(self._counts.sum())
        decision = model.decision
        number: Any = np.frompyfunc(Fraction, 1, 1) if exact else np.asarray
        self._factor = number(float(decision.scale)) / number(float(decision.divisor))
        bias = np.broadcast_to(decision.bias, decision.start.shape).astype(np.float64)
        self._offset = (number(decision.start) * self._factor + number(bias))[scored]

    @cached_property
    def base(self) -> Numbers:
        """The expected score when nothing is known: shape (k,)."""
        any_row = np.ones(len(self._problem.player_of), dtype=np.int32)
        nobody = np.zeros((1, self._problem.player_count), dtype=np.bool_)
        return self.coalition_values(any_row, nobody)[0]

    def attribute(self, cells: Cells, plan: Plan, n_jobs: int | None, trial: TimeTrial) -> Numbers:
        """The values of the rows: shape (rows, players, k)."""
        # The largest graph goes first, so that hopeless work is refused before the rest is built.
        by_size = np.diff(self._problem.model.graphs.starts).argsort()[::-1].tolist()
        values = self._attribute_graphs(by_size[:1], cells, plan, n_jobs, trial)
        if by_size[1:]:
            values += self._attribute_graphs(by_size[1:], cells, plan, n_jobs, trial)
        return values

    def pair_indices(self, cells: Cells, n_jobs: int | None) -> Floats:
        """The rows' interaction indices, in floats only: shape (rows, pairs, k)."""
        return indices_from_gradients(self, cells, self._problem.player_count, n_jobs)

    def _attribute_graphs(
        self, graphs: list[int], cells: Cells, plan: Plan, n_jobs: int | None, trial: TimeTrial
    ) -> Numbers:
        sizes = np.diff(self._problem.model.graphs.starts)
        circuits = [(self._passes(graph), sizes[graph] / sizes.sum()) for graph in graphs]
        jobs = [(self._job(passes, plan), share) for passes, share in circuits if passes.height]
        common = math.lcm(*(job.denominator for job, _ in jobs))
        totals = self._zeros(len(cells), self._problem.player_count, self._output_count)
        # Python's integers gain nothing from threads. Threads write to different rows, while one
        # thread takes the points in parts, so that the work on a single row shows progress.
        in_parallel = len(jobs) == 1 and _has_machine_numbers(jobs[0][0])
        tasks = []
        for job, share in jobs:
            parts = [job] if in_parallel else _parts(job)
            share_of_pair = share / (len(parts) * max(len(cells), 1) * len(self._counts))
            for part in parts:
                spans = _slices(len(cells), self._rows_a_task(part))
                tasks += [(part, rows, share_of_pair) for rows in spans]
        threads = min(n_jobs or core_count(), len(tasks)) if in_parallel and tasks[1:] else 1

        def add_rows(task: tuple[Any, slice, float]) -> None:
            job, rows, share_of_pair = task
            solve = self._integrate_rows if isinstance(job, PolynomialJob) else self._attribute_rows
            values = solve(
                job, cells[rows], lambda pairs: trial.timing(pairs * share_of_pair, threads)
            )
            scale = common // job.denominator
            totals[rows, job.passes.players, job.passes.circuit.outputs] += values * scale

        run_tasks(add_rows, tasks, threads, "Attributing")
        return self._divided(totals, common)

    def coalition_values(self, row: Cells, known: Bools) -> Numbers:
        """One row's expected score for each line of `known`, (coalitions, players): (.., k)."""
        graphs = map(self._passes, range(len(self._problem.model.graphs.output)))
        circuits = [(passes, passes.scaled(1, self._stand_in_count)) for passes in graphs]
        common = math.lcm(*(scaled.one for _, scaled in circuits))
        totals = self._zeros(len(known), self._output_count)
        for passes, scaled in circuits:
            # A tree of an ensemble tests few of the players, and sees few distinct coalitions.
            seen, position = np.unique(known[:, passes.players], axis=0, return_inverse=True)
            points = seen.T.astype(np.int8)
            values = self._zeros(scaled.leaves.shape[1], len(seen))
            for span, block in self._blocks(passes, scaled, points, 1 - points, row[None]):
                values[:, span] += passes.values(scaled, block)[..., 0]
            values *= common // scaled.one
            totals[:, passes.circuit.outputs] += values.T[position.ravel()]
        return self._divided(totals, common * self._stand_in_count) + self._offset

    def _passes(self, graph: int) -> Passes:
        stop_if_cancelled()
        if graph not in self._prepared:
            circuit = build_circuit(self._problem, graph, self._exact)
            self._prepared[graph] = Passes(circuit, self._exact)
        return self._prepared[graph]

    def _job(self, passes: Passes, plan: Plan) -> _QuadratureJob | PolynomialJob:
        if (tiers := deep_tiers(passes, plan)) is not None:
            return PolynomialJob(passes, tiers, self._stand_in_count)
        _refuse_hopeless(passes, plan)
        repeated = len(passes.circuit.repeated)
        players = passes.players.astype(np.int32)
        points, complements, weights = plan.quadrature(players, passes.height, self._exact)
        certain = weight_denominator = 1
        if self._exact:
            points, certain = whole_numbers(points)
            weights, weight_denominator = whole_numbers(weights)
            complements, weights = certain - points, weights * certain
        scaled = passes.scaled(certain, self._stand_in_count)
        denominator = scaled.one * self._stand_in_count * weight_denominator * certain**repeated
        table = Quadrature(points.T, complements.T, weights.T)
        return _QuadratureJob(passes, scaled, table, certain, denominator)

    def _attribute_rows(self, job: _QuadratureJob, cells: Cells, timing: _Timing) -> Numbers:
        passes, scaled = job.passes, job.scaled
        repeated = passes.players.searchsorted(passes.circuit.repeated)
        totals = self._zeros(len(passes.players), scaled.leaves.shape[1], len(cells))
        runs = job.table.points.shape[1] * 2 ** len(repeated)  # per pair of a row and a stand-in
        for known, unknown, weights in _settle(job.table, repeated, job.certain):
            for span, block in self._blocks(passes, scaled, known, unknown, cells):
                with timing(len(cells) * len(block.counts) * block.known.shape[1] / runs):
                    values, gradient = passes.gradient(scaled, block)
                gradient[repeated] = values  # `_settle` has put the difference in the weights
                totals += (gradient * weights[:, None, span, None]).sum(axis=2)
        return totals.transpose(2, 0, 1)

    def _integrate_rows(self, job: PolynomialJob, cells: Cells, timing: _Timing) -> Numbers:
        circuit, totals = job.passes.circuit, self._zeros()
        row_holds, size = circuit.holds(cells), max(_polynomial_lanes(job) // len(cells), 1)
        for holds, counts in self._stand_in_parts(circuit, size):
            with timing(len(cells) * len(counts)):
                totals = totals + job.values(row_holds, holds, counts)
        return totals.transpose(2, 0, 1)

    def _stand_in_parts(
        self, circuit: ArithmeticCircuit, size: int
    ) -> Iterator[tuple[Bools, Longs]]:
        """For so many stand-ins at a time: which edges' conditions they meet, and their counts."""
        for chosen in _slices(len(self._counts), size):
            if self._stand_ins is None:
                yield np.ones((len(circuit.share), 1), dtype=np.bool_), self._counts
            else:
                yield circuit.holds(self._stand_ins[chosen]), self._counts[chosen]

    def _blocks(
        self, passes: Passes, scaled: ScaledNumbers, known: Numbers, unknown: Numbers, cells: Cells
    ) -> Iterator[tuple[slice, PassInput]]:
        """Runs of the passes that cover these points and all stand-ins, each with its points."""
        circuit, lanes = passes.circuit, max(_lanes(passes, scaled) // len(cells), 1)
        known, unknown = known.astype(scaled.leaves.dtype), unknown.astype(scaled.leaves.dtype)
        row_holds = circuit.holds(cells)
        for holds, whole_counts in self._stand_in_parts(circuit, lanes):
            counts = whole_counts.astype(scaled.leaves.dtype)
            for span in _slices(known.shape[1], lanes // len(counts)):
                stop_if_cancelled()
                yield span, PassInput(known[:, span], unknown[:, span], row_holds, holds, counts)

    def _rows_a_task(self, job: _QuadratureJob | PolynomialJob) -> int:
        if isinstance(job, PolynomialJob):
            return max(_polynomial_lanes(job) // len(self._counts), 1)
        lanes = _lanes(job.passes, job.scaled)
        return max(lanes // (job.table.points.shape[1] * len(self._counts)), min(lanes, 64))

    def _zeros(self, *shape: int) -> Numbers:
        return np.zeros(shape, dtype=object if self._exact else np.float64)

    def _divided(self, totals: Numbers, denominator: int) -> Numbers:
        """Sums of leaves over a denominator, in the units of the score."""
        factor = self._factor / denominator
        if not self._exact:
            return totals * factor
        return np.frompyfunc(Fraction, 2, 1)(totals * factor.numerator, factor.denominator)


def _refuse_hopeless(passes: Passes, plan: Plan) -> None:
    """Refuse a job of which even the quadrature, and so a trial of its time, is too slow."""
    if (repeated := len(passes.circuit.repeated)) > MOST_REPEATED_GROUPS:
        raise WhyproofError(
            f"{repeated} groups have several features on one path of this diagram, and each "
            f"doubles the work; keep to {MOST_REPEATED_GROUPS} such groups, or leave groups out."
        )
    plan = plan.plan if isinstance(plan, HiddenPlan) else plan
    has_short_rules = isinstance(plan, ListPlan) or (isinstance(plan, TierPlan) and not repeated)
    if passes.exact and passes.height > MOST_RULE_DEPTH and not has_short_rules:
        raise WhyproofError(
            f"a path of this model tests {passes.height:,} features, and past {MOST_RULE_DEPTH} "
            "exact values need Symmetric, Tiers or Orders, and no groups; or leave exact out."
        )


def _has_machine_numbers(job: _QuadratureJob | PolynomialJob) -> bool:
    return isinstance(job, _QuadratureJob) and job.scaled.leaves.dtype != object


def _settle(table: Quadrature, repeated: Numbers, certain: int) -> Iterator[Quadrature]:
    """One table for each way in which the repeated players can be known or unknown.

    V is the average of these cases, weighted by their chances. So is the derivative by any other
    player; for a repeated one it is the difference between its two cases.
    """
    for states in product((False, True), repeat=len(repeated)):
        known, unknown, weights = (part.copy() for part in table)
        for player, is_known in zip(repeated, states, strict=True):
            own = weights[player] * (1 if is_known else -1)
            weights *= (known if is_known else unknown)[player]
            weights[player] = own
            known[player], unknown[player] = (certain, 0) if is_known else (0, certain)
        counts = (weights != 0).any(axis=0)
        yield Quadrature(known[:, counts], unknown[:, counts], weights[:, counts])


def _parts(job: _QuadratureJob | PolynomialJob) -> Sequence[_QuadratureJob | PolynomialJob]:
    """The job, split by its points into what fits in a run."""
    if isinstance(job, PolynomialJob):
        return [job]
    spans = _slices(job.table.points.shape[1], _lanes(job.passes, job.scaled))
    tables = (Quadrature(*(each[:, span] for each in job.table)) for span in spans)
    return [job._replace(table=table) for table in tables]


def _lanes(passes: Passes, scaled: ScaledNumbers) -> int:
    """How many combinations of a row, a stand-in and a point fit in a run."""
    per_lane = max(len(passes.circuit.share), 1) * max(scaled.leaves.shape[1], 1)
    words = 1 + scaled.one.bit_length() // 64
    return max(max(BLOCK_SIZE // per_lane, LEAST_LANES) // words, 1)


def _polynomial_lanes(job: PolynomialJob) -> int:
    """How many pairs of a row and a stand-in fit in a run."""
    return max(BLOCK_SIZE // job.words, 1)


def _slices(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
