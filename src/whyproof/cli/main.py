"""The entry point. Nothing heavy is imported until a command runs."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from whyproof import __version__
from whyproof.cli import commands
from whyproof.cli.option_groups import with_option_groups
from whyproof.cli.terminal import BAD_INPUT, INTERNAL_ERROR, INTERRUPTED, warn
from whyproof.errors import WhyproofError

LONGEST_MESSAGE = 1200

app = typer.Typer(
    help="Explain tabular models with proofs: exact Shapley values, proved reasons, and audits.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _one_line(message: str) -> str:
    """A message that quotes a huge value keeps its start, which says where, and its remedy."""
    line, half = " ".join(message.splitlines()), LONGEST_MESSAGE // 2
    return line if len(line) <= LONGEST_MESSAGE else f"{line[:half]} [...] {line[-half:]}"


@contextmanager
def _exit_statuses(will_search: bool) -> Iterator[None]:
    """Turn what a command raises into a status. Left alone it would be 1, a failed audit's."""
    try:
        from whyproof.runtime.compiling import announce_compiling

        with announce_compiling(will_search):
            yield
        sys.stdout.flush()
    except typer.Exit:
        raise
    except WhyproofError as error:
        warn(f"error: {_one_line(str(error))}")
        raise typer.Exit(BAD_INPUT) from None
    except MemoryError:
        warn("error: out of memory; use a smaller --chunk-rows, --limit or --train file.")
        raise typer.Exit(BAD_INPUT) from None
    except BrokenPipeError:  # the reader has left, as `head` does; Python would flush once more
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(BAD_INPUT) from None
    except Exception:  # noqa: BLE001 (the traceback is shown)
        traceback.print_exc()
        print("error: whyproof itself failed; please report the lines above.", file=sys.stderr)
        raise typer.Exit(INTERNAL_ERROR) from None


for command in commands.COMMANDS:
    app.command()(_exit_statuses(command in commands.SEARCHING)(with_option_groups(command)))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"whyproof {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the process's command."""
    # Collecting garbage among freshly imported modules, during the imports and again at exit,
    # would take a third of a short run.
    gc.set_threshold(100_000)
    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()


def run(arguments: Sequence[str]) -> None:
    """Run a command, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="whyproof")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
