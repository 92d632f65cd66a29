"""A job on many rows: in chunks, on this machine or a cluster, and able to resume."""

import threading
from collections.abc import Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from whyproof import __version__
from whyproof.batch.attributions import AttributeJob
from whyproof.batch.audits import AuditJob
from whyproof.batch.cases import DEFAULT_TOP, LARGEST_CHUNK, CaseJob, computed_unless, groups_of
from whyproof.batch.chunks import BLOCK_ROWS, Chunk, FileRows, MemoryRows, as_file
from whyproof.batch.flips import FlipsJob
from whyproof.batch.given import with_given
from whyproof.batch.given_codes import GivenCodes, read_codes
from whyproof.batch.interactions import InteractionsJob
from whyproof.batch.job import SLOW_CHUNK, Job, as_names
from whyproof.batch.manifest import explainer_fingerprints
from whyproof.batch.output import check_outputs, check_report, write_tables, writer_for
from whyproof.batch.parts import Parts, open_parts
from whyproof.batch.processes import run_here
from whyproof.batch.reason_codes import CodesJob
from whyproof.batch.reasons import WhyJob
from whyproof.batch.recourse import RecourseJob
from whyproof.errors import WhyproofError, check_count
from whyproof.explainer import Explainer, Groups
from whyproof.model.privacy import only_read_columns
from whyproof.results.audit import Audit
from whyproof.results.check import Check, recorded
from whyproof.runtime.fingerprint import file_hash, fingerprint
from whyproof.runtime.progress import PATIENCE, Progress

Out = str | PathLike[str] | None

#: Searches are shared out in about so many chunks, if those have at least so many rows.
EVEN_CHUNKS, LEAST_CHUNK = 32, 32


@dataclass(frozen=True)
class Outcome:
    """What a batch did.

    Attributes
    ----------
    rows, resumed_rows
        How many rows there are, and how many of them an earlier run had finished.
    summary
        The result in a few lines.
    notes
        What a user should know about how the rows were read.
    frame
        Attributions, interactions, reasons, options or codes, if no file was named for them.
    audit
        For an audit: that of all the rows.
    left_out
        How many of the rows have another prediction than `only`, and so no line.
    """

    rows: int
    resumed_rows: int
    summary: str
    notes: tuple[str, ...]
    frame: pd.DataFrame | None = None
    audit: Audit | None = None
    left_out: int = 0


class Batch:
    """Attributions, reasons, recourse, codes or an audit for every row of a file or a frame.

    An output appears whole or not at all. Its name ends in .csv, .jsonl or .parquet.

    Parameters
    ----------
    X
        A path, a `DataFile`, or rows in memory. A file is streamed.
    id_column
        A column to copy to the output. All but `attribute` copy one named "id" by default.
    limit
        Take only the first so many rows.
    resume
        Keep the chunks that a stopped run with the same output has finished.
    client
        A Dask client, or a scheduler's address. By default this machine does the work.
    chunk_rows
        Rows computed and saved at a time. It can change the last digits of an attribution.
    """

    def __init__(
        self,
        explainer: Explainer,
        X: Any,
        *,
        id_column: str | None = None,
        limit: int | None = None,
        resume: bool = False,
        client: Any = None,
        chunk_rows: int | None = None,
    ) -> None:
        for name, count in ("limit", limit), ("chunk_rows", chunk_rows):
            if count is not None:
                check_count(name, count, 1)
        self._explainer, self._resume, self._client = explainer, resume, client
        self._id_column, self._limit, self._chunk_rows = id_column, limit, chunk_rows
        self._rows: FileRows | MemoryRows
        if (file := as_file(X)) is None:
            self._rows = MemoryRows(X, explainer.model.layout, id_column, limit)
        else:
            self._rows = FileRows(file, explainer, id_column, limit)

    def attribute(self, out: Out = None, **options: Any) -> Outcome:
        """Each row's values, then `base_value`. `options` are those of `Explainer.attribute`."""
        return self._run(AttributeJob(**options), out)

    def interactions(self, out: Out = None, **options: Any) -> Outcome:
        """A line for each row and feature. `options` are those of `Explainer.interactions`."""
        job = InteractionsJob(**options)
        if out is None:
            job.request(self._explainer).check_size(self._rows.count)
        return self._run(job, out)

    def why(
        self,
        out: Out = None,
        *,
        smallest: bool = False,
        costs: Mapping[str, float] | None = None,
        keep: Iterable[str] = (),
        target: Hashable = None,
        within: int | None = None,
        groups: Groups = None,
        size: int = 4,
        precision: float = 0.95,
    ) -> Outcome:
        """A reason, a contrast and, with data, a rule of thumb for each row.

        The arguments are those of `Explainer.why_not` and `Explainer.rule_of_thumb`.
        """
        job = WhyJob(smallest, costs, as_names(keep), target, within, groups, size, precision)
        return self._run(job, out)

    def recourse(self, out: Out = None, **options: Any) -> Outcome:
        """A line for each option of each row. `options` are those of `Explainer.recourse`."""
        return self._run(RecourseJob.of(self._explainer, **options), out)

    def flips(self, out: Out = None, *, features: Iterable[str], by: str | None = None) -> Outcome:
        """Each row's `Explainer.flips`. The summary has its rate by the values of a column."""
        if not isinstance(by, Hashable):
            raise WhyproofError("by must name a column; add its values to the rows as one.")
        job = FlipsJob(as_names(features), by)
        if by is not None and not job.is_by_feature(self._explainer):
            job = replace(job, outside_values=self._rows.texts(by))
        return self._run(job, out)

    def reason_codes(
        self,
        out: Out = None,
        *,
        attribution: Any = None,
        top: int = DEFAULT_TOP,
        groups: Groups = None,
        never: Iterable[str] = (),
        only: Hashable = None,
        details: Any = None,
        **options: Any,
    ) -> Outcome:
        """Each row's codes, as from `Explainer.reason_codes`.

        `attribution` and `options` are as for `audit`.
        """
        job = CodesJob.of(
            self._explainer, attribution, top, groups, only, never, details, **options
        )
        return self._run(job, out, attribution)

    def audit(
        self,
        out: Out = None,
        *,
        attribution: Any = None,
        top: int | None = None,
        codes: Any = None,
        groups: Groups = None,
        never: Iterable[str] = (),
        only: Hashable = None,
        thorough: bool = False,
        report: Out = None,
        checks: Iterable[Check] = (),
        files: Mapping[str, str | PathLike[str]] | None = None,
        **options: Any,
    ) -> Outcome:
        """Each row's findings, with the arguments of `Explainer.audit`.

        Parameters
        ----------
        attribution, codes
            The values or the codes to check: a path, a `DataFile`, or what `Explainer.audit` takes.
        top
            By default 4 or, for a file of codes, its number of code columns.
        report
            An HTML file to write too.
        checks
            As for `Audit.with_checks`.
        files
            More files whose names and hashes the audit records, by their use: `{"model": path}`.
        options
            Without `attribution` or `codes`: those of `Explainer.attribute`, for the values.
        """
        if codes is not None and attribution is not None:
            raise WhyproofError("audit takes an attribution or codes, not both; leave one out.")
        checks = tuple(checks) if isinstance(checks, Iterable) else (checks,)
        if checks:  # those of another model are refused before any work
            recorded(checks, self._explainer._checker._subject)
        cited, sent = DEFAULT_TOP if top is None else top, None
        values = computed_unless(attribution if codes is None else codes, options)
        groups = groups_of(self._explainer, attribution, groups)
        job = AuditJob(cited, groups, only, values, as_names(never), bool(thorough))
        paths = {
            **(files or {}),
            "data": self._rows.path,
            "scores": _path(attribution),
            "codes": _path(codes),
        }
        read = {use: Path(path) for use, path in paths.items() if path is not None}
        self._checked_outputs(out, report, read.values())
        if codes is not None:
            job.check(self._explainer)
            most = top if "codes" in read else cited
            sent = read_codes(self._explainer, _opened(codes), self._rows, groups, only, most)
            job = replace(job, only=sent.only, top=top or sent.columns or cited)
        job = replace(job, files=tuple((use, p.name, file_hash(p)) for use, p in read.items()))
        return self._run(job, out, attribution, report, sent, checks)

    def _run(
        self,
        job: Job,
        out: Out,
        scores: Any = None,
        report: Out = None,
        sent: GivenCodes | None = None,
        checks: tuple[Check, ...] = (),
    ) -> Outcome:
        anchor = self._checked_outputs(out, report, [_path(scores)])
        job.check(self._explainer)
        scores, size = _opened(scores), self._chunk_rows or self._default_chunk_rows(job)
        count, chunks = self._rows.count, self._rows.chunks(size, job.copies_id)
        if scores is not None:
            chunks = with_given(self._explainer, scores, self._rows, size, job.options()["groups"])
        if sent is not None:
            chunks = sent.attach(chunks)
        model = self._explainer.model
        chunks = (replace(chunk, rows=only_read_columns(model, chunk.rows)) for chunk in chunks)
        starts = range(0, max(count, 1), size)
        store: AbstractContextManager[Parts | dict[int, pa.Table]] = (
            nullcontext({})
            if anchor is None
            else open_parts(anchor, self._manifest(job, scores, sent, size), self._resume)
        )
        with store as parts:
            resumed = sum(min(size, count - start) for start in starts if start in parts)
            self._compute(job, chunks, parts, count - resumed if len(starts) > 1 else None)
            lines, frame = (parts[start].replace_schema_metadata() for start in starts), None
            if out is not None:
                write_tables(Path(out), lines)
            elif not isinstance(job, AuditJob):
                frame = pa.concat_tables(lines).to_pandas()
            result = job.conclude(self._explainer, (parts[start] for start in starts))
            result = result.with_checks(checks) if isinstance(result, Audit) else result
            audit = result if isinstance(result, Audit) else None
            if audit is not None and report is not None:
                audit.to_html(report)
            kept = sum(len(parts[start]) for start in starts) if job.leaves_rows_out else count
            notes = (*self._rows.notes, *(sent.notes if sent else ()))
            return Outcome(count, resumed, str(result), notes, frame, audit, count - kept)

    def _default_chunk_rows(self, job: Job) -> int:
        """The job's size, but smaller where processes would not end together with so few chunks.

        Under `only`, a chunk grows until it keeps about as many rows as it would without. Otherwise
        its fixed cost would outweigh its few rows, and leave threads idle.
        """
        size = job.chunk_rows(self._explainer)
        if job.searches_rows and size == SLOW_CHUNK < self._rows.count:
            size = min(max(self._rows.count // EVEN_CHUNKS, LEAST_CHUNK), size)
        if not isinstance(job, CaseJob) or job.only is None or self._rows.count <= size:
            return size
        rows = next(self._rows.chunks(BLOCK_ROWS, default_id=False)).rows
        label = self._explainer._settings.class_names.label(job.only)
        kept = self._explainer.model.predict(rows).tolist().count(label)
        return min(size * (len(rows) // max(kept, 1)), LARGEST_CHUNK)

    def _checked_outputs(self, out: Out, report: Out, read: Iterable[Path | None]) -> Path | None:
        """The output beside which finished chunks are kept."""
        out, report = (None if path is None else Path(path) for path in (out, report))
        check_outputs([out, report], [self._rows.path, *read])
        if out is not None:
            writer_for(out)
        if report is not None:
            check_report(report)
        if self._resume and out is None and report is None:
            raise WhyproofError("resume needs the output file of the run that was stopped.")
        return out or report

    def _manifest(
        self, job: Job, scores: Any, sent: GivenCodes | None, size: int
    ) -> dict[str, str]:
        arguments = {
            "the version of whyproof": __version__,
            "the command": type(job).__name__,
            "the data": self._rows.identity,
            "the attributions": scores,
            "the codes": sent and repr(sent.codes),
            "id_column": self._id_column,
            "limit": self._limit,
            "chunk_rows": size,
            **job.options(),
        }
        digests = {name: fingerprint(value) for name, value in arguments.items()}
        return explainer_fingerprints(self._explainer) | digests

    def _compute(
        self, job: Job, chunks: Iterable[Chunk], parts: Parts | dict, total: int | None
    ) -> None:
        """Fill `parts`. Without a `total` there is one chunk, which shows its own progress."""
        pending = (chunk for chunk in chunks if chunk.start not in parts)
        if self._client is None:
            results = run_here(self._explainer, job, pending, total or 0)
        else:
            from whyproof.batch.cluster import run_on_cluster

            results = run_on_cluster(self._client, self._explainer, job, pending)
        with (
            closing(results),
            nullcontext() if total is None else _ChunkProgress("Rows", total) as progress,
        ):
            for chunk, table in results:
                parts[chunk.start] = table
                if progress is not None:
                    progress.advance(len(chunk.rows))


def _opened(given: Any) -> Any:
    return as_file(given) or given


def _path(given: Any) -> Path | None:
    return None if (file := as_file(given)) is None else file.path


class _ChunkProgress(Progress):
    """A bar that appears on time even while the first chunk is still being computed."""

    def __enter__(self) -> Self:
        super().__enter__()
        self._timer = threading.Timer(PATIENCE, super().advance, [0])
        self._timer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_timer()
        super().__exit__(*error)

    def advance(self, steps: float = 1) -> None:
        self._stop_timer()
        super().advance(steps)

    def _stop_timer(self) -> None:
        self._timer.cancel()
        self._timer.join()
