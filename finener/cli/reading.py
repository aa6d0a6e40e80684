"""The options that say how to read a corpus, which a command receives as one `reading`."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from finener.cli import options
from finener.corpus.options import Reading


class Format(StrEnum):
    conll = "conll"
    conllu = "conllu"
    csv = "csv"
    jsonl = "jsonl"
    spacy = "spacy"


class TagStyle(StrEnum):
    prefixed = "prefixed"
    bare = "bare"
    plain = "plain"


TokenColumn = Annotated[
    str | None, Option(metavar="N|NAME", help="Where the tokens are. [default: found]")
]
TagColumn = Annotated[
    str | None, Option(metavar="N|NAME", help="The column or field of the tags. [default: found]")
]


def _options(
    format: Annotated[
        Format | None, Option("--from", help="The corpus format. [default: found]")
    ] = None,
    encoding: options.Encoding = "utf-8",
    token_column: TokenColumn = None,
    tag_column: TagColumn = None,
    tag_style: Annotated[
        TagStyle | None,
        Option(help="Tags like B-city, like city and O, or one label a token. [default: found]"),
    ] = None,
    text_field: Annotated[str, Option(metavar="NAME", help="The JSON field of the text.")] = "text",
) -> None:
    """Only its signature is used."""


def reads_corpora(command: Callable[..., None]) -> Callable[..., None]:
    """Show these options in place of the command's parameter `reading`."""
    added, signature = inspect.signature(_options).parameters, inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in [*own, *added.values()]]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = Reading(**{name: given.pop(name) for name in added})
        command(**given, reading=reading)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
