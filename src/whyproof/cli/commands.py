"""The commands. Each imports what it needs only when it runs, so that --help answers at once."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from whyproof.cli.option_groups import (
    FORMATS,
    AttributionOptions,
    BatchOptions,
    ClaimOptions,
    CodeOptions,
    GroupsOption,
    InputOptions,
    ModelOptions,
    ReasonOptions,
    RecourseOptions,
    RowOrFileOptions,
)

_file = partial(typer.Option, metavar="FILE")
_folder = partial(typer.Option, metavar="DIR")

NeverOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Features or groups that may not be cited."),
]


def demo(
    report: Annotated[Path, _file(help="The report to write.")] = Path("whyproof-demo.html"),
) -> None:
    """Audit a forest trained on real data, and write a report."""
    from whyproof.batch.output import check_outputs, check_report
    from whyproof.examples.demo import run_demo
    from whyproof.present.text import printable

    check_outputs([report], [])
    check_report(report)
    print(run_demo(report))
    print(f"\nThe report is in {printable(report.resolve())}")


def audit(
    inputs: InputOptions,
    *,
    report: Annotated[Path | None, _file(help="Write a self-contained HTML report.")] = None,
    out: Annotated[Path | None, _file(help=f"Write each row's findings to {FORMATS}.")] = None,
    codes: Annotated[
        Path | None, _file(help="The codes that were sent, in columns code_1, code_2 and so on.")
    ] = None,
    checks: Annotated[
        list[Path] | None, _file(help="Claims about the whole model, in TOML, for the report.")
    ] = None,
    groups: GroupsOption = None,
    never: NeverOption = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Examine every feature, until --time-limit.")
    ] = False,
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Exit with 1 if a larger share of rows has the finding."),
    ] = None,
    fail_on: Annotated[
        str | None,
        typer.Option(metavar="FINDING", help="What --fail-above counts, if not irrelevant_cited."),
    ] = None,
    coding: CodeOptions,
    values: AttributionOptions,
    batching: BatchOptions,
) -> None:
    """Check reason codes, or an attribution, against the proofs and for their strength."""
    from whyproof.cli import printing, specs
    from whyproof.cli.checks import claims_in, decided
    from whyproof.cli.context import CommandContext

    printing.check_limit_options(fail_on, fail_above, inputs.train is not None, codes is None)
    files = {"model": inputs.model, "training rows": inputs.train, "background": values.background}
    files |= specs.json_files({"domain": inputs.domain, "class names": inputs.class_names})
    files |= specs.json_files({"groups": groups, "ordering": values.ordering})
    files |= specs.json_files({"causes": values.causes})
    claims = claims_in(checks)
    files |= specs.numbered("checks", checks or ())
    files |= {f"model of check {at}": each.other_model for at, each in enumerate(claims, start=1)}
    others = [*files.values(), coding.attributions, codes]
    context = CommandContext(inputs, batching, [out, report], others)
    options = context.code_options(coding, groups)
    outcome = context.batch().audit(
        out,
        codes=codes and context.file(codes),
        thorough=thorough,
        report=report,
        checks=decided(claims, context),
        files={use: path for use, path in files.items() if path is not None},
        never=context.names(never, options["groups"]),
        **options,
        **context.attribute_options(values),
    )
    printing.show_outcome(outcome, out, report)
    if fail_above is not None and outcome.audit is not None:
        printing.fail_above_limit(outcome.audit, fail_on or "irrelevant_cited", fail_above)


def codes(
    inputs: InputOptions,
    *,
    where: RowOrFileOptions,
    groups: GroupsOption = None,
    never: NeverOption = None,
    details: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="Your words for values: 'age=aged {}', or a JSON file."),
    ] = None,
    coding: CodeOptions,
    values: AttributionOptions,
    batching: BatchOptions,
) -> None:
    """Choose the reason codes for a letter: proved relevant, and strong on --train."""
    from whyproof.cli import printing, specs
    from whyproof.cli.context import CommandContext

    where.check(batching)
    context = CommandContext(
        inputs, batching, [where.out], [values.background, coding.attributions]
    )
    options = context.code_options(coding, groups) | context.attribute_options(values)
    options["never"] = context.names(never, options["groups"])
    options["details"] = specs.details(details or ())
    if where.row is None:
        printing.show_outcome(context.batch().reason_codes(where.out, **options), where.out)
    else:
        letter = context.letter(where.row, options)
        printing.show_row(where, letter, printing.letter_lines(letter, context.explainer))


def attribute(
    inputs: InputOptions,
    *,
    out: Annotated[Path, _file(help=f"The features, then base_value, as {FORMATS}.")],
    groups: GroupsOption = None,
    values: AttributionOptions,
    batching: BatchOptions,
) -> None:
    """Write the Shapley values of every row."""
    from whyproof.cli import printing
    from whyproof.cli.context import CommandContext

    context = CommandContext(inputs, batching, [out], [values.background])
    options = context.attribute_options(values) | {"groups": context.groups(groups)}
    printing.show_outcome(context.batch().attribute(out, **options), out)


def interactions(
    inputs: InputOptions,
    *,
    out: Annotated[Path, _file(help=f"A line for each row and feature, as {FORMATS}.")],
    groups: GroupsOption = None,
    reference: Annotated[
        Literal["tree-path", "background", "independent", "uniform"] | None,
        typer.Option(help="What stands in for unknown features."),
    ] = None,
    background: Annotated[
        Path | None, _file(help="The rows of the reference.", show_default="--train")
    ] = None,
    batching: BatchOptions,
) -> None:
    """Write what each pair of features adds to the score of every row."""
    from whyproof.cli import printing
    from whyproof.cli.context import CommandContext

    context = CommandContext(inputs, batching, [out], [background])
    chosen = context.attribute_options(AttributionOptions(reference, background))["reference"]
    outcome = context.batch().interactions(out, reference=chosen, groups=context.groups(groups))
    printing.show_outcome(outcome, out)


def why(
    inputs: InputOptions,
    *,
    where: RowOrFileOptions,
    groups: GroupsOption = None,
    reasons: ReasonOptions,
    batching: BatchOptions,
) -> None:
    """Prove why the model predicts what it does, and what would change that."""
    from whyproof.cli import printing
    from whyproof.cli.context import CommandContext

    where.check(batching)
    context = CommandContext(inputs, batching, [where.out])
    job = context.why_job(reasons, groups)
    if where.row is None:
        printing.show_outcome(context.batch().why(where.out, **job.options()), where.out)
    else:
        answer = job.answer(context.explainer, context.row(where.row))
        printing.show_row(where, answer.to_dict(), printing.answer_lines(answer, context.explainer))


def recourse(
    inputs: InputOptions,
    *,
    where: RowOrFileOptions,
    allowed: RecourseOptions,
    batching: BatchOptions,
) -> None:
    """Find the nearest allowed changes that alter the prediction, or prove that there is none."""
    from whyproof.batch.recourse import RecourseJob
    from whyproof.cli import printing
    from whyproof.cli.context import CommandContext

    where.check(batching)
    context = CommandContext(inputs, batching, [where.out])
    explainer, options = context.explainer, context.recourse_options(allowed)
    if where.row is None:
        printing.show_outcome(context.batch().recourse(where.out, **options), where.out)
    else:
        advice = RecourseJob.of(explainer, **options).advice(explainer, context.row(where.row))
        printing.show_row(where, advice.to_dict(), printing.advice_lines(advice, explainer))


def check(
    inputs: ModelOptions,
    *,
    checks: Annotated[list[Path] | None, _file(help="The claims, in TOML.")] = None,
    typed: ClaimOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    out: Annotated[Path | None, _file(help="Write them to a .json file too.")] = None,
) -> None:
    """Prove or refute claims about the whole model. Exit with 1 unless all are proved."""
    from whyproof.cli import printing
    from whyproof.cli.checks import claims_in, decided, typed_claims
    from whyproof.cli.context import CommandContext

    claims = [*claims_in(checks), *typed_claims(typed)]
    printing.check_claim_options(len(claims), out)
    read = [*(checks or ()), *(each.other_model for each in claims)]
    context = CommandContext(inputs, BatchOptions(), [out], read)
    files = {"model": inputs.model, "train": inputs.train}
    printing.show_checks(decided(claims, context), files, as_json, out)


def flips(
    inputs: InputOptions,
    *,
    features: Annotated[list[str], typer.Option(metavar="NAMES", help="Those that may change.")],
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print the rate by this column's values.")
    ] = None,
    out: Annotated[Path | None, _file(help=f"Write each row's answer to {FORMATS}.")] = None,
    batching: BatchOptions,
) -> None:
    """Find the rows whose prediction can change with only some features."""
    from whyproof.cli import printing
    from whyproof.cli.context import CommandContext

    context = CommandContext(inputs, batching, [out])
    outcome = context.batch().flips(out, features=context.names(features, None), by=by)
    printing.show_outcome(outcome, out)


def reproduce(
    diagrams: Annotated[Path | None, _folder(help="The diagrams of the paper's section 6.")] = None,
    figures: Annotated[Path | None, _folder(help="Write the figures here, as PNG files.")] = None,
) -> None:
    """Compute every table and figure of the two publications."""
    from whyproof.examples.reproduce import reproduce

    print(reproduce(diagrams, figures))


def compile(
    n_jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Processes.", show_default="up to 4 cores")
    ] = None,
) -> None:
    """Compile every kernel now, for an image or a cluster, so that no later run has to."""
    from whyproof.present.text import printable
    from whyproof.runtime.precompiling import compile_kernels

    start = time.monotonic()
    folder = printable(compile_kernels(n_jobs=n_jobs))
    print(f"The kernels are in {folder}. That took {time.monotonic() - start:.0f} s.")


#: In the order of --help.
COMMANDS = (
    demo,
    audit,
    check,
    flips,
    codes,
    attribute,
    interactions,
    why,
    recourse,
    reproduce,
    compile,
)
#: Those that start with proofs, and so gain if another process compiles the search meanwhile.
SEARCHING = (demo, audit, check, flips, codes, why, recourse)
