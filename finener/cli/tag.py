import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from finener.cli import options, reporting
from finener.cli.console import say
from finener.cli.groups import takes
from finener.cli.reading import TagColumn, TokenColumn
from finener.cli.settings import decoding_options
from finener.errors import InputError


class Reads(StrEnum):
    text = "text"
    lines = "lines"
    conll = "conll"
    jsonl = "jsonl"
    csv = "csv"
    crfsuite = "crfsuite"


class Writes(StrEnum):
    jsonl = "jsonl"
    conll = "conll"
    inline = "inline"
    html = "html"


class OnError(StrEnum):
    stop = "stop"
    skip = "skip"


@takes(decoding=decoding_options)
def tag(
    model: options.ModelToRead,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="Default: standard input.")
    ] = None,
    reads: Annotated[
        Reads | None,
        Option(
            "--from",
            help="In text, a blank line ends a record; in lines, each line is one. "
            "[default: by the extension, else text]",
        ),
    ] = None,
    writes: Annotated[
        Writes | None,
        Option("--to", help="[default: conll for CoNLL, inline on a terminal, else jsonl]"),
    ] = None,
    text_field: Annotated[str, Option(metavar="NAME", help="The field or column to tag.")] = "text",
    confidence: Annotated[
        bool, Option("--confidence", help="Give each entity's probability.")
    ] = False,
    n_best: Annotated[
        int, Option(min=0, max=1000, metavar="N", help="Add each sentence's N best analyses.")
    ] = 0,
    marginals: Annotated[
        bool, Option("--marginals", help="Add each token's tag probabilities.")
    ] = False,
    pin: Annotated[
        list[str] | None,
        Option(metavar="[TYPE=]FILE", help="Always give this list's names that type; repeatable."),
    ] = None,
    *,
    decoding: dict[str, Any],
    on_error: Annotated[OnError, Option(help="What to do at a bad record.")] = OnError.stop,
    output: options.Output = None,
    workers: options.Workers = None,
    encoding: options.Encoding = "utf-8",
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
) -> None:
    """Find the entities in raw text, JSON lines, CSV or CoNLL files.

    Example: echo "Stau auf der A 9 bei Hof." | finener tag -m traffic.model
    """
    from finener.features.sources import named_gazetteers, source_files
    from finener.files import STDIN, check_outputs, write_atomically
    from finener.recognizer import Recognizer
    from finener.tagging.pieces import Formats
    from finener.tagging.stream import StreamTagger, format_by_name

    paths = files or [Path(STDIN)]
    lists = named_gazetteers(pin or ())
    check_outputs([output], [*paths, model, *source_files(lists, "")])
    if missing := next((path for path in paths if str(path) != STDIN and not path.exists()), None):
        raise InputError(f"{missing}: no such file. Check the path.")
    named = [reads.value if reads else format_by_name(path) for path in paths]
    terminal = not output and sys.stdout.isatty()
    default = "conll" if set(named) == {"conll"} else "inline" if terminal else "jsonl"
    default = "crfsuite" if reads is Reads.crfsuite else default  # A label on each line.
    if n_best or marginals:
        if writes not in (None, Writes.jsonl):
            raise BadParameter("--n-best and --marginals need --to jsonl.")
        default = "jsonl"
    if decoding["given"] != "ignore" and not set(named) <= {"conll", "jsonl"}:
        raise BadParameter("--given needs input with labels. Add --from conll or --from jsonl.")
    formats = Formats(
        reads="text",
        writes=str(writes or default),
        text_field=text_field,
        skip_errors=on_error is OnError.skip,
        terminal=terminal,
        colour=terminal and not os.environ.get("NO_COLOR"),
        decoding=decoding | {"confidence": confidence},
        n_best=n_best,
        marginals=marginals,
    )
    if not files and not reads and sys.stdin.isatty():
        say("Type some text, then a blank line. Ctrl-D ends.")

    skipped, recognizer = 0, Recognizer.load(model).with_pins(lists)
    with (
        closing(StreamTagger(recognizer, workers)) as tagger,
        write_atomically(output) if output else nullcontext(sys.stdout) as out,
        _page(out, recognizer.types, paths) if writes is Writes.html else nullcontext(),
    ):
        for path, name in zip(paths, named, strict=True):
            own = formats._replace(reads=name or "text")
            for tagged in tagger.tag(
                path, encoding, own, token_column, tag_column, doubt_text=not name
            ):
                out.write(tagged.output)
                out.flush()
                for message in tagged.skipped:
                    say(f"skipped: {message}")
                skipped += len(tagged.skipped)
                if tagged.fatal:
                    raise InputError(tagged.fatal)
    if skipped:
        raise Exit(1)


def _page(out: IO[str], types: Sequence[str], paths: list[Path]) -> AbstractContextManager[None]:
    from finener.tagging.page import Page

    return Page(types).around(out, f"Entities in {reporting.names(paths)}")
