"""The records of raw text: paragraphs, lines, or a field of JSON lines."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from finener.corpus.json_objects import parse_object, text_of
from finener.files import LINE_END, NEWLINE, Piece, count_lines

MAX_TEXT = 20_000_000  # Characters in a record.
FAULT_MARK = "\0"  # No input holds it. It begins a message in place of a JSON line.

_PARAGRAPH_BREAK = re.compile(rf"((?:{NEWLINE}[ \t]*){{2,}}(?<![ \t])|{NEWLINE}[ \t]*\Z)")
_BLANK_START = re.compile(rf"(?:[ \t]*{NEWLINE})*")


class Record(NamedTuple):
    text: str
    source: str  # file:line
    fields: dict[str, Any]  # All that a JSON line holds.
    error: str = ""


def paragraphs(piece: Piece) -> Iterator[Record]:
    """A blank line ends a record."""
    blank = _BLANK_START.match(piece.text)
    lead = blank[0] if blank else ""
    line = piece.line + count_lines(lead)
    parts = _PARAGRAPH_BREAK.split(piece.text[len(lead) :])
    for text, gap in zip(parts[::2], [*parts[1::2], ""], strict=True):
        if text and not text.isspace():
            yield Record(text, f"{piece.path}:{line}", {})
        line += count_lines(text) + count_lines(gap)


def lines(piece: Piece) -> Iterator[Record]:
    """Each line is a record, a blank one too, so that output and input stay aligned."""
    texts = LINE_END.split(piece.text) if "\r" in piece.text else piece.text.split("\n")
    for line, text in enumerate(texts if texts[-1] else texts[:-1], start=piece.line):
        yield Record(text, f"{piece.path}:{line}", {})


def json_lines(piece: Piece, text_field: str) -> Iterator[Record]:
    for line, source, _, _ in lines(piece):
        if line.startswith(FAULT_MARK):
            yield Record("", source, {}, line[1:])
        elif line.strip():
            try:
                fields = parse_object(line)
                yield Record(text_of(fields, text_field), source, fields)
            except ValueError as error:
                yield Record("", source, {}, str(error))
