"""The command line: the only place that prints or exits.

Commands import the library when they run, so that `--help` starts at once.
"""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from finener import __version__
from finener.cli import check, convert, cv, evaluate, explain, inspect, tag, train, tune
from finener.cli.console import reports_errors, show_notices

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("train")(reports_errors(train.train))
LEARN = "Another name for train.\n\nExample: finener learn --from crfsuite items.txt -m items.model"
app.command("learn", help=LEARN)(reports_errors(train.train))
app.command("tag")(reports_errors(tag.tag))
app.command("eval")(reports_errors(evaluate.evaluate))
app.command("cv")(reports_errors(cv.cv))
app.command("tune")(reports_errors(tune.tune))
app.command("inspect")(reports_errors(inspect.inspect))
app.command("explain")(reports_errors(explain.explain))
app.command("check")(reports_errors(check.check))
app.command("convert")(reports_errors(convert.convert))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"finener {__version__}")
        raise typer.Exit


@app.callback()
def _finener(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Fine-grained named entity recognition with fast conditional random fields."""
    show_notices()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Unused, and slow to start.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Tidy up first.
    gc.set_threshold(1_000_000)  # Imports and corpora make many objects, and few cycles.
    try:
        app(prog_name="finener")
    finally:
        gc.freeze()  # Spares a walk over every object on the way out.
