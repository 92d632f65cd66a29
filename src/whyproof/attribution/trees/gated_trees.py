"""Plain trees with the same `TreePath` game as symmetric trees whose splits read several players.

**The game.** A split is followed if every player that it reads is known. Otherwise its branches are
averaged by their training weight. For splits of one player that is the usual `TreePath`.

**Idea.** A *gate* is a node that every row leaves to the left and all the weight to the right, so
that it goes left exactly if its player is known. For a split of a and b, put a gate of a above two
copies of the tree. In the left copy the split belongs to b. In the right one it belongs to a, which
is unknown there, so it is averaged. Gates are added until each split has one player left.

A row matters to a tree only through the number of its leaf, which says how each split turned out.
So the new model has one feature for each tree and player, whose cell is that number plus one.

**Cost.** One copy of a tree for each way through its gates: about three in a default CatBoost
model.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from whyproof.errors import WhyproofError
from whyproof.model.arrays import Floats, Ints, Longs
from whyproof.model.features import CategoricalFeature
from whyproof.model.graphs import LEAF, NO_SET, Graphs, pack_cells
from whyproof.model.joint_splits import JointTrees, right_children
from whyproof.model.model import Model
from whyproof.runtime.garbage import collection_paused

#: The most nodes of all the copies.
MOST_NODES = 2**23


class GatedModel(NamedTuple):
    """The model, and for each of its features the tree and the player that it stands for."""

    model: Model
    tree_of: Ints
    player_of: Ints
    #: The most leaves that one of the source's trees has.
    leaves: int


class _Part(NamedTuple):
    """A gate of one feature, or a copy of a tree with a feature for each split."""

    tree: int
    features: tuple[int, ...]
    is_gate: bool
    #: Its share of the weight at the gate above it.
    share: float


@collection_paused()
def gated_model(model: Model, joint: JointTrees, player_of: Ints) -> GatedModel:
    """The plain trees for a model's joint trees, when its features belong to these players."""
    players, pairs = player_of.tolist(), dict[tuple[int, int], int]()
    parts, nodes = [], 0
    for tree, reads in enumerate(joint.reads):
        splits = [{pairs.setdefault((tree, players[f]), len(pairs)) for f in own} for own in reads]
        for part in _parts(tree, splits, 1.0):
            parts.append(part)
            if (nodes := nodes + (1 if part.is_gate else 2 << len(reads))) > MOST_NODES:
                raise WhyproofError(
                    f"TreePath takes more than {MOST_NODES:,} nodes for this {model.kind}, whose "
                    "splits join many columns; use wp.Background() or wp.Independent()."
                )
    leaves = 1 << int(joint.depths.max())
    numbers = CategoricalFeature("leaf", tuple(range(leaves)))
    graphs = _graphs(joint, parts, joint.depths)
    gated = replace(model, features=(numbers,) * len(pairs), stored=graphs)
    tree_of, owner = np.array(list(pairs), dtype=np.int32).T.copy()
    return GatedModel(gated, tree_of, owner, leaves)


def _parts(tree: int, splits: list[set[int]], share: float) -> Iterator[_Part]:
    """The gates and copies of one tree in preorder. `splits` holds what each still waits for."""
    waited_for = [feature for split in splits if len(split) > 1 for feature in split]
    if not waited_for:
        yield _Part(tree, tuple(map(min, splits)), False, share)
        return
    gate = max(waited_for, key=waited_for.count)
    yield _Part(tree, (gate,), True, share)
    yield from _parts(tree, [split - {gate} or split for split in splits], 0.0)
    yield from _parts(tree, [{gate} if gate in split else split for split in splits], 1.0)


def _graphs(joint: JointTrees, parts: list[_Part], depths: Longs) -> Graphs:
    """The parts end to end. Set `i` has the leaves without bit `i`, and the last set all cells."""
    trees, is_gate = np.array([(part.tree, part.is_gate) for part in parts]).T
    sizes = np.where(is_gate, 1, (2 << depths[trees]) - 1)
    firsts, count, deepest = sizes.cumsum() - sizes, int(sizes.sum()), int(depths.max())
    feature, bit = np.empty(count, dtype=np.int32), np.full(count, deepest, dtype=np.int32)
    value, cover = np.zeros((count, joint.value.shape[1])), np.empty(count)
    feature[firsts[is_gate == 1]] = [part.features[0] for part in parts if part.is_gate]
    first_leaf = joint.first_leaves
    for depth in np.unique(depths).tolist():
        chosen = np.flatnonzero((depths[trees] == depth) & (is_gate == 0))
        own_bit, by_level = _full_tree(depth)
        nodes = firsts[chosen, None] + np.arange(len(own_bit))
        leaves = first_leaf[trees[chosen], None] + np.arange(1 << depth)
        features = np.array([(*parts[at].features, LEAF) for at in chosen.tolist()], np.int32)
        feature[nodes], bit[nodes] = features[:, own_bit], own_bit
        value[nodes[:, own_bit < 0]] = joint.value[leaves]
        cover[nodes] = _level_by_level(joint.weight[leaves])[:, by_level]
    cover[firsts] = [part.share for part in parts]
    is_inner, tree_sizes = feature != LEAF, np.bincount(trees, sizes).astype(np.int64)
    numbers = np.arange(-1, (1 << deepest) + 1)
    sets = pack_cells(np.array([*(numbers >> at & 1 == 0 for at in range(deepest)), numbers > -2]))
    return Graphs(
        starts=np.append(0, tree_sizes.cumsum()).astype(np.int32),
        output=np.zeros(len(depths), dtype=np.int32),
        feature=feature,
        left=np.where(is_inner, np.arange(1, count + 1, dtype=np.int32), -1),
        right=right_children(is_inner, tree_sizes).astype(np.int32),
        cut=np.zeros(count, dtype=np.int32),
        missing_left=np.zeros(count, dtype=np.bool_),
        members=np.where(is_inner, bit * sets.shape[1], NO_SET),
        sets=sets.ravel(),
        value=value,
        cover=cover,
    )


@cache
def _full_tree(depth: int) -> tuple[Longs, Longs]:
    """Per node in preorder: the bit that it tests or -1, and its place counted level by level."""
    bits, places, waiting = [], [], [0]
    while waiting:
        places.append(place := waiting.pop())
        bits.append(depth - (place + 1).bit_length())
        waiting += [2 * place + 2, 2 * place + 1] * (bits[-1] >= 0)
    return np.array(bits), np.array(places)


def _level_by_level(weights: Floats) -> Floats:
    """The weights of all nodes of full trees, from those of their leaves: (trees, nodes)."""
    levels = [weights]
    while levels[0].shape[1] > 1:
        levels.insert(0, levels[0][:, ::2] + levels[0][:, 1::2])
    return np.hstack(levels)
