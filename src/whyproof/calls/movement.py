"""The probability or value that a change moves, before and after, and how that is printed."""

from typing import Any

import numpy as np

from whyproof.discrete.classifier import DiscreteModel
from whyproof.model.arrays import Floats
from whyproof.present.rules import exact
from whyproof.results.answers import Movement, outcome_text
from whyproof.settings import Settings

#: A probability or score is printed to these many digits at least, and at most.
FEWEST_DIGITS, MOST_DIGITS = 2, 9


def movement(settings: Settings, sums: Floats, prediction: Any) -> Movement:
    """For the sums of a row and of its change, which has the `prediction`.

    Of two classes it follows the second, or the one that a threshold names. Of more, the new one.
    """
    model = settings.structure("a change")
    rule, classes = model.decision, model.classes
    if classes is None:
        before, after = rule.linked(sums)[:, 0].tolist()
        return Movement(before, after, f"from {outcome_text(before)}")
    values = (rule.linked(sums) if rule.has_probability else rule.raw(sums))[:, rule.score_sums]
    at = 1 if values.shape[1] == 1 else classes.index(prediction)
    numbers = values[:, min(at, values.shape[1] - 1)].astype(np.float64)
    if isinstance(model, DiscreteModel):  # its value is the class, which is printed anyway
        return Movement(numbers.item(0), numbers.item(1), None)
    if len(classes) == 2 and rule.has_probability and settings.threshold_class == 0:
        at, numbers = 0, 1 - numbers
    what = "probability" if rule.has_probability else model.score_name
    threshold = 0.5 if settings.threshold is None else settings.threshold
    before, after = numbers.tolist()
    shown = " -> ".join(told_apart(before, after, landmarks=(threshold, 1.0)))
    return Movement(before, after, f"{what} of {exact(settings.class_name(classes[at]))}: {shown}")


def told_apart(before: float, after: float, landmarks: tuple[float, ...]) -> list[str]:
    """In the fewest digits with which neither is rounded onto or past the other, or a landmark."""
    for digits in range(FEWEST_DIGITS, MOST_DIGITS + 1):
        shown = np.array([float(f"{number:.{digits}g}") for number in (before, after)])
        sides = [np.sign(np.subtract.outer(each, landmarks)) for each in (shown, [before, after])]
        if (shown[0] != shown[1] or before == after) and (sides[0] == sides[1]).all():
            break
    return [exact(number) for number in shown.tolist()]
