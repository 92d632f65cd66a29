"""The comparison of a model with the object that it was read from, on rows called probes.

**Problem.** The readers rest on rules and private attributes that a new version of a library may
change, and a misread model gives false proofs. Typical rows would not show that a threshold is off
by one float, or that missing values go the other way.

**Idea.** Draw some nodes at random. For each, start from two random rows and change their cells
until both reach the node, where one goes left and the other right. Each value sits at an end of
its cell. For a node that tests x <= 2.5, one probe has x = 2.5 and the other the next float. The
source's scores must be ours up to rounding, and its classes must be ours exactly. In joint trees
every row meets every split, so no probe needs steering.

**Guarantee.** This is a test, not a proof. A changed rule affects many nodes and is all but sure to
show, while a fault at a single node may not. The probes are seeded, so a refusal can be repeated.

**Cost.** The source is called on at most 256 rows.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np

from whyproof.errors import UnsupportedModel
from whyproof.model.arrays import Bools, Cells, Floats, Ints, Longs
from whyproof.model.decision.class_calibration import ClassRule
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.margin import has_one_class
from whyproof.model.decision.rule import Criterion
from whyproof.model.features import MISSING, CategoricalFeature, Feature, NumericFeature
from whyproof.model.floats import FLOAT32_MAX
from whyproof.model.graphs import LEAF, NO_SET, Graphs, goes_left
from whyproof.model.linear.slopes import as_sloped, sloped_features
from whyproof.model.model import Model
from whyproof.model.rows import WHOLE_FLOATS
from whyproof.readers.library import Library, copy_with, without_warnings
from whyproof.readers.linear.scorecards import is_scorecard
from whyproof.readers.pipelines.folded_model import FoldedModel
from whyproof.readers.registry import library_of
from whyproof.readers.sklearn.wrappers import (
    combination_name,
    sklearn_name,
    unwrap,
    with_members,
    wrapped_attribute,
)
from whyproof.runtime.jit import entry_point

#: How far scores may differ, relative to the largest, as where a compiler fuses operations.
_SINGLE_SLACK, _DOUBLE_SLACK = 1e-6, 1e-12
#: Probes are drawn in pairs, one for each side of a node.
MOST_PAIRS, FEWEST_PAIRS = 128, 8
#: Wide models get fewer probes, down to the fewest, to keep to this many values. In them,
#: features that no node tests keep one value.
_MOST_VALUES = 2**16
#: The share of probes that take a branch by a missing value, where one goes that way.
_MISSING_SHARE = 0.15


class Probes(NamedTuple):
    """Rows as the model's cells, and as values: numbers in a matrix, and labels by feature."""

    cells: Cells
    numbers: Floats
    labels: dict[int, list[Any]]


def check_against_source(model: Model, source: Any, missing: float | None = None) -> None:
    """Refuse a model that disagrees with its source on probes around its thresholds.

    `missing` is the number that the user declared to stand for a missing value.
    """
    library, (X, sums, errors) = library_of(unwrap(source).final), _probed(model)
    with without_warnings(), np.errstate(all="ignore"):
        with _calling(model):
            scores, predictions = _outputs(library, _quiet(source, missing), X, missing)
        expected = library.raw_scores_from_sums(model.decision, sums)
        _compare(model, "score", expected, scores, errors[:, None] + _slack(model, expected))
        if predictions is not None:
            _compare_predictions(model, sums, errors, predictions)


def check_combination(model: Model, source: Any) -> None:
    """The same for an estimator that combines others, each of which has been checked alone."""
    rule, (X, sums, errors) = model.decision, _probed(model)
    with without_warnings(), np.errstate(all="ignore"):
        if model.classes is None and (is_finite := np.isfinite(model.predict_sums(sums))).any():
            # A stack refuses the rows at which a member's link overflows.
            X, sums, errors = X[is_finite], sums[is_finite], errors[is_finite]
        with _calling(model):
            quiet = _quiet(source, None)
            predictions = quiet.predict(X.copy())
            has_probability = model.classes is not None and rule.has_probability
            shares: Any = quiet.predict_proba(X.copy()) if has_probability else None
            values = shares[:, 1] if has_probability else predictions
        if isinstance(rule, ClassRule):
            errors = rule.spread(sums)[:, None] + _DOUBLE_SLACK
            _compare(model, "probability", rule.linked(sums), shares, errors)
            labels, is_decided = model.predict_sums(sums), rule.winners(sums, sums).sum(axis=1) == 1
            _compare(model, "class", labels, np.where(is_decided, predictions, labels))
            return
        if not isinstance(rule, CombinedRule):
            _compare_predictions(model, sums, errors, predictions)
            return
        lows, highs = sums - errors[:, None], sums + errors[:, None]
        if has_probability or model.classes is None:
            ours, (low, high) = rule.linked(sums), rule.value.bounds(lows, highs)
            what = "probability" if has_probability else "prediction"
            theirs = np.where(np.isinf(ours[:, 0]) & np.isnan(values), ours[:, 0], values)
            _compare(model, what, ours, theirs, (high - low)[:, None] + _slack(model, ours))
        if rule.verdict is not None:
            labels, (low, high) = model.predict_sums(sums), rule.verdict.bounds(lows, highs)
            _compare(model, "class", labels, np.where(low == high, predictions, labels))


def _probed(model: Model) -> tuple[Any, Floats, Floats]:
    """Probes as the source takes them, their sums, and how far the source's can be from those."""
    probes = draw_probes(model)
    if not model.has_slopes:
        sums = model.sums(probes.cells)
        return _as_input(model, probes), sums, np.full(len(sums), model.decision.sum_error)
    X = _as_input(model, _moved_off_cuts(model, probes))
    rows = model.layout.rows(X)
    errors = as_sloped(model).products_of(rows).errors.max(axis=1)
    return X, model.sums_of(rows), errors + model.decision.sum_error


@contextmanager
def _calling(model: Model) -> Iterator[None]:
    """On one thread, also because a forest's sum depends on the order of its trees."""
    from joblib import parallel_config

    try:
        with parallel_config(backend="sequential"):
            yield
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise _refusal(model, f"it fails on rows that it should take ({cause})") from error


def _refusal(model: Model, finding: str) -> UnsupportedModel:
    for feature in model.features if isinstance(model, FoldedModel) else ():
        labels = feature.categories if isinstance(feature, CategoricalFeature) else ()
        if any(isinstance(label, Integral) and abs(int(label)) > WHOLE_FLOATS for label in labels):
            return UnsupportedModel(
                f"this {model.kind} could not be checked: {finding}. Column {feature.name!r} has "
                "integer categories beyond 2^53, which are rounded beside a float or a missing "
                "value; fit the Pipeline with that column as text."
            )
    return UnsupportedModel(
        f"this {model.kind} does not behave as whyproof read it: {finding}. Its library may have "
        "changed; update whyproof, or fit the model with an earlier version of the library."
    )


def _moved_off_cuts(model: Model, probes: Probes) -> Probes:
    """With numbers of many sizes in half of the probes of each sloped feature."""
    random, numbers = np.random.default_rng(0), probes.numbers.copy()
    for at in sloped_features(model):
        feature = cast(NumericFeature, model.features[at])
        drawn = random.normal(size=len(numbers)) * 10.0 ** random.integers(-1, 4, len(numbers))
        drawn = np.where(drawn < feature.lowest, -drawn, drawn).astype(np.float32).astype(float)
        is_accepted = (feature.lowest <= drawn) & (drawn <= feature.highest)
        is_moved = is_accepted & (random.random(len(numbers)) < 0.5)
        numbers[is_moved, at] = drawn[is_moved]
    return probes._replace(numbers=numbers)


def _as_input(model: Model, probes: Probes) -> Any:
    """An array where that will do, since the libraries are slow to take frames."""
    needs_frame = model.layout.depends_on_types
    if isinstance(model, FoldedModel):
        needs_frame = model.layout.needs_frame
    if not probes.labels and not needs_frame:
        return probes.numbers
    columns = [probes.labels.get(at, numbers) for at, numbers in enumerate(probes.numbers.T)]
    frame = model.frame(columns)
    return frame if model.layout.named else frame.set_axis(range(len(columns)), axis=1)


def _quiet(source: Any, missing: float | None) -> Any:
    """A shallow copy, down to the final estimator, that prints nothing."""
    if sklearn_name(source) == "Pipeline":
        name, last = source.steps[-1]
        return copy_with(source, steps=[*source.steps[:-1], (name, _quiet(last, missing))])
    if attribute := "estimator_" if is_scorecard(source) else wrapped_attribute(source):
        return copy_with(source, **{attribute: _quiet(getattr(source, attribute), missing)})
    if combination_name(source):
        return with_members(source, lambda member: _quiet(member, missing))
    return library_of(source).quiet_copy(source, missing)


def _outputs(library: Library, source: Any, X: Any, missing: float | None) -> tuple[Any, Any]:
    """The source's raw scores, and its predictions unless it is a bare booster."""
    steps, final, _ = unwrap(source)
    table = X.copy() if steps else X  # a step may work in place
    for _, step in steps:
        table = step.transform(table)
    scores = library.raw_scores(final, table, missing)
    return scores, source.predict(X) if library.is_estimator(final) else None


def _compare_predictions(model: Model, sums: Floats, errors: Floats, predictions: Any) -> None:
    decision = model.decision
    if decision.criterion is Criterion.REGRESSION:
        # Behind a link, one huge prediction must not excuse the errors of all others.
        errors = errors + _slack(model, sums)
        ours, moved = decision.linked(sums), decision.linked(sums + errors[:, None])
        errors = abs(moved - ours) + decision.link_error * abs(ours)
        errors[(moved > FLOAT32_MAX) & decision.has_margin] = np.inf  # it may overflow in float32
        errors += _slack(model, ours, axis=1)[:, None]
        _compare(model, "prediction", ours, predictions, errors)
    else:
        labels = model.labels[decision.decide(sums)]
        if np.shape(predictions) == (len(labels), 2):  # two classes under a softmax, one-hot
            predictions = predictions.argmax(axis=1)
        theirs = np.where(has_one_class(decision, sums, errors), np.ravel(predictions), labels)
        _compare(model, "class", labels, theirs)


def _slack(model: Model, values: Any, axis: int | None = None) -> Any:
    """What rounding can add to the largest of the finite values."""
    largest = abs(values).max(axis=axis, where=np.isfinite(values), initial=0.0)
    return (_SINGLE_SLACK if model.decision.single else _DOUBLE_SLACK) * largest


def _compare(model: Model, what: str, ours: Any, theirs: Any, errors: Any = None) -> None:
    """Numbers may differ by the `errors`."""
    ours = ours.reshape(len(ours), -1)
    theirs = np.asarray(theirs).reshape(len(ours), -1)
    if what == "score" and ours.shape[1] == 1:  # of a forest's two classes, the second
        theirs = theirs[:, -1:]
    if theirs.shape != ours.shape:
        raise _refusal(model, f"it gives {theirs.shape[1]} {what} value(s) a row")
    same = ours == theirs
    if errors is not None:
        same |= np.abs(ours - theirs) <= errors
    if not same.all():
        first = np.unravel_index(same.argmin(), same.shape)
        raise _refusal(
            model,
            f"its {what} differs on {(~same).any(axis=1).sum()} of {len(same)} probes around its "
            f"thresholds, such as {theirs[first]} against {ours[first]}",
        )


def draw_probes(model: Model, seed: int = 0) -> Probes:
    """Rows that the source accepts, with every value at one end of its cell."""
    random, features = np.random.default_rng(seed), model.features
    pairs = min(max(_MOST_VALUES // (2 * len(features)), FEWEST_PAIRS), MOST_PAIRS)
    starts = np.cumsum([0, *(feature.cell_count for feature in features)])
    ends, allowed = _cell_ends(features, starts)
    labels = {}
    for at, feature in enumerate(features):
        if isinstance(feature, CategoricalFeature):
            labels[at], allowed[starts[at] + 1 : starts[at + 1]] = _labels(feature)

    choices = np.flatnonzero(allowed)
    firsts = choices.searchsorted(starts)
    cells = np.tile((choices[firsts[1:] - 1] - starts[:-1]).astype(np.int32), (2 * pairs, 1))
    upper = np.zeros(cells.shape, dtype=np.bool_)
    varied = np.flatnonzero(model.is_tested | (len(features) <= _MOST_VALUES // (2 * MOST_PAIRS)))
    draws = random.integers(2**31, size=(2 * pairs, len(varied)))
    picks = firsts[varied] + (draws * np.diff(firsts)[varied] >> 31)
    cells[:, varied], upper[:, varied] = choices[picks] - starts[varied], draws & 1
    if model.joint_trees is not None:
        may_be_missing = allowed[starts[:-1]] & model.is_tested
        cells[(random.random(cells.shape) < _MISSING_SHARE) & may_be_missing] = MISSING
    elif len(nodes := np.flatnonzero(model.graphs.feature != LEAF)):
        graphs = model.graphs
        targets = np.resize(random.choice(nodes, min(pairs, len(nodes)), replace=False), pairs)
        roots = graphs.starts[graphs.starts.searchsorted(targets, "right") - 1]
        uniform = random.random(2 * pairs)
        _steer_to_nodes(
            graphs, roots.repeat(2), targets.repeat(2), allowed, starts, uniform, cells, upper
        )
    numbers = np.tile(ends[starts[:-1] + cells[0], 0], (2 * pairs, 1))
    numbers[:, varied] = ends.take(2 * (cells[:, varied] + starts[varied]) + upper[:, varied])
    chosen = {at: [each[cell] for cell in cells[:, at].tolist()] for at, each in labels.items()}
    return Probes(cells, numbers, chosen)


@np.errstate(over="ignore")
def _cell_ends(features: Sequence[Feature], starts: Longs) -> tuple[Floats, Bools]:
    """For the cells of all features in a row: the least and greatest probe, and if there is any.

    A feature's outer cells get only the end at their cut.
    """
    counts, missing = np.diff(starts), starts[:-1]
    is_numeric = np.array([isinstance(feature, NumericFeature) for feature in features])
    numeric = [feature for feature in features if isinstance(feature, NumericFeature)]
    has_cut = is_numeric.repeat(counts)
    has_cut[missing] = has_cut[starts[1:] - 1] = False
    ends = np.tile([-np.inf, np.inf], (starts[-1], 1))
    low, high = ends.T
    high[has_cut] = np.concatenate([[], *(each.cuts for each in numeric if len(each.cuts))])
    low[1:][has_cut[:-1]] = np.nextafter(high[has_cut], np.inf)
    # Some of the libraries' calls refuse what float32 cannot hold.
    lowest, highest = np.full((2, len(features)), [[-FLOAT32_MAX], [FLOAT32_MAX]])
    lowest[is_numeric] = np.maximum([each.lowest for each in numeric], -FLOAT32_MAX)
    highest[is_numeric] = np.minimum([each.highest for each in numeric], FLOAT32_MAX)
    np.maximum(low, lowest.repeat(counts), out=low)
    np.minimum(high, highest.repeat(counts), out=high)
    ends[missing] = np.nan

    allowed = low <= high
    inside = np.flatnonzero(allowed)
    bounds = inside.searchsorted(starts)
    first, last = inside[bounds[:-1]], inside[bounds[1:] - 1]
    only = first[first == last]
    ends[only] = np.clip(0.0, low[only], high[only])[:, None]
    low[first], high[last] = high[first], low[last]
    allowed[missing] = [feature.accepts_missing for feature in features]
    return ends, allowed


def _labels(feature: CategoricalFeature) -> tuple[list[Any], Bools]:
    """A label for each cell, and for each but the missing one whether the source takes it."""
    known = feature.categories
    numbers = [label for label in known if isinstance(label, int | float)]
    if len(numbers) == len(known):
        unknown: Any = max(numbers, default=0) + 1
    else:
        unknown = "an unseen label"
    is_plain = all(label is None or isinstance(label, int | float | str) for label in known)
    usable = np.ones(len(known) + 1, dtype=bool)
    usable[-1] = feature.accepts_other and is_plain and feature.cell_of(unknown) == feature.other
    return [np.nan, *known, unknown], usable


@entry_point
def _steer_to_nodes(
    graphs: Graphs,
    roots: Ints,
    targets: Longs,
    allowed: Bools,
    starts: Longs,
    uniform: Floats,
    cells: Cells,
    upper: Bools,
) -> None:
    """Change each probe so that it reaches its target, and leaves it left (even probes) or right.

    `upper` says which end of its cell a value takes: at the target, the end at the threshold.
    Trees are in preorder, so the target is on the left of a node if it precedes the right child.
    Cells are tried outwards from the cut. `uniform` holds one random number for each probe.
    """
    for probe in range(len(targets)):
        node, target = int(roots[probe]), targets[probe]
        while True:
            feature = graphs.feature[node]
            left = probe % 2 == 0 if node == target else target < graphs.right[node]
            if node == target or goes_left(graphs, node, cells[probe, feature]) != left:
                count = starts[feature + 1] - starts[feature]
                step = -1 if left else 1
                first = int(graphs.cut[node]) + (0 if left else 1)
                if graphs.members[node] != NO_SET:
                    first = int(uniform[probe] * count)
                for turn in range(-1 if uniform[probe] < _MISSING_SHARE else 0, count):
                    cell = MISSING if turn < 0 else (first + step * turn) % count
                    fits = allowed[starts[feature] + cell] and goes_left(graphs, node, cell) == left
                    above = int(roots[probe])
                    while fits and above != node:  # the path so far must stay the same
                        went_left = target < graphs.right[above]
                        if graphs.feature[above] == feature:
                            fits = goes_left(graphs, above, cell) == went_left
                        above = graphs.left[above] if went_left else graphs.right[above]
                    if fits:
                        cells[probe, feature] = cell
                        if graphs.members[node] == NO_SET:
                            upper[probe, feature] = left
                        break
            if node == target:
                break
            node = graphs.left[node] if left else graphs.right[node]
