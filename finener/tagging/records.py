"""The records of raw text: paragraphs, lines, or a field of JSON lines."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from finener.files import LINE_END, NEWLINE, Piece, count_lines

_PARAGRAPH_BREAK = re.compile(rf"((?:{NEWLINE}[ \t]*){{2,}}(?<![ \t])|{NEWLINE}[ \t]*\Z)")
_BLANK_START = re.compile(rf"(?:[ \t]*{NEWLINE})*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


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
        if line.strip():
            try:
                fields = parse_json_line(line, text_field)
                yield Record(fields[text_field], source, fields)
            except ValueError as error:
                yield Record("", source, {}, str(error))


def parse_json_line(line: str, text_field: str) -> dict[str, Any]:
    """The line's object, which has text in `text_field`. A ValueError says what is wrong."""
    try:
        fields = json.loads(line)
        if _SURROGATE_ESCAPE.search(line):
            json.dumps(fields, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        cause = f"{error.msg} at column {error.colno}"
        raise ValueError(f"not JSON ({cause}). Write one whole object on each line.") from None
    except UnicodeEncodeError:
        raise ValueError("half of a surrogate pair, as in a cut emoji. Remove it.") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply. Flatten it.") from None
    if not isinstance(fields, dict):
        raise ValueError(f'not a JSON object. Write {{"{text_field}": "..."}} on each line.')
    if not isinstance(fields.get(text_field), str):
        raise ValueError(f"no text in the field {text_field!r}. Name another with --text-field.")
    return fields
