"""CoNLL columns: a token on each line, and a blank line after each sentence."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from finener.corpus.documents import Sentence
from finener.corpus.schemes import OUTSIDE, BadTag, spans_from_tags, split_tag
from finener.errors import InputError
from finener.files import LINE_END, Piece

log = logging.getLogger("finener")

DOCSTART = "-DOCSTART-"
SAMPLE_LINES = 5000

_COMMENT = re.compile(r"#(?:[ \t#]|\S*=|$)")
_DOCUMENT_MARK = re.compile(rf"{DOCSTART}(?:[ \t]|$)|# ?newdoc\b")
_LOOSE_SPACE = re.compile(r"(?<![ \t])[ \t]+$|^ +| +(?=\t)|(?<=\t) +", re.MULTILINE)
_SPACES = re.compile(r"[ \t]+")


class Block(NamedTuple):
    """The lines between two blank ones: comments and marks, then tokens."""

    heading: list[str]
    columns: list[list[str]]  # Empty if there is no token.
    line: int  # Of the first token.

    @property
    def begins_document(self) -> bool:
        return any(map(_DOCUMENT_MARK.match, self.heading))


@dataclass(frozen=True)
class ConllLayout:
    """How one file is arranged. Columns are counted from 0."""

    tabs: bool  # If so, tokens may hold spaces.
    width: int
    token: int
    tag: int | None

    @classmethod
    def detect(cls, piece: Piece) -> "ConllLayout | None":
        """Judge by the first lines. None if they hold no token."""
        lines = _tidy(piece.text[: 40 * SAMPLE_LINES]).split("\n")
        lines = [line for line in islice(lines, SAMPLE_LINES) if not _DOCUMENT_MARK.match(line)]
        lines = [line for line in lines if line and not _COMMENT.match(line)]
        if not lines:
            return None
        tabs = 2 * sum("\t" in line for line in lines) >= len(lines)
        rows = [line.split("\t") if tabs else _SPACES.split(line) for line in lines]
        width = Counter(map(len, rows)).most_common(1)[0][0]
        columns = list(zip(*(row for row in rows if len(row) == width), strict=True))

        tagged = [n for n in range(1, width) if _share(columns[n], split_tag) > 0.5]
        tag = tagged[-1] if tagged else None
        # A last column with the same types as the one before it holds nested entities.
        while tag and tag - 1 in tagged and _is_nested(columns[tag], columns[tag - 1]):
            tag -= 1
        numbered = columns[0][0] in ("0", "1") and _share(columns[0], str.isdigit) > 0.9
        return cls(tabs, width, int(numbered and width > 1 and tag != 1), tag)

    def blocks(self, piece: Piece) -> Iterator[Block]:
        text, line = _tidy(piece.text), piece.line
        for lines in text.split("\n\n"):
            body = lines.lstrip("\n")
            first, body = line + len(lines) - len(body), body.rstrip("\n")
            line += lines.count("\n") + 2
            # A mark in mid-block, as when files are joined, begins another block.
            for part in re.split(f"\n(?={DOCSTART})", body) if DOCSTART in body else [body]:
                if part:
                    yield self._block(part, piece.path, first)
                first += part.count("\n") + 1 if part is not body else 0

    def sentence(self, block: Block, path: str, *, labelled: bool) -> Sentence:
        """The block's tokens. Words are interned, since a corpus repeats them."""
        words = list(map(sys.intern, block.columns[self.token]))
        columns: list[list[str] | None] = list(block.columns)
        columns[self.token] = words
        sentence = Sentence(words, (), columns, path, block.line)
        if "" in words:
            raise InputError(f"{path}:{block.line + words.index('')}: the token is empty. Add it.")
        if self.tag is not None:
            tags, columns[self.tag] = block.columns[self.tag], None
            if labelled and tags.count(OUTSIDE) < len(tags):
                try:
                    sentence.spans = spans_from_tags(tags)
                except BadTag as bad:
                    raise InputError(
                        f"{path}:{block.line + bad.position}: {tags[bad.position]!r} is not a tag. "
                        "Write O, or a type after B- or I-, such as B-city."
                    ) from None
        elif labelled:
            raise InputError(
                f"{path}:{block.line}: no column holds tags. After each token, write a TAB and "
                "O or a tag such as B-city."
            )
        return sentence

    def _block(self, text: str, path: str, line: int) -> Block:
        heading = []
        while text[:1] in ("#", "-") and self._is_heading((parts := text.partition("\n"))[0]):
            heading.append(parts[0])
            text, line = parts[2], line + 1
        if not text:
            return Block(heading, [], line)
        text = text if self.tabs else _SPACES.sub("\t", text)
        # With each line end as a cell of its own, one split finds every column.
        cells, stride = text.replace("\n", "\t\n\t").split("\t"), self.width + 1
        line_ends = text.count("\n")
        is_whole = len(cells) == (line_ends + 1) * stride - 1
        if not is_whole or cells[self.width :: stride].count("\n") != line_ends:
            raise self._ragged(text, path, line)
        return Block(heading, [cells[n::stride] for n in range(self.width)], line)

    def _is_heading(self, line: str) -> bool:
        if _DOCUMENT_MARK.match(line):
            return True
        cells = line.split("\t") if self.tabs else _SPACES.split(line)
        fits = len(cells) == self.width and (self.tag is None or split_tag(cells[self.tag]))
        return bool(_COMMENT.match(line)) and (self.token > 0 or not fits)

    def _ragged(self, text: str, path: str, first: int) -> InputError:
        widths = enumerate((line.count("\t") + 1 for line in text.split("\n")), start=first)
        line, width = next((line, width) for line, width in widths if width != self.width)
        mend = "Separate them by one TAB." if self.tabs else "If a token holds a space, use TABs."
        return InputError(
            f"{path}:{line}: {width} column{'s' * (width > 1)} where the other lines have "
            f"{self.width}. Give every line the same columns. {mend}"
        )


def with_layout(pieces: Iterable[Piece]) -> Iterator[tuple[Piece, ConllLayout]]:
    """Each piece of one file, with the layout that the file's first tokens show."""
    layout = None
    for piece in pieces:
        if not layout and (layout := ConllLayout.detect(piece)) and layout.width > 2 and layout.tag:
            columns = layout.token + 1, layout.tag + 1
            log.info("%s: tokens are in column %d and tags in column %d.", piece.path, *columns)
        yield piece, layout or ConllLayout(tabs=True, width=2, token=0, tag=1)


def _tidy(text: str) -> str:
    """With LF line ends, and no spaces around cells."""
    if "\r" in text:
        text = LINE_END.sub("\n", text)
    text = text.replace("\n\ufeff", "\n")  # Left by joining files.
    if " " in text or "\t\n" in text or text.endswith("\t"):
        text = _LOOSE_SPACE.sub("", text)
    return text


def _share(cells: tuple[str, ...], test: Callable[[str], object]) -> float:
    return sum(n for cell, n in Counter(cells).items() if test(cell)) / len(cells)


def _is_nested(inner: tuple[str, ...], outer: tuple[str, ...]) -> bool:
    inner_types, outer_types = ({tag[2:] for tag in set(tags)} - {""} for tags in (inner, outer))
    return bool(inner_types & outer_types) and inner.count(OUTSIDE) > outer.count(OUTSIDE)
