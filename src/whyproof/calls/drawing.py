"""A discrete classifier, or one tree of a trained model, as a picture."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from whyproof.discrete.classifier import DiscreteModel, Features
from whyproof.errors import WhyproofError, check_count
from whyproof.model.arrays import Bools, Cells
from whyproof.model.features import MISSING, CategoricalFeature, Feature
from whyproof.model.graphs import LEAF, goes_left
from whyproof.model.model import Model
from whyproof.model.offsets import awaits_offset
from whyproof.present import diagram_plot
from whyproof.present.text import number, shown
from whyproof.readers.load import load

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Each node's label, the edges, and the nodes on the row's path.
Drawing = tuple[list[str], list[diagram_plot.Edge], list[int]]


def plot_model(model: Any, row: Any = None, ax: "Axes | None" = None, *, tree: int = 0) -> "Axes":
    """Draw a discrete classifier or a trained tree, and mark the path that `row` takes.

    Parameters
    ----------
    model
        Anything that `load` takes.
    tree
        Which tree of an ensemble, from 0. Its leaves show what they add to the model's sums, and
        a single classifier tree's their class. Thresholds are rounded to six digits.
    """
    model = load(model)
    if model.terms is not None:
        raise WhyproofError(f"this {model.kind} is linear, and has no tree; plot its attribution.")
    if model.has_slopes:
        raise WhyproofError(f"this {model.kind} has linear members; plot one of its other members.")
    check_count("tree", tree, 0)
    tree_sizes = np.diff(model.graphs.starts)
    if tree >= len(tree_sizes):
        raise WhyproofError(f"tree is {tree}, but the model has {len(tree_sizes)}, from 0.")
    size = len(model.diagram) if isinstance(model, DiscreteModel) else tree_sizes[tree]
    if size > diagram_plot.MOST_NODES:
        raise WhyproofError(
            f"the graph has {size:,} nodes, and a picture holds {diagram_plot.MOST_NODES}; "
            "ask why(row) for what decides one row."
        )
    cells = None if row is None else model.encode(model.layout.row(row))[0]
    if isinstance(model, DiscreteModel):
        return diagram_plot.diagram(*_of_diagram(model, cells), ax)
    return diagram_plot.diagram(*_of_tree(model, tree, cells), ax)


def _of_diagram(model: DiscreteModel, cells: Cells | None) -> Drawing:
    diagram, features = model.diagram, cast(Features, model.features)
    labels, edges = [], []
    for node, tested in enumerate(diagram.feature.tolist()):
        if tested == LEAF:
            labels.append(shown(cast(Any, model.classes)[diagram.label[node]]))
            continue
        labels.append(features[tested].name)
        for child, values in diagram.edges(node):
            condition = ", ".join(shown(features[tested].categories[value]) for value in values)
            edges.append((node, child, condition))
    path = [] if cells is None else [0]
    while cells is not None and (tested := diagram.feature[path[-1]]) != LEAF:
        path.append(int(diagram.children(path[-1])[cells[tested] - 1]))
    return labels, edges, path


def _of_tree(model: Model, tree: int, cells: Cells | None) -> Drawing:
    graphs = model.graphs
    root, end = graphs.starts[tree : tree + 2].tolist()
    labels, edges, path = [], [], [] if cells is None else [0]
    for node in range(root, end):
        if (tested := graphs.feature[node]) == LEAF:
            labels.append(_leaf_label(model, node))
            continue
        feature = model.features[tested]
        labels.append(feature.name)
        left = np.array([goes_left(graphs, node, cell) for cell in range(feature.cell_count)])
        for child, taken in (graphs.left[node], left), (graphs.right[node], ~left):
            edges.append((node - root, int(child) - root, _condition(feature, taken)))
            if cells is not None and path[-1] == node - root and taken[cells[tested]]:
                path.append(int(child) - root)
    return labels, edges, path


def _leaf_label(model: Model, leaf: int) -> str:
    values = model.graphs.value[leaf]
    if model.classes is not None and len(model.graphs.output) == 1 and not awaits_offset(model):
        return shown(model.classes[model.decision.decide(model.decision.start + values[None])[0]])
    return " ".join(map(number, values))


def _condition(feature: Feature, taken: Bools) -> str:
    """The cells that take a branch, in words."""
    if isinstance(feature, CategoricalFeature):
        labels = np.array([shown(label) for label in feature.categories], dtype=object)
        inside, outside = labels[taken[1:-1]], labels[~taken[1:-1]]
        parts = [f"not {', '.join(outside)}"] if 0 < len(outside) < len(inside) else [*inside]
    else:
        ends = [None, *feature.cuts.tolist(), None]
        borders = np.flatnonzero(np.diff(taken[1:], prepend=False, append=False))
        parts = [_interval(ends[low], ends[high]) for low, high in borders.reshape(-1, 2)]
    return ", ".join(parts + ["missing"] * bool(taken[MISSING] and feature.accepts_missing))


def _interval(low: float | None, high: float | None) -> str:
    """Above `low` and up to `high`. The signs put each rounded bound itself on its true side."""
    bounds = [
        f"{signs[float(shown(cut)) > cut]} {shown(cut)}"
        for cut, signs in ((low, ">≥"), (high, "≤<"))
        if cut is not None
    ]
    return " and ".join(bounds) or "any number"
