"""Reading a gazetteer's file, and the shorter names that people use for its entries."""

import csv
import io
import re

from finener.errors import InputError, suggest
from finener.features.sources import file_and_column
from finener.files import LINE_END, read_text

DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # Lines: a spreadsheet may have a title first.

_BRACKETS = re.compile(r"\([^()\n]*\)|\[[^\[\]\n]*\]")
# `Potsdam, Rathaus`; `S+U Pankow`
_PREFIX = re.compile(r"(?m)^(?:[^,\n]*, +|[A-Z](?:\+[A-Z])? +)(?=[^\W\d]{3})")


def read_names(source: str) -> list[str]:
    """The lines of FILE, or the cells of FILE#COLUMN."""
    file, column = file_and_column(source)
    text = read_text(file)
    names = _cells(text, file, column) if column and text.strip() else LINE_END.split(text)
    names = list(filter(None, (" ".join(name.split()) for name in names)))
    if not names:
        raise InputError(f"{source}: the gazetteer is empty. Write a name on each line.")
    if not column and (cells := _header(names[0], file)):
        raise InputError(
            f"{file}:1: this looks like a table. Choose a column, as in {file}#{cells[-1]}, "
            "or save the names alone in a .txt file."
        )
    return names


def _header(line: str, file: str) -> list[str]:
    """The cells up to the likeliest column, if the line is a table's header."""
    cells = [cell.strip('" ') for cell in re.split(f"[{DELIMITERS}]", line)]
    is_table = re.search(r"(?i)\.[ct]sv(\.gz)?$", file) or "\t" in line
    if not is_table and not (len(cells) > 1 and any(re.fullmatch(r"[a-z]+_\w+", c) for c in cells)):
        return []
    return [cell for cell in cells if "name" in cell.lower()][:1] or cells[:1]


def _cells(text: str, file: str, column: str) -> list[str]:
    lines = io.StringIO(text, newline="").readlines()
    headings: list[str] = []
    try:
        for number, line in enumerate(lines[:HEADER_WITHIN]):
            delimiter = max(DELIMITERS, key=line.count)
            rows = csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True)
            header = [cell.strip().lower() for cell in next(rows)]
            if column.lower() not in header:
                headings = max(headings, header, key=len)
                continue
            at, cells = header.index(column.lower()), []
            for row in rows:
                if any(row[len(header) :]):
                    raise InputError(
                        f"{file}:{number + rows.line_num}: more cells than the header has. "
                        f"Put quotes around a name that holds {delimiter!r}."
                    )
                cells += row[at : at + 1]
            return cells
    except csv.Error as error:
        raise InputError(f"{file}:{number + rows.line_num}: {error}. Check the quotes.") from None
    raise InputError(f"{file}: no column is headed {column!r}. {suggest(column, headings)}")


def variants(names: list[str]) -> list[str]:
    """Names without their brackets, and without a town or a mode of transport before them."""
    plain = [_BRACKETS.sub("", name) for name in names if "(" in name or "[" in name]
    bare = [name[found.end() :] for name in names + plain if (found := _PREFIX.match(name))]
    return plain + bare
