"""The result of `Explainer.importance`."""

from collections.abc import Iterable

from whyproof.present.notebook import Section, Table, notebook_html


class Importance(dict[str, float]):
    """A score for each feature, in column order. It is a dict that also knows its `measure`."""

    def __init__(self, scores: Iterable[tuple[str, float]] = (), measure: str = "") -> None:
        super().__init__(scores)
        self.measure = measure

    def _repr_html_(self) -> str:
        scored = sorted((each for each in self.items() if each[1]), key=lambda each: -each[1])
        zeros = [name for name, score in self.items() if not score]
        title = f"Importance by {self.measure}, from the row's proved reasons"
        return notebook_html(
            Section(
                "computed", title, Table(["Feature", "Score"], scored + [(zeros, 0)] * bool(zeros))
            )
        )
