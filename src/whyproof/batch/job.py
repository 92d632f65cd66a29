"""What a batch computes for each chunk of rows."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from whyproof.batch.chunks import Chunk
from whyproof.explainer import Explainer
from whyproof.model.rows import Rows

#: Rows per chunk where a row can take seconds: little is lost when a run is killed.
SLOW_CHUNK = 256

ROW_COLUMN = "row"


class Job(ABC):
    """A frozen dataclass of options. It is sent to workers, and its options are fingerprinted."""

    #: Whether a column named "id" is copied to the output without being asked for.
    copies_id: ClassVar[bool] = True
    #: Whether it proves something about each row in turn, which processes do better than threads.
    searches_rows: ClassVar[bool] = True

    @property
    def leaves_rows_out(self) -> bool:
        """Whether some rows get no line. Each of the others then has one."""
        return False

    def check(self, explainer: Explainer) -> None:  # noqa: B027 (a job may have nothing to check)
        """Refuse bad options, before any row is read."""

    def options(self) -> dict[str, Any]:
        """The arguments, by their names in the Explainer's calls."""
        return dict(vars(self))

    def chunk_rows(self, explainer: Explainer) -> int:
        """The default size of a chunk."""
        return SLOW_CHUNK

    def for_sending(self, explainer: Explainer) -> tuple[Self, Rows | None]:
        """The job and the training rows that a worker needs, without what the model never reads."""
        return self, None

    @abstractmethod
    def run(self, explainer: Explainer, chunk: Chunk) -> pa.Table:
        """The lines of the output for one chunk, with the same schema for every chunk."""

    @abstractmethod
    def conclude(self, explainer: Explainer, tables: Iterable[pa.Table]) -> object:
        """What all the chunks come to. It prints as a summary of a few lines."""


def labelled(
    chunk: Chunk, columns: Iterable[tuple[str, pa.Array]], numbered: bool, lines: int = 1
) -> pa.Table:
    """The columns of a result with `lines` lines per row, after the rows' ids and numbers."""
    named = dict(columns)
    front = {ROW_COLUMN: pa.array(np.asarray(chunk.rows.index, np.int64))} if numbered else {}
    if chunk.ids is not None:
        front[unused(chunk.ids.column_names[0], front)] = chunk.ids[0]
    each_line = np.arange(len(chunk.rows)).repeat(lines)
    front = {unused(name, named): column.take(each_line) for name, column in front.items()}
    return pa.table(front | named)


def as_names(names: Iterable[str]) -> tuple[str, ...]:
    """An argument that lists names. Anything else stands for a list of one, and is checked so."""
    return (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)


def with_plain(table: pa.Table, plain: Any) -> pa.Table:
    """The table, carrying JSON data that its job needs at the end and that is not written."""
    return table.replace_schema_metadata({"plain": json.dumps(plain)})


def plain_of(table: pa.Table) -> Any:
    """The data given to `with_plain`."""
    return json.loads(table.schema.metadata[b"plain"])


def unused(name: str, taken: Iterable[str]) -> str:
    """`name`, with underscores added while another column has it."""
    taken = set(taken)
    while name in taken:
        name += "_"
    return name


def label_array(labels: Iterable[object], classes: tuple[object, ...] | None) -> pa.Array:
    """Predictions, in a type that depends on the model alone. `None` stays missing."""
    if classes is None:
        return pa.array(labels, pa.float64())
    if len(set(map(type, classes))) == 1 and isinstance(classes[0], int | float | np.number):
        return pa.array(labels, pa.array(classes).type)
    return pa.array([None if label is None else str(label) for label in labels], pa.string())
