"""A discrete classifier as a picture."""

from typing import TYPE_CHECKING, Any, cast

from whyproof.errors import WhyproofError
from whyproof.model.graphs import LEAF
from whyproof.model.model import Model
from whyproof.model.space import Features
from whyproof.present import diagram_plot
from whyproof.present.text import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_model(model: Model, row: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw a discrete classifier's tree or diagram, and mark the path that `row` takes."""
    if not isinstance(model, Model) or model.diagram is None:
        raise WhyproofError("plot_model draws discrete classifiers, as from wp.from_table.")
    diagram, features = model.diagram, cast(Features, model.features)
    if len(diagram) > diagram_plot.MOST_NODES:
        raise WhyproofError(
            f"the diagram has {len(diagram):,} nodes, and a picture holds "
            f"{diagram_plot.MOST_NODES}; read the file that model.save writes instead."
        )
    labels, edges = [], []
    for node, tested in enumerate(diagram.feature.tolist()):
        if tested == LEAF:
            labels.append(shown(cast(Any, model.classes)[diagram.label[node]]))
            continue
        labels.append(features[tested].name)
        for child, values in diagram.edges(node):
            condition = ", ".join(shown(features[tested].categories[value]) for value in values)
            edges.append((node, child, condition))
    path = []
    if row is not None:
        cells, path = model.encode(model.layout.row(row))[0], [0]
        while (tested := diagram.feature[path[-1]]) != LEAF:
            path.append(int(diagram.children(path[-1])[cells[tested] - 1]))
    return diagram_plot.diagram(labels, edges, path, ax)
