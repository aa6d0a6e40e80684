"""CoNLL columns: a token on each line, and a blank line after each sentence."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from finener.corpus.documents import Sentence
from finener.corpus.tags import PREFIXED, is_tag, read_tags, with_prefixes
from finener.errors import InputError
from finener.files import LINE_END, Piece

DOCSTART = "-DOCSTART-"

COMMENT = re.compile(r"#(?:[ \t#]|\S*=|$)")
DOCUMENT_MARK = re.compile(rf"{DOCSTART}(?:[ \t]|$)|# ?newdoc\b")
_LOOSE_SPACE = re.compile(r"(?<![ \t])[ \t]+$|^ +| +(?=\t)|(?<=\t) +", re.MULTILINE)
SPACES = re.compile(r"[ \t]+")


class Block(NamedTuple):
    """The lines between two blank ones: comments and marks, then tokens."""

    heading: list[str]
    columns: list[list[str]]  # Empty if there is no token.
    line: int  # Of the first token.

    @property
    def begins_document(self) -> bool:
        return any(map(DOCUMENT_MARK.match, self.heading))


@dataclass(frozen=True)
class ConllLayout:
    """How one file is arranged. Columns are counted from 0."""

    tabs: bool  # If so, tokens may hold spaces.
    width: int
    token: int
    tag: int | None
    style: str = PREFIXED

    def blocks(self, piece: Piece) -> Iterator[Block]:
        text, line = tidy(piece.text), piece.line
        for lines in text.split("\n\n"):
            body = lines.lstrip("\n")
            first, body = line + len(lines) - len(body), body.rstrip("\n")
            line += lines.count("\n") + 2
            # A mark in mid-block, as when files are joined, begins another block.
            for part in re.split(f"\n(?={DOCSTART})", body) if DOCSTART in body else [body]:
                if part:
                    yield self._block(part, piece.path, first)
                first += part.count("\n") + 1 if part is not body else 0

    def sentence(
        self, block: Block, path: str, *, labelled: bool, keep_tags: bool = False
    ) -> Sentence:
        """The block's tokens. Words are interned, since a corpus repeats them."""
        words = list(map(sys.intern, block.columns[self.token]))
        columns: list[list[str] | None] = list(block.columns)
        columns[self.token] = words
        sentence = Sentence(words, (), columns, path, block.line)
        if "" in words:
            raise InputError(f"{path}:{block.line + words.index('')}: the token is empty. Add it.")
        if self.tag is not None:
            tags, columns[self.tag] = block.columns[self.tag], None
            if labelled or keep_tags:
                read_tags(sentence, tags, self.style)
            if keep_tags:
                sentence.tags = with_prefixes(tags, self.style)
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
        text = text if self.tabs else SPACES.sub("\t", text)
        # With each line end as a cell of its own, one split finds every column.
        cells, stride = text.replace("\n", "\t\n\t").split("\t"), self.width + 1
        line_ends = text.count("\n")
        is_whole = len(cells) == (line_ends + 1) * stride - 1
        if not is_whole or cells[self.width :: stride].count("\n") != line_ends:
            raise self._ragged(text, path, line)
        return Block(heading, [cells[n::stride] for n in range(self.width)], line)

    def _is_heading(self, line: str) -> bool:
        if DOCUMENT_MARK.match(line):
            return True
        cells = line.split("\t") if self.tabs else SPACES.split(line)
        fits = len(cells) == self.width and self._fits(cells)
        return bool(COMMENT.match(line)) and (self.token > 0 or not fits)

    def _fits(self, cells: list[str]) -> bool:
        """Whether a line that begins with # can be a token's."""
        if self.tag is None or self.style == PREFIXED:
            return self.tag is None or is_tag(cells[self.tag])
        return self.tabs or "=" not in "".join(cells)

    def _ragged(self, text: str, path: str, first: int) -> InputError:
        widths = enumerate((line.count("\t") + 1 for line in text.split("\n")), start=first)
        line, width = next((line, width) for line, width in widths if width != self.width)
        mend = "Separate them by one TAB." if self.tabs else "If a token holds a space, use TABs."
        return InputError(
            f"{path}:{line}: {width} column{'s' * (width > 1)} where the other lines have "
            f"{self.width}. Give every line the same columns. {mend}"
        )


def tidy(text: str) -> str:
    """With LF line ends, and no spaces around cells."""
    if "\r" in text:
        text = LINE_END.sub("\n", text)
    text = text.replace("\n\ufeff", "\n")  # Left by joining files.
    if " " in text or "\t\n" in text or text.endswith("\t"):
        text = _LOOSE_SPACE.sub("", text)
    return text
