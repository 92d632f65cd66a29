"""The model and the files that a command names, as the arguments of the Python calls."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whyproof.batch import Batch, DataFile, FileOptions
from whyproof.batch.chunks import features_of
from whyproof.batch.loading import load_source
from whyproof.batch.output import check_outputs
from whyproof.batch.reasons import WhyJob
from whyproof.cli import specs
from whyproof.cli.option_groups import AttributionOptions, BatchOptions, InputOptions, ReasonOptions
from whyproof.cli.terminal import show_notes
from whyproof.errors import WhyproofError
from whyproof.model.domain import OBSERVED
from whyproof.model.rows import Rows
from whyproof.public import Background, Explainer, Independent, TreePath, Uniform


class CommandContext:
    """Refuses `outputs` that would replace a file that is read, and then loads the explainer."""

    def __init__(
        self,
        inputs: InputOptions,
        batching: BatchOptions,
        outputs: Sequence[Path | None],
        other_inputs: Sequence[Path | None] = (),
    ) -> None:
        self._inputs, self._batching = inputs, batching
        check_outputs(outputs, [inputs.model, inputs.data, inputs.train, *other_inputs])
        time_limit = specs.seconds(inputs.time_limit)
        self._data = self.file(inputs.data, inputs.sheet)
        train = None if inputs.train is None else self.file(inputs.train, inputs.train_sheet)
        source, rows = load_source(
            inputs.model, self._data, train, inputs.missing, inputs.trust_pickle
        )
        domain = None
        if inputs.domain:
            unlimited = Explainer(source, rows)
            limits = [spec for spec in inputs.domain if spec != OBSERVED]
            domain = specs.domain(limits, features_of(unlimited.model, unlimited.data))
            if OBSERVED in inputs.domain:
                domain |= {name: OBSERVED for name in unlimited.feature_names if name not in domain}
        self.explainer = Explainer(
            source,
            rows,
            domain=domain,
            threshold=inputs.threshold,
            tolerance=inputs.tolerance,
            time_limit=time_limit,
            n_jobs=inputs.n_jobs,
        )
        show_notes(self.explainer.model.notes)

    def file(self, path: Path, sheet: str | None = None, skip_id: bool = True) -> DataFile:
        """A file, with the options for reading."""
        typed, id_column = self._inputs, self._batching.id_column if skip_id else None
        decimal = {"point": ".", "comma": ",", None: None}[typed.decimal]
        ignore, na = (*(typed.ignore or ()), *filter(None, [id_column])), tuple(typed.na or ())
        options = FileOptions(
            decimal, typed.encoding, sheet, ignore, na, typed.units, typed.header_line
        )
        return DataFile(path, options)

    def row(self, number: int) -> Rows:
        """One row of DATA. The notes on reading it are shown."""
        table = self._data.table(self.explainer.model, self.explainer.data)
        row = table.row(number)
        show_notes(table.notes)
        return row

    def batch(self) -> Batch:
        """The rows of DATA, ready for a job."""
        return Batch(
            self.explainer,
            self.file(self._inputs.data, self._inputs.sheet, skip_id=False),
            id_column=self._batching.id_column,
            limit=self._batching.limit,
            resume=self._batching.resume,
            client=self._batching.scheduler,
            chunk_rows=self._batching.chunk_rows,
        )

    def attribute_options(self, values: AttributionOptions) -> dict[str, Any]:
        """The arguments of `attribute`, but for `groups`."""
        return {
            "reference": self._reference(values),
            "ordering": None if values.ordering is None else specs.ordering(values.ordering),
            "output": values.output,
            "exact": values.exact,
            "samples": values.samples,
            "seed": values.seed,
        }

    def why_job(self, reasons: ReasonOptions) -> WhyJob:
        """The arguments of `why` and `why_not`."""
        classes = self.explainer.model.classes
        return WhyJob(
            smallest=reasons.smallest,
            costs=specs.costs(reasons.costs) if reasons.costs else None,
            keep=specs.names(reasons.keep or (), self.explainer.feature_names),
            target=None if reasons.target is None else specs.target(reasons.target, classes),
            within=reasons.within,
        )

    def _reference(self, values: AttributionOptions) -> Any:
        kind = values.reference or (values.background and "background")
        if kind not in ("background", "independent"):
            if values.background is not None:
                raise WhyproofError(f"--reference {kind} takes no rows; leave out --background.")
            return None if kind is None else TreePath() if kind == "tree-path" else Uniform()
        rows, explainer = None, self.explainer
        if values.background is not None:
            file = self.file(values.background, skip_id=False)
            rows = file.table(explainer.model, explainer.data).read().to_frame()
        elif self._inputs.train is None:
            raise WhyproofError(f"--reference {kind} needs rows; give --train or --background.")
        return Background(rows) if kind == "background" else Independent(rows)
