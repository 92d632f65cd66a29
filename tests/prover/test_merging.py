"""Merged trees, against the score of every point."""

import itertools

import numpy as np
import pytest

from made_models import random_model
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.prover import merging
from whyproof.prover.box import NONE
from whyproof.prover.leaf_masks import build_masks
from whyproof.prover.prover import Prover
from whyproof.prover.pruning import PrunedTrees
from whyproof.runtime.deadline import Deadline

RULE = DecisionRule(Criterion.THRESHOLD, np.zeros(1))


def score_of(masks, cells):
    """The best leaf of each tree that all its pairs admit, at one of the masks' cells a column."""
    total = masks.constant
    for tree in masks.trees:
        met = -1
        for pair in masks.pairs[tree["pair"] : tree["pair_end"]]:
            borders = masks.borders[pair["border"] :][: pair["segments"]]
            first = pair["mask"] + borders.searchsorted(cells[pair["feature"]], "right") - 1
            words = masks.bits[first :: pair["segments"] + 1][: tree["words"]]
            met &= int.from_bytes(words.tobytes(), "little")
        total += masks.leaves["score"][tree["leaf"] + (met & -met).bit_length() - 1]
    return total


@pytest.mark.kernels
@pytest.mark.parametrize(("seed", "entries"), [(0, 1024), (1, 1024), (2, 12)])
def test_every_point_keeps_its_score(seed, entries, monkeypatch):
    monkeypatch.setattr(merging, "TABLE_ENTRIES", entries)
    monkeypatch.setattr(merging, "TREES_PER_TABLE", 1)
    rng, sizes = np.random.default_rng(seed), [6, 5, 4, 4]
    model = random_model(rng, RULE, lambda size: rng.normal(size=size), sizes, 25, 4, 1)
    prover = Prover(model)
    [(_, scores)] = prover.query(RULE.class_goal(1, inside=True)).objectives()
    box = prover.space.everything.without_missing() if seed else prover.space.everything
    masks = build_masks(PrunedTrees(scores, box, Deadline(None)), np.full(4, seed < 2))
    tables = merging.merged(masks)
    assert len(tables.trees) < len(masks.trees)
    own = [
        [c for c in range(a, b) if masks.cells[c] != NONE] for a, b, *_ in masks.columns.tolist()
    ]
    for cells in itertools.product(*own):
        assert score_of(tables, cells) == score_of(masks, cells)
