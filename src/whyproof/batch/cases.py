"""What the jobs about reason codes share: scores that are given or computed, groups, and `only`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from whyproof.batch.attributions import AttributeJob
from whyproof.batch.chunks import Chunk
from whyproof.batch.job import SLOW_CHUNK, Job
from whyproof.errors import WhyproofError, check_count
from whyproof.explainer import Explainer, Groups
from whyproof.model.model import Model
from whyproof.model.rows import Rows

#: How many codes a row has, unless `top` is given.
DEFAULT_TOP = 4
#: A model of few nodes answers fast, and its rows repeat: a chunk has this many rows times nodes.
CHUNK_NODES, LARGEST_CHUNK = 1 << 18, 1 << 13


@dataclass(frozen=True)
class CaseJob(Job):
    """A job on the chunk's given scores, or on those that `values` computes for the `groups`."""

    top: int
    groups: Groups
    only: Hashable
    values: AttributeJob
    never: tuple[str, ...]

    @property
    def leaves_rows_out(self) -> bool:
        """Those with another prediction than `only`."""
        return self.only is not None

    def options(self) -> dict[str, Any]:
        """Its own arguments, and those of `attribute`."""
        own = {name: value for name, value in vars(self).items() if name != "values"}
        return self.values.options() | own

    def check(self, explainer: Explainer) -> None:
        """`top`, `never`, `only`, and that there can be proofs."""
        check_count("top", self.top, 1)
        grouping = explainer._settings.grouping(self.groups)
        explainer._reasoner.prepare(grouping)
        grouping.chosen(self.never, explainer.model.layout, "never")
        if self.only is not None:
            explainer._settings.class_position(self.only, "only")

    def chunk_rows(self, explainer: Explainer) -> int:
        """Larger chunks for a small model."""
        model = explainer.model
        if not isinstance(model, Model) or self.values.output != "score":
            return SLOW_CHUNK
        return int(
            np.clip(CHUNK_NODES // (len(model.graphs.feature) + 1), SLOW_CHUNK, LARGEST_CHUNK)
        )

    def for_sending(self, explainer: Explainer) -> tuple[Self, Rows | None]:
        """The training rows go along, since strength is measured on them."""
        return replace(self, values=self.values.for_sending(explainer)[0]), explainer.data

    def scored_rows(self, explainer: Explainer, chunk: Chunk) -> tuple[Rows, Any]:
        """The `X` and the `attribution` of a call. No scores are computed for rows left out."""
        if self.values == AttributeJob():
            return chunk.rows, chunk.attribution
        rows, settings = chunk.rows, explainer._settings
        if self.only is not None:
            label = settings.class_names.label(self.only)
            rows = rows.take(np.flatnonzero(settings.model.predict(rows) == label))
        return rows, explainer.attribute(rows, **replace(self.values, groups=self.groups).options())


def computed_unless(given: Any, options: Mapping[str, Any]) -> AttributeJob:
    """How scores are computed. With `given` scores or codes, there may be no such options."""
    values = AttributeJob(**options)
    if given is not None and values != AttributeJob():
        raise WhyproofError(
            "the attributions or codes are given, so options for computing attributions do not "
            "apply; leave out one or the other."
        )
    return values


def groups_of(explainer: Explainer, attribution: Any, groups: Groups) -> Groups:
    """The checked groups, by default those of an attribution, which its chunks no longer hold."""
    return dict(explainer._auditor.reader.grouping(attribution, groups).groups) or None
