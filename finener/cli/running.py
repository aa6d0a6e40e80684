"""Where training runs, and what is left of it when it is cut short."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from finener.cli.console import say

Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Train on Dask: tcp://HOST:PORT, tls://HOST:PORT or local."),
]
Checkpoint = Annotated[
    Path | None,
    Option(metavar="DIR", help="Save progress here. The same command then carries on."),
]


@contextmanager
def keeping_what_was_learnt(model: Path) -> Iterator[None]:
    """After Ctrl-C, write the unfinished model under a name that no file has."""
    from finener.training.runs import Interrupted

    try:
        yield
    except Interrupted as interrupted:
        suffixes = chain([""], (f"-{number}" for number in count(2)))
        others = (Path(f"{model}.interrupted{suffix}") for suffix in suffixes)
        path = next(path for path in chain([model], others) if not path.is_file())
        interrupted.recognizer.save(path)
        kept = f" {model} is as it was." if path != model else ""
        say(f"Interrupted. Wrote what was learnt so far to {path}.{kept}")
        raise Exit(130) from None
