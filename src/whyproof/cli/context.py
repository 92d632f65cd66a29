"""The model and the files that a command names, as the arguments of the Python calls."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from whyproof.batch import Batch, DataFile, FileOptions
from whyproof.batch.chunks import Chunk, FileRows, features_of
from whyproof.batch.given import scores_of_row
from whyproof.batch.loading import Loaded, load_source
from whyproof.batch.output import check_outputs
from whyproof.batch.reason_codes import CodesJob
from whyproof.batch.reasons import WhyJob
from whyproof.cli import specs
from whyproof.cli.option_groups import (
    AttributionOptions,
    BatchOptions,
    CodeOptions,
    InputOptions,
    ModelOptions,
    ReasonOptions,
    RecourseOptions,
)
from whyproof.cli.terminal import show_notes
from whyproof.errors import WhyproofError
from whyproof.explainer import Groups
from whyproof.model.domain_limits import OBSERVED
from whyproof.model.model import Model
from whyproof.model.offsets import offset_names, with_offset
from whyproof.model.rows import Rows
from whyproof.public import (
    Background,
    Causal,
    Conditional,
    Explainer,
    Independent,
    TreePath,
    Uniform,
)


class CommandContext:
    """Refuses `outputs` that would replace a file that is read, and then loads the explainer."""

    def __init__(
        self,
        inputs: ModelOptions,
        batching: BatchOptions,
        outputs: Sequence[Path | None],
        other_inputs: Sequence[Path | None] = (),
    ) -> None:
        self._inputs, self._batching = inputs, batching
        data, sheet = getattr(inputs, "data", None), getattr(inputs, "sheet", None)
        options = specs.json_files({"domain": inputs.domain, "class names": inputs.class_names})
        check_outputs(outputs, [inputs.model, data, inputs.train, *options.values(), *other_inputs])
        time_limit = specs.seconds(inputs.time_limit)
        train = None if inputs.train is None else self.file(inputs.train, inputs.train_sheet)
        self._files = None if data is None else self.file(data, sheet), train
        source, rows, notes = self._load(inputs.model)
        if inputs.train != data or inputs.train_sheet != sheet:
            show_notes(notes)  # otherwise they come with those of DATA
        if inputs.offset and train is not None and isinstance(source, Model):
            rows = train.table(with_offset(source, offset_names(inputs.offset))).read()
        class_names, threshold = None, None
        if inputs.class_names:
            class_names = specs.class_names(inputs.class_names, _classes_of(source, rows))
        if inputs.threshold is not None:
            threshold = specs.threshold(inputs.threshold, _classes_of(source, rows), class_names)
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
            threshold=threshold,
            class_names=class_names,
            tolerance=inputs.tolerance,
            offset=inputs.offset,
            time_limit=time_limit,
            n_jobs=inputs.n_jobs,
        )
        show_notes(self.explainer.model.notes)

    def file(self, path: Path, sheet: str | None = None, skip_id: bool = True) -> DataFile:
        """A file, with the options for reading."""
        typed, id_column = self._inputs, self._batching.id_column if skip_id else None
        decimal = {"point": ".", "comma": ",", None: None}[typed.decimal]
        ignore = (*(typed.ignore or ()), *(typed.offset or ()), *filter(None, [id_column]))
        na = tuple(typed.na or ())
        options = FileOptions(
            decimal, typed.encoding, sheet, ignore, na, typed.units, typed.header_line
        )
        return DataFile(path, options)

    def other_model(self, path: Path) -> Any:
        """The source in another file, which is read as MODEL was."""
        return self._load(path).source

    def _load(self, path: Path) -> Loaded:
        return load_source(path, *self._files, self._inputs.missing, self._inputs.trust_pickle)

    @property
    def _data(self) -> DataFile:
        return cast(DataFile, self._files[0])

    def row(self, number: int) -> Rows:
        """One row of DATA. The notes on reading it are shown."""
        table = self._data.table(self.explainer.model, self.explainer.data)
        row = table.row(number)
        show_notes(table.notes)
        return row

    def batch(self) -> Batch:
        """The rows of DATA, ready for a job."""
        inputs = cast(InputOptions, self._inputs)
        return Batch(
            self.explainer,
            self.file(inputs.data, inputs.sheet, skip_id=False),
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

    def groups(self, typed: Sequence[str] | None) -> Groups:
        """`--groups`, checked."""
        return specs.groups(typed, self.explainer.feature_names) if typed else None

    def names(self, typed: Sequence[str] | None, groups: Groups) -> tuple[str, ...]:
        """An option that lists features or groups."""
        return specs.names(typed or (), [*self.explainer.feature_names, *(groups or ())])

    def named_class(self, typed: str | None) -> Hashable:
        """An option that gives a class, by its label or its name."""
        classes, names = self.explainer.model.classes, self.explainer.class_names
        return None if typed is None else specs.target(typed, classes, names)

    def why_job(self, reasons: ReasonOptions, typed_groups: Sequence[str] | None) -> WhyJob:
        """The arguments of `why`, `why_not` and `rule_of_thumb`."""
        groups = self.groups(typed_groups)
        return WhyJob(
            smallest=reasons.smallest,
            costs=specs.costs(reasons.costs) if reasons.costs else None,
            keep=self.names(reasons.keep, groups),
            target=self.named_class(reasons.target),
            within=reasons.within,
            size=reasons.size,
            precision=reasons.precision,
            groups=groups,
        )

    def recourse_options(self, typed: RecourseOptions) -> dict[str, Any]:
        """The arguments of `recourse`."""
        return {
            **{name: self.names(getattr(typed, name), None) for name in ("keep", "up", "down")},
            **{name: specs.pairs(name, getattr(typed, name)) for name in ("order", "linked")},
            **{name: getattr(typed, name) for name in ("distance", "within", "count")},
            "limits": specs.limits(typed.limits or ()),
            "costs": specs.costs(typed.costs or ()),
            "target": self.named_class(typed.target),
        }

    def code_options(self, coding: CodeOptions, groups: Sequence[str] | None) -> dict[str, Any]:
        """The arguments that `Batch.reason_codes` and `Batch.audit` share."""
        return {
            "attribution": coding.attributions and self.file(coding.attributions),
            "groups": self.groups(groups),
            "only": self.named_class(coding.only),
            **({} if coding.top is None else {"top": coding.top}),
        }

    def letter(self, number: int, options: Mapping[str, Any]) -> dict[str, Any]:
        """The reason codes of one row of DATA, under the arguments of `Batch.reason_codes`."""
        job, scores = CodesJob.of(self.explainer, **options), options["attribution"]
        job.check(self.explainer)
        chunk = Chunk(self.row(number), None)
        if scores is not None:  # they are matched to the model on all rows
            rows = FileRows(self._data, self.explainer, self._batching.id_column, None)
            chunk = replace(
                chunk, attribution=scores_of_row(self.explainer, scores, rows, number, job.groups)
            )
        return job.letter(self.explainer, chunk)

    def _reference(self, values: AttributionOptions) -> Any:
        implied = "causal" if values.causes else values.background and "background"
        kind = values.reference or implied
        if (kind == "causal") != bool(values.causes) or (values.confounded and not values.causes):
            raise WhyproofError(
                "--reference causal needs --causes, as in --causes 'a,b;...;c', and no other "
                "reference takes --causes or --confounded; add or drop them."
            )
        if kind in (None, "tree-path", "uniform"):
            if values.background is not None:
                raise WhyproofError(f"--reference {kind} takes no rows; leave out --background.")
            return None if kind is None else TreePath() if kind == "tree-path" else Uniform()
        rows, explainer = None, self.explainer
        if values.background is not None:
            file = self.file(values.background, skip_id=False)
            table = file.table(explainer.model, explainer.data)
            rows = table.read().to_frame()
            show_notes(table.side_notes)
        elif self._inputs.train is None:
            raise WhyproofError(f"--reference {kind} needs rows; give --train or --background.")
        if values.causes:
            tiers = specs.tiers(values.causes)
            return Causal(*tiers, confounded=values.confounded or (), rows=rows)
        if kind == "conditional":
            return Conditional(rows)
        return Background(rows) if kind == "background" else Independent(rows)


def _classes_of(source: Any, rows: Any) -> tuple[Hashable, ...] | None:
    """The classes that options are spelled against. Under a threshold, a function has 0 and 1."""
    if isinstance(source, Model):
        return source.classes
    return Explainer(source, rows).model.classes or (0, 1)
