"""The result of `Explainer.strength`."""

from typing import Any, Self

from whyproof.present.notebook import Section, Table, notebook_html


class Strength(float):
    """A share of comparison rows. It is a number that also says what it was measured on.

    Attributes
    ----------
    agreeing, rows
        The mixed rows that get the row's prediction, and all of them.
    comparison
        Which rows those are, in words.
    """

    agreeing: int
    rows: int
    comparison: str

    def __new__(cls, agreeing: int, rows: int, comparison: str) -> Self:
        """The share `agreeing / rows`."""
        strength = super().__new__(cls, agreeing / rows)
        strength.agreeing, strength.rows, strength.comparison = agreeing, rows, comparison
        return strength

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.agreeing, self.rows, self.comparison)

    def __str__(self) -> str:
        return repr(float(self))

    def __repr__(self) -> str:
        return f"{self} (measured on {self.comparison})"

    def _repr_html_(self) -> str:
        line = float(self), f"{self.agreeing:,} of {self.rows:,}"
        table = Table(["Strength", "Rows that get the prediction"], [line])
        return notebook_html(Section("measured", f"On {self.comparison}", table))
