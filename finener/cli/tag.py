import os
import sys
from contextlib import closing, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from finener.cli import options
from finener.cli.console import say
from finener.errors import InputError


class Reads(StrEnum):
    text = "text"
    lines = "lines"
    conll = "conll"
    jsonl = "jsonl"


class Writes(StrEnum):
    jsonl = "jsonl"
    conll = "conll"
    inline = "inline"


class OnError(StrEnum):
    stop = "stop"
    skip = "skip"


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
    text_field: Annotated[str, Option(metavar="NAME", help="The JSON field to tag.")] = "text",
    on_error: Annotated[OnError, Option(help="What to do at a bad JSON line.")] = OnError.stop,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    workers: options.Workers = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Find the entities in raw text, JSON lines or CoNLL files.

    Example: echo "Stau auf der A 9 bei Hof." | finener tag -m traffic.model
    """
    from finener.files import STDIN, check_outputs, write_atomically
    from finener.recognizer import Recognizer
    from finener.tagging.pieces import Formats
    from finener.tagging.stream import StreamTagger, format_by_name

    paths = files or [Path(STDIN)]
    check_outputs([output], [*paths, model])
    if missing := next((path for path in paths if str(path) != STDIN and not path.exists()), None):
        raise InputError(f"{missing}: no such file. Check the path.")
    named = [reads.value if reads else format_by_name(path) for path in paths]
    terminal = not output and sys.stdout.isatty()
    default = "conll" if set(named) == {"conll"} else "inline" if terminal else "jsonl"
    colour = terminal and not os.environ.get("NO_COLOR")
    skips = on_error is OnError.skip
    formats = Formats("text", str(writes or default), text_field, skips, terminal, colour)
    if not files and not reads and sys.stdin.isatty():
        say("Type some text, then a blank line. Ctrl-D ends.")

    skipped = 0
    with (
        closing(StreamTagger(Recognizer.load(model), workers)) as tagger,
        write_atomically(output) if output else nullcontext(sys.stdout) as out,
    ):
        for path, name in zip(paths, named, strict=True):
            own = formats._replace(reads=name or "text")
            for tagged in tagger.tag(path, encoding, own, doubt_text=not name):
                out.write(tagged.output)
                out.flush()
                for message in tagged.skipped:
                    say(f"skipped: {message}")
                skipped += len(tagged.skipped)
                if tagged.fatal:
                    raise InputError(tagged.fatal)
    if skipped:
        raise Exit(1)
