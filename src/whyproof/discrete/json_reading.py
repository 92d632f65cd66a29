"""Reading whyproof's JSON format for discrete classifiers, which people also write by hand."""

import json
from collections.abc import Hashable, Mapping, Sequence
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np

from whyproof.discrete.classifier import (
    Features,
    checked_label,
    discrete_model,
    read_domains,
    refuse_repeats,
)
from whyproof.discrete.diagram import Diagram
from whyproof.discrete.json_writing import FORMAT, VERSION
from whyproof.discrete.reduction import check_branches
from whyproof.errors import WhyproofError, listing, repeated, suggestion, unknown_name
from whyproof.model.features import CategoricalFeature
from whyproof.model.graphs import LEAF
from whyproof.model.model import Model


class _WrittenNode(NamedTuple):
    """A leaf with its class, or a test with the name of the child for each number of a value."""

    feature: int
    label: Hashable
    targets: dict[int, str]


class _JsonObject(dict[str, Any]):
    """A JSON object that remembers the keys that it had twice, of which a dict keeps the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = repeated(key for key, _ in pairs) if len(self) < len(pairs) else []


def parse_discrete(text: str | bytes) -> Model:
    """A discrete classifier from the contents of its file."""
    try:
        document = json.loads(text, object_pairs_hook=_JsonObject)
    except (ValueError, RecursionError) as error:
        raise WhyproofError(f"the model is not valid JSON: {error}. Correct it there.") from None
    return read_discrete(document)


def read_discrete(document: Mapping[str, Any]) -> Model:
    """A discrete classifier from a dict laid out like its JSON file.

    Parameters
    ----------
    document
        "features" is a list of `{"name": ..., "values": [...]}`, and "root" names one of the
        "nodes". That maps names to leaves, `{"value": class}`, and to tests,
        `{"feature": name, "edges": [{"values": [...], "to": node}, ...]}`.

    Returns
    -------
    Model
        The tree or DAG as it is written. A tree may test a feature again on one path.
    """
    _check_format(document)
    fields = _fields(
        document, "the model", ("features", "root", "nodes"), ("format", "version", "notes")
    )
    features = _read_features(fields["features"])
    nodes = _read_nodes(fields["nodes"], features)
    order = _topological_order(nodes, _node_name(fields["root"], '"root"'))
    check_branches(sum(len(features[n.feature].categories) for n in nodes.values() if n.targets))
    diagram, labels = _diagram(nodes, order, features)
    if not diagram.is_tree:
        _refuse_retests(diagram, features)
    _refuse_gaps(nodes, order[0], features, diagram.is_tree)
    notes = _list(fields.get("notes", []), '"notes"')
    if not all(isinstance(note, str) for note in notes):
        raise WhyproofError('"notes" must be a list of strings.')
    return discrete_model(features, diagram, labels, notes)


def _check_format(document: Any) -> None:
    """Checked first, because a later version may have keys that this one refuses."""
    document = _object(document, "the model")
    if (name := document.get("format", FORMAT)) != FORMAT:
        raise WhyproofError(f'"format" is {brief(name)}; a discrete classifier has "{FORMAT}".')
    version = document.get("version", VERSION)
    if version != VERSION:
        is_later = isinstance(version, int | float) and version > VERSION
        remedy = "upgrade whyproof" if is_later else f'write "version": {VERSION}'
        raise WhyproofError(
            f"the model has format version {brief(version)}, and this whyproof reads version "
            f"{VERSION}; {remedy}."
        )


def _object(value: Any, where: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise WhyproofError(f"{where} is {brief(value)}; it must be an object, in braces.")
    if isinstance(value, _JsonObject) and value.repeated:
        raise WhyproofError(f"{where} has {listing(value.repeated)} more than once; keep one.")
    return value


def _list(value: Any, where: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple | range):
        raise WhyproofError(f"{where} is {brief(value)}; it must be a list, in square brackets.")
    return value


def _fields(
    value: Any, where: str, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> Mapping[str, Any]:
    fields = _object(value, where)
    for key in fields:
        if key not in required and key not in optional:
            allowed = listing(required + optional)
            raise WhyproofError(f"{where} has the unknown key {brief(key)}; it takes {allowed}.")
    if lacking := [key for key in required if key not in fields]:
        raise WhyproofError(f"{where} lacks the key(s) {listing(lacking)}; add them.")
    return fields


def _node_name(value: Any, where: str) -> str:
    if not isinstance(value, str | int):
        raise WhyproofError(f"{where} is {brief(value)}; it must be the name of a node.")
    return str(value)


def _read_features(entries: Any) -> Features:
    pairs = []
    for number, entry in enumerate(_list(entries, '"features"'), start=1):
        fields = _fields(entry, f'entry {number} of "features"', ("name", "values"))
        if not isinstance(fields["name"], str):
            raise WhyproofError(f'the name of entry {number} of "features" must be a string.')
        pairs.append((fields["name"], fields["values"]))
    if not pairs:
        raise WhyproofError('"features" is empty; list each feature with its values.')
    refuse_repeats((name for name, _ in pairs), "the feature(s)")
    return read_domains(dict(pairs))


def _read_nodes(entries: Any, features: Features) -> dict[str, _WrittenNode]:
    entries = _object(entries, '"nodes"')
    names = [_node_name(key, 'a key of "nodes"') for key in entries]
    refuse_repeats(names, "the node(s)")
    number_of = {feature.name: at for at, feature in enumerate(features)}
    nodes = {}
    for name, entry in zip(names, entries.values(), strict=True):
        where = f"node {name!r}"
        if not _object(entry, where).keys() & {"feature", "edges"}:
            label = _fields(entry, where, ("value",), ("feature", "edges"))["value"]
            nodes[name] = _WrittenNode(LEAF, checked_label(label, f"{where} has the class"), {})
            continue
        tested = _fields(entry, where, ("feature", "edges"))["feature"]
        if not isinstance(tested, str) or tested not in number_of:
            shown = tested if isinstance(tested, str) else brief(tested)
            raise unknown_name(where, shown, number_of)
        targets = _read_edges(entry["edges"], features[number_of[tested]], where)
        nodes[name] = _WrittenNode(number_of[tested], None, targets)
    return nodes


def _read_edges(edges: Any, feature: CategoricalFeature, where: str) -> dict[int, str]:
    targets: dict[int, str] = {}
    for edge in _list(edges, f'"edges" of {where}'):
        fields = _fields(edge, f"an edge of {where}", ("values", "to"))
        target = _node_name(fields["to"], f'"to" of an edge of {where}')
        values = _list(fields["values"], f'"values" of an edge of {where}')
        if not values:
            raise WhyproofError(f"{where} has an edge without values; add some, or remove it.")
        for value in values:
            cell = feature.cell_of(value) if isinstance(value, Hashable) else feature.other
            if cell == feature.other:
                raise WhyproofError(
                    f"{where} has an edge for {brief(value)}, which is no value of "
                    f"{feature.name!r}; choose from {listing(feature.categories)}."
                )
            if cell - 1 in targets:
                raise WhyproofError(
                    f"{where} has overlapping edges: it lists {feature.name} = {value!r} twice; "
                    "keep one."
                )
            targets[cell - 1] = target
    if not targets:
        raise WhyproofError(f'{where} has no edges; add them, or make it a leaf with a "value".')
    return targets


def _topological_order(nodes: dict[str, _WrittenNode], root: str) -> list[str]:
    """Parents before children, and a tree in preorder."""
    finished: dict[str, None] = {}
    path: dict[str, list[str]] = {}  # each open node, with its children that are still to visit
    stack: list[str] = []

    def enter(name: str) -> None:
        if name not in nodes:
            source = f"node {stack[-1]!r} leads to" if stack else '"root" is'
            remedy = suggestion(name[:100], nodes, 'add it to "nodes".')
            raise WhyproofError(f"{source} the unknown node {name[:100]!r}; {remedy}")
        if name in path:
            raise WhyproofError(
                f"node {stack[-1]!r} leads back to {name!r}, a cycle through "
                f"{listing(stack[stack.index(name) :])}; every path must end in a leaf."
            )
        targets = nodes[name].targets
        path[name] = list(dict.fromkeys(targets[value] for value in sorted(targets)))
        stack.append(name)

    enter(root)
    while stack:
        if not path[stack[-1]]:
            del path[stack[-1]]
            finished[stack.pop()] = None
        elif (child := path[stack[-1]].pop()) not in finished:
            enter(child)
    if unreached := [name for name in nodes if name not in finished]:
        raise WhyproofError(
            f"no edge leads from the root to node(s) {listing(unreached)}; link or remove them."
        )
    return list(reversed(finished))


def _diagram(
    nodes: dict[str, _WrittenNode], order: list[str], features: Features
) -> tuple[Diagram, list[Hashable]]:
    """The diagram and its classes. A value without an edge takes that of the first value."""
    number = {name: at for at, name in enumerate(order)}
    class_number: dict[Hashable, int] = {}
    first, child, label = [0], [], []
    for feature, leaf_class, targets in map(nodes.__getitem__, order):
        if feature == LEAF:
            label.append(class_number.setdefault(leaf_class, len(class_number)))
        else:
            label.append(-1)
            child += [number[targets[min(targets)]]] * len(features[feature].categories)
            for value, target in targets.items():
                child[first[-1] + value] = number[target]
        first.append(len(child))
    tested = [nodes[name].feature for name in order]
    arrays = [np.array(each, dtype=np.int32) for each in (tested, first, child, label)]
    return Diagram(arrays[0], arrays[1], arrays[2], arrays[3], tuple(order)), list(class_number)


def _refuse_retests(diagram: Diagram, features: Features) -> None:
    for node in diagram.retests(range(len(features))):
        below = set(diagram.children(node).tolist())
        again = node + 1
        while again not in below or diagram.feature[again] != diagram.feature[node]:
            if again in below:
                below.update(diagram.children(again).tolist())
            again += 1
        raise WhyproofError(
            f"node {diagram.name(again)!r} tests {features[diagram.feature[node]].name!r} again "
            f"below node {diagram.name(node)!r}, which only a tree may do, and this graph shares "
            "inner nodes; merge the two tests, or give each parent its own copy of shared nodes."
        )


def _refuse_gaps(
    nodes: dict[str, _WrittenNode], root: str, features: Features, is_tree: bool
) -> None:
    """Every value that can arrive at a node needs an edge. In a tree, tests above rule some out."""
    arriving = [set(range(len(feature.categories))) for feature in features]
    # Each step narrows or restores the values of a feature, and then may visit a node.
    steps: list[tuple[int, set[int], str | None]]
    steps = [(0, arriving[0], name) for name in ([root] if is_tree else reversed(nodes))]
    while steps:
        narrowed, values, name = steps.pop()
        arriving[narrowed] = values
        if name is None or nodes[name].feature == LEAF:
            continue
        feature, _, targets = nodes[name]
        if lacking := sorted(arriving[feature] - targets.keys()):
            labels = listing(features[feature].categories[value] for value in lacking)
            raise WhyproofError(
                f"node {name!r} has no edge for {features[feature].name} = {labels}; add one."
            )
        if is_tree:
            values_to: dict[str, set[int]] = {}
            for value in arriving[feature]:
                values_to.setdefault(targets[value], set()).add(value)
            steps.append((feature, arriving[feature], None))
            steps += [(feature, values, child) for child, values in values_to.items()]
