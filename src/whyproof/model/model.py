"""The one representation that every reader produces and every algorithm takes."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whyproof.errors import UnsupportedModel, WhyproofError, counted
from whyproof.model.arrays import Bools, Cells, Floats, Longs
from whyproof.model.decision.class_folds import CalibratedFolds
from whyproof.model.decision.combined import CombinedRule
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.encoder import Encoder
from whyproof.model.features import Feature
from whyproof.model.graphs import LEAF, Graphs, add_leaves
from whyproof.model.joint_splits import JointTrees
from whyproof.model.linear.terms import Terms
from whyproof.model.matrix_columns import SparseColumns
from whyproof.model.rows import Layout, Rows

#: Rows that walk each graph together, so that both stay in the cache.
BLOCK = 2048


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A sum of decision graphs over the cells of the user's own columns.

    Attributes
    ----------
    stored
        Its `graphs`, or the trees from which those are unfolded when a call first needs them.
    classes
        The labels, or `None` for regression.
    kind
        What the source was, for people: "XGBClassifier", "discrete classifier".
    notes
        What a user should know about how the source was read, as sentences.
    terms
        Of a linear model. If it `has_slopes`, cells do not settle its sums, and its graphs are only
        an outline. Rows then go through `sums_of`, and proofs through `linear.grid`.
    has_threshold
        Whether a wrapper or an Explainer has put a threshold in place of the estimator's own rule.
    """

    features: tuple[Feature, ...]
    layout: Layout
    stored: Graphs | JointTrees
    decision: DecisionRule
    classes: tuple[Hashable, ...] | None
    kind: str
    notes: tuple[str, ...] = ()
    terms: Terms | None = field(default=None, kw_only=True)
    has_threshold: bool = field(default=False, kw_only=True)

    @property
    def graphs(self) -> Graphs:
        """Its trees or its diagram, with tests of one feature each."""
        graphs = self.stored.unfolded if isinstance(self.stored, JointTrees) else self.stored
        if isinstance(graphs, str):
            raise UnsupportedModel(graphs)
        return graphs

    @property
    def has_graphs(self) -> bool:
        """False if its joint trees are too large to unfold."""
        return not (isinstance(self.stored, JointTrees) and isinstance(self.stored.unfolded, str))

    @property
    def joint_trees(self) -> JointTrees | None:
        """The source's own trees, where the graphs are those unfolded."""
        return self.stored if isinstance(self.stored, JointTrees) else None

    @property
    def graph_count(self) -> int:
        """The number of its graphs."""
        stored = self.stored
        return len(stored.depths if isinstance(stored, JointTrees) else stored.output)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The user's original columns."""
        return self.layout.names

    @cached_property
    def is_dropped(self) -> Bools:
        """Per feature: whether a Pipeline drops it, before or after its steps compute with it."""
        return np.zeros(len(self.features), dtype=np.bool_)

    @property
    def has_slopes(self) -> bool:
        """Whether it puts a weight on a number, so that its sums vary within a cell."""
        return self.terms is not None and len(self.terms.sloped) > 0

    @cached_property
    def has_tree_paths(self) -> bool:
        """Whether it has trees with training weights. Unfolded ones lose them among other trees."""
        if isinstance(graphs := self.stored, JointTrees):
            return True
        return self.terms is None and not np.isnan(graphs.cover[graphs.starts[:-1]]).any()

    @property
    def score_name(self) -> str:
        """What `score` gives: "prediction", "probability" or "margin"."""
        if self.decision.score_kind:
            return self.decision.score_kind
        if self.decision.is_linear and self.classes is None:
            return "prediction"
        is_probability = self.decision.is_linear and self.decision.has_probability
        return "probability" if is_probability else "margin"

    def predict(self, X: Any) -> NDArray[Any]:
        """The source's own prediction: labels for a classifier."""
        return self.predict_sums(self.sums_of(X))

    def score(self, X: Any) -> Floats:
        """The additive output: a booster's margin, or a scikit-learn forest's probability.

        Its shape is (rows,) for regression, for the second of two classes, and for a discrete
        classifier's numeric class, which is its own score. Otherwise it is (rows, classes). A
        calibrated model has the score of the model inside, and an average that of its members.
        """
        return self.score_sums(self.sums_of(X))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a discrete classifier as JSON."""
        raise WhyproofError(
            f"only discrete classifiers can be saved; save the {self.kind} with its library."
        )

    def with_threshold(self, threshold: float) -> Self:
        """Predict the second of two classes where its probability exceeds this."""
        if self.classes is None or len(self.classes) != 2:
            raise WhyproofError("threshold needs a classifier with two classes; leave it out.")
        return replace(self, decision=self.decision.with_threshold(threshold))

    def encode(self, X: Any) -> Cells:
        """The cells of the rows."""
        return self._encoder.encode(self.layout.rows(X))

    def encode_blocks(self, rows: Rows) -> Iterator[Cells]:
        """`encode`, in blocks of rows where a sparse matrix would take too much memory at once."""
        return self._encoder.blocks(rows)

    def encode_columns(self, rows: Rows) -> Iterator[Cells]:
        """`encode`, one feature at a time."""
        return self._encoder.columns(rows)

    def row_blocks(self, rows: Rows) -> Iterator[Rows]:
        """The rows, for a sparse matrix in blocks whose cells are cheap to hold all at once."""
        is_sparse = isinstance(rows.columns, SparseColumns)
        size = len(next(self.encode_blocks(rows))) if is_sparse else len(rows)  # names a bad value
        if size == len(rows):
            return iter([rows])
        return (rows.take(slice(start, start + size)) for start in range(0, len(rows), size))

    def sums_of(self, X: Any) -> Floats:
        """The sums of the rows, for a model of any kind."""
        rows = self.layout.rows(X)
        if not self.has_slopes:
            return np.concatenate([*map(self.sums, self.encode_blocks(rows))])
        sums = np.tile(self.decision.start, (len(rows), 1))
        for terms in self.term_columns(rows):
            sums += terms
        return sums

    def term_columns(self, rows: Rows) -> Iterator[Floats]:
        """Of a linear model: each feature's terms for the rows, as (rows, sums)."""
        assert self.terms is not None
        return self.terms.columns(self.features, rows, self.encode_columns(rows))

    def row_keys(self, rows: Rows) -> NDArray[Any]:
        """Whole numbers, (rows, features), that are equal only for values with the same effect."""
        cells = self.encode(rows)
        if self.terms is None:
            return cells
        keys, numbers = cells.astype(np.int64), self.terms.numbers(self.features, rows)
        for at, column in zip(self.terms.sloped.tolist(), numbers, strict=True):
            keys[:, at] = np.where(np.isnan(column), np.nan, column + 0.0).view(np.int64)
        return keys

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.features)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes as the array from which `predict` takes them."""
        return pd.Index(self.classes, tupleize_cols=False).to_numpy()

    @cached_property
    def is_tested(self) -> Bools:
        """Per feature: whether some node, or some split of joint trees, tests it."""
        tested = np.zeros(len(self.features) + 1, dtype=np.bool_)
        # Leaves mark the spare last entry.
        tested[self.joint_trees.features if self.joint_trees else self.graphs.feature] = True
        return tested[:LEAF]

    def only_tested(self) -> tuple["Model", Longs]:
        """The model of the features that some node tests, or else of one, and their positions."""
        self._refuse_slopes()
        kept = np.flatnonzero(self.is_tested) if self.is_tested.any() else np.arange(1)
        if len(kept) == len(self.features):
            return self, kept
        numbers = np.append(self.is_tested.cumsum() - 1, LEAF).astype(self.graphs.feature.dtype)
        features = tuple(self.features[at] for at in kept.tolist())
        layout = Layout(tuple(self.feature_names[at] for at in kept.tolist()))
        graphs = self.graphs._replace(feature=numbers[self.graphs.feature])
        return replace(self, features=features, layout=layout, stored=graphs, terms=None), kept

    def sums(self, cells: Cells) -> Floats:
        """Each row's sums of leaves, bit for bit as the source adds them."""
        self._refuse_slopes()
        sums = np.tile(self.decision.start, (len(cells), 1))
        self._add_leaves(cells, sums)
        return sums

    def _add_leaves(self, cells: Cells, sums: Floats) -> None:
        for start in range(0, len(cells), BLOCK):
            block = slice(start, start + BLOCK)
            if isinstance(self.stored, JointTrees):
                self.stored.add_leaves(cells[block], sums[block])
            else:
                for run, single in self.runs:
                    add_leaves(run, single, cells[block], sums[block])

    def _refuse_slopes(self) -> None:
        if self.has_slopes:
            raise WhyproofError(
                f"this {self.kind} puts weights on numbers, and this call needs a model with "
                "finitely many cells; bin its numeric columns."
            )

    @cached_property
    def runs(self) -> list[tuple[Graphs, bool]]:
        """The graphs in runs that add in one precision, and whether that is float32."""
        graphs, singles = self.graphs, self.decision.single_sums[self.graphs.output]
        ends = [0, *(1 + np.flatnonzero(np.diff(singles))).tolist(), len(singles)]
        return [
            (
                graphs._replace(starts=graphs.starts[a : b + 1], output=graphs.output[a:b]),
                bool(singles[a]),
            )
            for a, b in pairwise(ends)
        ]

    @cached_property
    def of_score(self) -> "Model | None":
        """A model whose only task is `score` as a plain sum of leaves, if the score is one."""
        if isinstance(self.decision, CalibratedFolds):
            return self._of_fold_scores(*self.decision.score_line)
        if not isinstance(self.decision, CombinedRule):
            return self
        if (line := self.decision.score.affine(np.ones(len(self.decision.start)))) is None:
            return None
        size = float(abs(line.weights).max()) or 1.0
        shares, stored = line.weights / size, self.stored
        start = np.array([shares @ self.decision.start])
        rule = DecisionRule(Criterion.REGRESSION, start, divisor=1 / size, bias=line.offset)
        if isinstance(stored, JointTrees):
            value = (shares * stored.value).sum(axis=1, keepdims=True)
            stored = replace(stored, value=value, unfold=partial(self._graphs_of_one_sum, shares))
        else:
            stored = self._graphs_of_one_sum(shares)
        return replace(self, stored=stored, decision=rule, classes=None)

    def _of_fold_scores(self, weights: Floats, offsets: Floats) -> "Model":
        """Each of its trees adds to one sum, and that to one class."""
        graphs = self.graphs
        shares = weights.sum(axis=0)[graphs.output].repeat(np.diff(graphs.starts))
        output = weights.argmax(axis=0)[graphs.output].astype(np.int32)
        rule = DecisionRule(Criterion.MAXIMUM, weights @ self.decision.start, bias=offsets)
        stored = graphs._replace(output=output, value=graphs.value * shares[:, None])
        return replace(self, stored=stored, decision=rule)

    def _graphs_of_one_sum(self, shares: Floats) -> Graphs:
        graphs = self.graphs
        sums = graphs.output[:, None] + np.arange(graphs.value.shape[1])
        terms = shares[sums].repeat(np.diff(graphs.starts), axis=0) * graphs.value
        value = terms.sum(axis=1, keepdims=True)
        return graphs._replace(output=np.zeros_like(graphs.output), value=value)

    def score_sums(self, sums: Floats) -> Floats:
        """`score` for rows with these sums."""
        scores = self.decision.raw(sums)[:, self.decision.score_sums]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_cells(self, cells: Cells) -> NDArray[Any]:
        """`predict` for rows that are encoded already."""
        return self.predict_sums(self.sums(cells))

    def predict_sums(self, sums: Floats) -> NDArray[Any]:
        """`predict` for rows with these sums."""
        if self.decision.criterion is Criterion.REGRESSION:
            return self.decision.linked(sums)[:, 0]
        return self.labels[self.decision.decide(sums)]

    def frame(self, columns: Sequence[Sequence[Any]]) -> pd.DataFrame:
        """One sequence of values per feature, as a frame that the source accepts."""
        pairs = zip(self.features, columns, strict=True)
        frame = pd.DataFrame({feature.name: feature.column(values) for feature, values in pairs})
        return self.layout.labelled(frame)

    def __repr__(self) -> str:
        task = "regression" if self.classes is None else f"{len(self.classes)} classes"
        shape = counted(self.graph_count, "graph") if self.terms is None else "linear"
        return f"<Model {self.kind}: {len(self.features)} features, {shape}, {task}>"
