"""What stands in for the features that are not yet known, as users state it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Uniform:
    """Unknown features are independent and uniform over their values.

    It needs a finite domain, and is the default for discrete classifiers.
    """


@dataclass(frozen=True)
class TreePath:
    """At a test of an unknown feature, the branches are averaged by their training weight.

    It applies to the additive score of trained trees, for which it is the default, as in XGBoost
    and shap. Branches count equally where a node has no weight.
    """


@dataclass(frozen=True, eq=False, repr=False)
class _FromRows:
    rows: Any = None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other)["rows"] is self.rows

    def __hash__(self) -> int:
        return hash((type(self), id(self.rows)))

    def __repr__(self) -> str:
        if self.rows is None:
            return f"{type(self).__name__}()"
        count = 1 if is_one_row(self.rows) else getattr(self.rows, "shape", None) or len(self.rows)
        count = count[0] if isinstance(count, tuple) else count
        return f"{type(self).__name__}({count:,} row{'s' * (count != 1)})"


class Background(_FromRows):
    """Unknown features come together from one background row, averaged over all the rows.

    It applies to every model and output.

    Parameters
    ----------
    rows
        By default the explainer's `data`. A single row is a baseline.
    """


class Independent(_FromRows):
    """Each unknown feature is drawn on its own from its column of `rows`.

    It applies to every model and output.

    Parameters
    ----------
    rows
        By default the explainer's `data`.
    """


Reference = Uniform | TreePath | Background | Independent


def is_one_row(rows: Any) -> bool:
    """Whether this is a Series, a dict or a flat sequence, and no table."""
    if isinstance(rows, list | tuple):
        return bool(rows) and (isinstance(rows[0], str) or not hasattr(rows[0], "__len__"))
    return isinstance(rows, dict) or len(getattr(rows, "shape", ())) == 1
