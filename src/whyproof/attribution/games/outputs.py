"""The quantity that is explained: a model's score, probability or label.

`model_output` is the one place where attribution asks what kind of model it has. Everything else
asks the `ModelOutput` what it offers.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from numbers import Real

import numpy as np

from whyproof.attribution.games.black_box_mixer import BlackBoxMixer
from whyproof.attribution.games.graph_mixer import GraphMixer
from whyproof.attribution.games.joint_mixer import JointMixer
from whyproof.attribution.games.term_mixer import SlopeMixer, TermMixer
from whyproof.attribution.mixers import Mixer
from whyproof.discrete.classifier import DiscreteModel
from whyproof.errors import WhyproofError, listing
from whyproof.model.arrays import Floats
from whyproof.model.blackbox import BlackBox
from whyproof.model.decision.rule import Criterion, DecisionRule
from whyproof.model.graphs import LEAF
from whyproof.model.linear.grid import require_finite
from whyproof.model.linear.slopes import SlopedModel, sloped_features, sloped_numbers
from whyproof.model.model import Model
from whyproof.model.rows import Rows
from whyproof.settings import Settings

OUTPUTS = ("score", "probability", "label")


class ModelOutput(ABC):
    """The output of `settings.model` that has this `name`."""

    method: str  # the black box's method that gives it, or the quantity that it is in a model
    targets: Sequence[Sequence[Hashable]]  # the classes of each of the model's targets
    has_probability: bool  # whether the model has that output
    is_black_box = is_discrete = False
    linear_model: Model | None = None  # the model, if it is linear or its members weigh numbers
    has_cells = True  # whether the cells of a mixer are the model's, whatever the stand-ins
    is_nominal = False  # whether classes are mere names, even if they are numbers
    is_score = False  # whether it equals the sum of the model's own leaves
    shares_nodes = False  # whether the model is a diagram that is no tree

    def __init__(self, settings: Settings, name: str) -> None:
        self.settings, self.name = settings, name

    @abstractmethod
    def evaluate(self, rows: Rows) -> Floats:
        """The output of the rows, bit for bit as the source gives it: shape (rows, k)."""

    @abstractmethod
    def mixer(self, stand_ins: Rows | None) -> Mixer:
        """What evaluates it on mixes. A black box must be given the rows that will stand in."""

    @property
    def sum_of_leaves(self) -> Model | None:
        """A model whose score is this output, or `None` if it is no sum of leaves."""
        return None

    @property
    def label_span(self) -> float:
        """The largest change of a label, or 0 for any other output."""
        targets = self.targets if self.name == "label" else ()
        return max((float(np.ptp(self._label_values(each))) for each in targets), default=0.0)

    def labels(self, count: int) -> tuple[Hashable, ...]:
        """The names of its `count` columns: the classes, or else their numbers.

        Of several targets, one that has a column per class names them as in "0=red".
        """
        if len(self.targets) == 1 and len(self.targets[0]) == count:
            return tuple(self.targets[0])
        names: list[Hashable] = []
        for at, classes in enumerate(self.targets):
            is_single = len(classes) <= 2 or (self.name == "label" and _are_numbers(classes))
            names += [str(at)] if is_single else [f"{at}={label}" for label in classes]
        return tuple(names if len(self.targets) < len(names) == count else range(count))

    def _label_values(self, classes: Sequence[Hashable]) -> Floats:
        """Each class as its number, or text and nominal classes as indicators: (classes, k)."""
        if _are_numbers(classes) and not self.is_nominal:
            return np.array(classes, dtype=np.float64)[:, None]
        return np.eye(len(classes))[:, int(len(classes) == 2) :]


class _TreesOutput(ModelOutput):
    def __init__(self, settings: Settings, name: str, model: Model) -> None:
        super().__init__(settings, name)
        self._model, decision = model, model.decision
        self.targets = () if model.classes is None else (model.classes,)
        has_numeric_class = decision.criterion is Criterion.NUMERIC_CLASS
        self.has_probability = (
            decision.has_probability and bool(self.targets) and not has_numeric_class
        )
        self.is_score = name == "score" or (name == "probability" and decision.is_linear)
        self.is_score &= model.of_score is not None
        self.method = model.score_name if name == "score" else name

    def evaluate(self, rows: Rows) -> Floats:
        return self._of_sums(self._model.sums_of(rows))

    def mixer(self, stand_ins: Rows | None) -> Mixer:
        kind = GraphMixer if self._model.has_graphs else JointMixer
        return kind(self._model, self._of_sums, is_label=self.name == "label")

    @cached_property
    def sum_of_leaves(self) -> Model | None:
        model, decision = self._model, self._model.decision
        if self.is_score:
            return model.of_score
        if model.graph_count != 1 or not model.has_graphs:
            return None
        if (graphs := model.graphs).value.shape[1] != len(decision.start):
            return None
        # Any output of a single tree is a value of its leaves.
        precision = np.float32 if decision.single else np.float64
        sums = decision.start.astype(precision) + graphs.value.astype(precision)
        values = self._of_sums(sums.astype(np.float64))
        values[graphs.feature != LEAF] = 0
        decision = DecisionRule(Criterion.REGRESSION, np.zeros(values.shape[1]))
        return replace(model, stored=graphs._replace(value=values), decision=decision, classes=None)

    def _of_sums(self, sums: Floats) -> Floats:
        decision = self._model.decision
        if self.name == "label":
            return self._label_values(self.targets[0])[decision.decide(sums)]
        values = decision.raw(sums) if self.name == "score" else decision.linked(sums)
        return np.ascontiguousarray(values[:, decision.score_sums], dtype=np.float64)


class _DiscreteOutput(_TreesOutput):
    is_discrete = True

    def __init__(self, settings: Settings, name: str, model: DiscreteModel) -> None:
        super().__init__(settings, name, model)
        self.method, self.shares_nodes = "label", not model.diagram.is_tree
        self.is_score |= name == "label"


class _LinearOutput(_TreesOutput):
    has_cells, sum_of_leaves = False, None

    def __init__(self, settings: Settings, name: str, model: Model) -> None:
        super().__init__(settings, name, model)
        self.linear_model = model

    def mixer(self, stand_ins: Rows | None) -> Mixer:
        """Without stand-ins, the numbers of a sloped feature are those of its finite domain."""
        model = self._model
        if stand_ins is None:
            require_finite(model, self.settings.domain, "Uniform")
            sloped = (self.settings.domain[at] for at in sloped_features(model))
            numbers = [np.append(each.numbers(), [np.nan] * each.missing) for each in sloped]
        else:
            next(model.encode_blocks(stand_ins))  # it names a bad value
            numbers = list(map(np.unique, sloped_numbers(model, stand_ins)))
        if isinstance(model, SlopedModel):
            return SlopeMixer(model, self._of_sums, self.name == "label", numbers)
        return TermMixer(model, self._of_sums, self.name == "label", numbers)


class _BlackBoxOutput(ModelOutput):
    is_black_box, has_cells = True, False

    def __init__(self, settings: Settings, name: str, box: BlackBox) -> None:
        super().__init__(settings, name)
        if name == "score" and box.has_only_labels:
            raise WhyproofError(
                f"this {box.kind} gives only labels, and no score behind them; use output='label', "
                "or pass a function of a frame that returns the numbers to explain."
            )
        self._box, self.targets, self.is_nominal = box, box.scoring.targets, box.scoring.is_nominal
        self.method, self.has_probability = box.method_for(name), box.has_probability

    def evaluate(self, rows: Rows) -> Floats:
        if self.name == "label":
            pairs = zip(self.targets, self._box.decide(rows).T, strict=True)
            return np.hstack([self._label_values(classes)[at] for classes, at in pairs])
        return self._box.scores(rows) if self.name == "score" else self._box.probabilities(rows)

    def mixer(self, stand_ins: Rows | None) -> Mixer:
        assert stand_ins is not None
        assert self.settings.data is not None
        return BlackBoxMixer(self.evaluate, stand_ins, self.settings.data)

    def labels(self, count: int) -> tuple[Hashable, ...]:
        if self._box.scoring.is_pairwise and self.name == "score":
            return tuple(f"{a} against {b}" for a, b in combinations(self.targets[0], 2))
        return super().labels(count)


def model_output(settings: Settings, name: str) -> ModelOutput:
    """The `output` argument, if the model has that output."""
    if not isinstance(name, str) or name not in OUTPUTS:
        raise WhyproofError(f"output is {name!r}; choose 'score', 'probability' or 'label'.")
    model = settings.model
    output: ModelOutput
    if isinstance(model, BlackBox):
        output = _BlackBoxOutput(settings, name, model)
    elif isinstance(model, DiscreteModel):
        output = _DiscreteOutput(settings, name, model)
    elif model.terms is not None or model.has_slopes:
        output = _LinearOutput(settings, name, model)
    else:
        output = _TreesOutput(settings, name, model)
    if name == "probability" and not output.has_probability:
        raise WhyproofError(f"this {model.kind} gives no probabilities; use output='score'.")
    if name == "label" and not output.targets:
        remedy = ", or give the Explainer a threshold" if output.has_probability else ""
        raise WhyproofError(f"this {model.kind} has no classes; use output='score'{remedy}.")
    return output


def output_position(labels: Sequence[Hashable], target: Hashable) -> int:
    """Which output belongs to the class `target`."""
    if len(labels) == 1:
        raise WhyproofError(
            "there is a single output, so no class can be chosen; leave target out, and do not "
            "call for_class. Of two classes it is the second's, and the first's has the other sign."
        )
    if target not in labels:
        raise WhyproofError(f"target is {target!r}; choose from {listing(labels)}.")
    return labels.index(target)


def _are_numbers(classes: Sequence[Hashable]) -> bool:
    return all(isinstance(label, Real | np.bool_) for label in classes)
