"""Finds out from a file's first lines which columns hold its tokens and its tags."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from finener.corpus.conll import COMMENT, DOCUMENT_MARK, SPACES, ConllLayout, tidy
from finener.corpus.options import AS_FOUND, Reading
from finener.corpus.schemes import OUTSIDE
from finener.corpus.tags import BARE, BLANKS, PLAIN, PREFIXED, is_tag, style_of
from finener.errors import InputError
from finener.files import Piece

log = logging.getLogger("finener")

SAMPLE_LINES = 5000
SAMPLE_CHARACTERS = 40 * SAMPLE_LINES


def with_layout(
    pieces: Iterable[Piece], reading: Reading = AS_FOUND, *, labelled: bool = False
) -> Iterator[tuple[Piece, ConllLayout]]:
    """Each piece of one file, with the layout that the file's first tokens show."""
    layout = None
    for piece in pieces:
        if not layout and (layout := detect_layout(piece, reading, labelled=labelled)):
            if layout.width > 2 and layout.tag is not None:
                columns = layout.token + 1, layout.tag + 1
                log.info("%s: tokens are in column %d and tags in column %d.", piece.path, *columns)
            if layout.style == PLAIN and not reading.tag_style:
                log.info("%s: no tag is O, so each token has a plain label.", piece.path)
        yield piece, layout or ConllLayout(tabs=True, width=2, token=0, tag=1)


def detect_layout(
    piece: Piece, reading: Reading = AS_FOUND, *, labelled: bool = False
) -> ConllLayout | None:
    """None if the first lines hold no token."""
    lines = tidy(piece.text[:SAMPLE_CHARACTERS]).split("\n")
    lines = [line for line in islice(lines, SAMPLE_LINES) if not DOCUMENT_MARK.match(line)]
    lines = [line for line in lines if line and not COMMENT.match(line)]
    if not lines:
        return None
    tabs = 2 * sum("\t" in line for line in lines) >= len(lines)
    rows = [line.split("\t") if tabs else SPACES.split(line) for line in lines]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))

    def chosen(column: int | str | None) -> int | None:
        if column is not None and not (str(column).isdecimal() and 1 <= int(column) <= width):
            raise InputError(f"{piece.path}: it has no column {column}. Use 1 to {width}.")
        return None if column is None else int(column) - 1

    token, tag = chosen(reading.token_column), chosen(reading.tag_column)
    tagged = [n for n in range(1, width) if _holds_entities(columns[n])]
    if tag is None and tagged:
        tag = tagged[-1]
        # A last column with the same types as the one before it holds nested entities.
        while tag - 1 in tagged and _is_nested(columns[tag], columns[tag - 1]):
            tag -= 1
    if token is None:
        numbered = columns[0][0] in ("0", "1") and _share(columns[0], str.isdigit) > 0.9
        token = int(numbered and width > 1 and tag != 1)
    if tag is None and labelled:
        tag = max((n for n in range(token + 1, width) if set(columns[n]) - {*BLANKS}), default=None)
    style = reading.tag_style or (PREFIXED if tag is None else style_of(columns[tag]))
    return ConllLayout(tabs, width, token, tag, style)


def _holds_entities(cells: Sequence[str]) -> bool:
    return _share(cells, is_tag) > (0.2 if style_of(cells) == BARE else 0.5)


def _share(cells: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(n for cell, n in Counter(cells).items() if test(cell)) / len(cells)


def _is_nested(inner: Sequence[str], outer: Sequence[str]) -> bool:
    inner_types, outer_types = ({tag[2:] for tag in set(tags)} - {""} for tags in (inner, outer))
    return bool(inner_types & outer_types) and inner.count(OUTSIDE) > outer.count(OUTSIDE)
