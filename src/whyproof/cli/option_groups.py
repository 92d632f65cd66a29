"""The groups of options that commands share, and how they become parameters of each for Typer."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from whyproof.errors import WhyproofError

FORMATS = "a .csv, .jsonl or .parquet file"

_model = partial(typer.Option, rich_help_panel="Model and prediction")
_files = partial(typer.Option, rich_help_panel="Reading data files")
_values = partial(typer.Option, rich_help_panel="Attribution")
_reasons = partial(typer.Option, rich_help_panel="Reasons")
_codes = partial(typer.Option, rich_help_panel="Reason codes")
_recourse = partial(typer.Option, rich_help_panel="Recourse")
_claims = partial(typer.Option, rich_help_panel="Claims, each of which may be repeated")
_batch = partial(typer.Option, rich_help_panel="Many rows")

ReferenceName = Literal[
    "tree-path", "background", "independent", "uniform", "conditional", "causal"
]
OutputName = Literal["score", "probability", "label"]

GroupsOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SPEC", help="Columns that count as one: name=a,b; repeat it, or give a JSON file."
    ),
]


@dataclass(frozen=True)
class ModelOptions:
    """The model, the arguments of the Explainer, and how files are read."""

    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file.")]
    train: Annotated[
        Path | None,
        _model(metavar="FILE", help="Training rows: they set the domain and the background."),
    ] = None
    trust_pickle: Annotated[
        bool, _model("--trust-pickle", help="Load a pickle or joblib file, which can run code.")
    ] = False
    missing: Annotated[
        float | None, _model(metavar="NUMBER", help="The missing= of an XGBoost model.")
    ] = None
    threshold: Annotated[
        str | None,
        _model(
            metavar="[CLASS=]P",
            help="Predict this class, by default the second, above this probability.",
        ),
    ] = None
    class_names: Annotated[
        list[str] | None,
        _model(metavar="SPEC", help="Names in text: 0=approve,1=decline, or a JSON file."),
    ] = None
    tolerance: Annotated[
        float | None, _model(metavar="NUMBER", help="A regressor's largest change that is none.")
    ] = None
    offset: Annotated[
        list[str] | None,
        _model(metavar="COLUMN", help="The base_margin, init_score or baseline; one per class."),
    ] = None
    domain: Annotated[
        list[str] | None,
        _model(
            metavar="SPEC",
            help="age=18..100, sex=f,m, a JSON file, or 'data' for --train's ranges; repeat it.",
        ),
    ] = None
    time_limit: Annotated[
        str,
        _model(metavar="SECONDS", help="For a check or a question about a row, or 'none'."),
    ] = "10"
    n_jobs: Annotated[
        int | None, _model(metavar="N", help="Threads.", show_default="every core")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        _files(help="The decimal mark, where no number in the file settles it."),
    ] = None
    encoding: Annotated[
        str | None, _files(metavar="NAME", help="For text not in UTF-8, UTF-16 or Windows-1252.")
    ] = None
    train_sheet: Annotated[str | None, _files(metavar="NAME", help="The sheet of --train.")] = None
    ignore: Annotated[
        list[str] | None,
        _files(metavar="COLUMN", help="No feature, for a model without column names; repeat it."),
    ] = None
    na: Annotated[
        list[str] | None,
        _files(metavar="WORD", help="Another word or number for a missing value; repeat it."),
    ] = None
    units: Annotated[
        Literal["drop", "scale"] | None,
        _files(help="Read €5 as 5, and 83% as 83 (drop) or as 0.83 (scale)."),
    ] = None
    header_line: Annotated[
        int | None, _files(metavar="N", help="The line of the header, or 0 if there is none.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class InputOptions(ModelOptions):
    """The same, and the rows."""

    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="The rows to explain: CSV, TSV, Parquet or xlsx.")
    ]
    sheet: Annotated[str | None, _files(metavar="NAME", help="The sheet of DATA.")] = None


@dataclass(frozen=True)
class ClaimOptions:
    """The arguments of the checks."""

    ignores: Annotated[
        list[str] | None,
        _claims(metavar="NAMES", help="Changing only these features never changes the prediction."),
    ] = None
    increasing: Annotated[
        list[str] | None, _claims(metavar="NAME", help="The score never falls as it rises.")
    ] = None
    decreasing: Annotated[
        list[str] | None, _claims(metavar="NAME", help="The score never rises as it rises.")
    ] = None
    rule: Annotated[
        list[str] | None,
        _claims(metavar="SPEC", help="A rule that always holds: 'defaults=3..;job=a,b=>reject'."),
    ] = None
    agrees: Annotated[
        list[Path] | None, _claims(metavar="FILE", help="This model always predicts the same.")
    ] = None
    gap: Annotated[
        list[float] | None,
        typer.Option(metavar="P", help="Let --ignores and --agrees pass probabilities this near."),
    ] = None
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="Whose score is monotone.", show_default="the second"),
    ] = None


@dataclass(frozen=True)
class AttributionOptions:
    """The arguments of `attribute` that an audit can use too."""

    reference: Annotated[
        ReferenceName | None,
        _values(
            metavar="NAME", help=f"For unknown features: {', '.join(get_args(ReferenceName))}."
        ),
    ] = None
    background: Annotated[
        Path | None,
        _values(metavar="FILE", help="The rows of the reference.", show_default="--train"),
    ] = None
    causes: Annotated[
        str | None,
        _values(metavar="TIERS", help="For --reference causal: 'a,b;...;c', causes first."),
    ] = None
    confounded: Annotated[
        list[int] | None,
        _values(metavar="N", help="A tier of --causes, from 0, with a common cause; repeat it."),
    ] = None
    ordering: Annotated[
        str | None,
        _values(
            metavar="SPEC",
            help="symmetric, 'tiers=a,b;...;c', 'precedence=a>c,b>c', 'rates=a=5,c=0.1', "
            "'orders=a,b,c=3;b,a,c=1', or a JSON file.",
        ),
    ] = None
    output: Annotated[
        OutputName,
        _values(metavar="NAME", help=f"What is attributed: {', '.join(get_args(OutputName))}."),
    ] = "score"
    exact: Annotated[bool, _values("--exact", help="Fractions, never sampled.")] = False
    samples: Annotated[
        int | None, _values(metavar="N", help="Orders to draw where values must be sampled.")
    ] = None
    seed: Annotated[int, _values(metavar="N", help="The seed for sampling.")] = 0


@dataclass(frozen=True)
class ReasonOptions:
    """The arguments of `why`, `why_not` and `rule_of_thumb`."""

    smallest: Annotated[
        bool, _reasons("--smallest", help="The fewest features, not just a minimal set.")
    ] = False
    costs: Annotated[
        list[str] | None,
        _reasons(metavar="SPEC", help="The cheapest set under age=5,sex=2, or a JSON file."),
    ] = None
    keep: Annotated[
        list[str] | None, _reasons(metavar="NAMES", help="Features that a contrast may not change.")
    ] = None
    target: Annotated[
        str | None, _reasons(metavar="CLASS", help="The class that a contrast must reach.")
    ] = None
    within: Annotated[
        int | None, _reasons(metavar="N", help="The most features that a contrast may change.")
    ] = None
    size: Annotated[
        int, _reasons(metavar="N", help="With --train: the most features in a rule of thumb.")
    ] = 4
    precision: Annotated[
        float, _reasons(metavar="SHARE", help="With --train: how often it should hold.")
    ] = 0.95


@dataclass(frozen=True)
class RecourseOptions:
    """The arguments of `recourse`."""

    keep: Annotated[
        list[str] | None, _recourse(metavar="NAMES", help="Features that may not change.")
    ] = None
    up: Annotated[
        list[str] | None, _recourse(metavar="NAMES", help="Features that may only rise.")
    ] = None
    down: Annotated[
        list[str] | None, _recourse(metavar="NAMES", help="Features that may only fall.")
    ] = None
    limits: Annotated[
        list[str] | None,
        _recourse(metavar="SPEC", help="How far numbers may move: income=5000, or a JSON file."),
    ] = None
    order: Annotated[
        list[str] | None,
        _recourse(
            metavar="SPEC",
            help="'late<=open<=all', a JSON file, or 'none' to take no relation from --train.",
            show_default="as in --train",
        ),
    ] = None
    linked: Annotated[
        list[str] | None,
        _recourse(
            metavar="SPEC",
            help="Two columns whose values must occur together: a,b, a JSON file, or 'none'.",
            show_default="as in --train",
        ),
    ] = None
    distance: Annotated[
        Literal["percentile", "range"],
        _recourse(help="A move counts as the share of --train that it passes, or of its range."),
    ] = "percentile"
    costs: Annotated[
        list[str] | None,
        _recourse(metavar="SPEC", help="Weights of the moves: age=5,job=2, or a JSON file."),
    ] = None
    within: Annotated[
        int | None, _recourse(metavar="N", help="The most features that may change.")
    ] = None
    target: Annotated[
        str | None,
        _recourse(metavar="CLASS", help="The class to reach; for a regressor higher or lower."),
    ] = None
    count: Annotated[int, _recourse(metavar="N", help="How many different options.")] = 1


@dataclass(frozen=True)
class CodeOptions:
    """The arguments that `reason_codes` and `audit` share."""

    attributions: Annotated[
        Path | None,
        _codes(metavar="FILE", help="Another tool's values: a column per feature or per group."),
    ] = None
    top: Annotated[
        int | None, _codes(metavar="N", help="How many codes a row cites.", show_default="4")
    ] = None
    only: Annotated[
        str | None, _codes(metavar="CLASS", help="Only the rows with this prediction.")
    ] = None


@dataclass(frozen=True)
class RowOrFileOptions:
    """Where the answers of a command go that is about one row or about all."""

    row: Annotated[
        int | None, typer.Option(metavar="N", help="Answer for this row, counting from 0.")
    ] = None
    as_json: Annotated[bool, typer.Option("--json", help="Print that answer as JSON.")] = False
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Answer for every row, into {FORMATS}.")
    ] = None

    def check(self, batching: "BatchOptions") -> None:
        """Refuse options for one row together with those for all."""
        if (self.row is None) == (self.out is None):
            raise WhyproofError("give either --row N for one row, or --out FILE for every row.")
        if self.out is not None and self.as_json:
            raise WhyproofError("--json goes with --row; for JSON Lines, end --out in .jsonl.")
        if self.row is not None and batching != BatchOptions(id_column=batching.id_column):
            raise WhyproofError("--limit, --resume, --scheduler and --chunk-rows go with --out.")


@dataclass(frozen=True)
class BatchOptions:
    """How a file is worked through."""

    limit: Annotated[int | None, _batch(metavar="N", help="Only the first N rows.")] = None
    id_column: Annotated[
        str | None,
        _batch("--id-column", "--id", metavar="COLUMN", help="A column to copy to the output."),
    ] = None
    resume: Annotated[bool, _batch("--resume", help="Go on with a run that was stopped.")] = False
    scheduler: Annotated[
        str | None, _batch(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
    ] = None
    chunk_rows: Annotated[
        int | None, _batch(metavar="N", help="Rows computed and saved at a time.")
    ] = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with each parameter of a dataclass type spread into that class's fields."""
    groups: dict[str, Any] = {}
    spread: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            spread += inspect.signature(parameter.annotation).parameters.values()
        else:
            spread.append(parameter)

    @wraps(command)
    def gather(**typed: Any) -> None:
        for name, group in groups.items():
            typed[name] = group(**{each.name: typed.pop(each.name) for each in fields(group)})
        command(**typed)

    keywords = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in spread]
    gather.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    gather.__annotations__ = {each.name: each.annotation for each in spread}
    return gather
