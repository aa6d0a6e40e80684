"""Labelled corpora from files."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from finener.corpus.documents import Document, Sentence
from finener.corpus.json_corpus import json_documents
from finener.corpus.layouts import SAMPLE_CHARACTERS, with_layout
from finener.corpus.options import AS_FOUND, Reading
from finener.errors import InputError
from finener.files import (
    BLANK_LINE,
    LINE_END,
    PathLike,
    Piece,
    cut_pieces,
    display_name,
    read_available,
)

JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')


def read_corpus(*paths: PathLike, reading: Reading = AS_FOUND, **options: Any) -> list[Document]:
    """The files' documents; `-` is standard input. `options` are fields of `Reading`."""
    reading = reading._replace(**options)
    return [document for path in paths for document in stream_documents(path, reading)]


def stream_documents(path: PathLike, reading: Reading = AS_FOUND) -> Iterator[Document]:
    """One file's documents, read only as they are asked for."""
    documents = _documents(path, reading)
    first = next(documents, None)
    if first is None:
        raise InputError(
            f"{display_name(path)}: no sentences. Write a token and its tag on each line, "
            'or JSON lines with "text" and "entities".'
        )
    yield first
    yield from documents


def _documents(path: PathLike, reading: Reading) -> Iterator[Document]:
    texts, start = read_available(path, reading.encoding), ""
    # A pipe brings text in any portions, and they must not change what the layout seems to be.
    while len(start) < 2 * SAMPLE_CHARACTERS and (text := next(texts, None)) is not None:
        start += text
    texts = chain([start], texts)
    if reading.format == "jsonl" or (not reading.format and JSON_START.match(start)):
        return json_documents(cut_pieces(texts, path, LINE_END), reading, display_name(path))
    return _column_documents(cut_pieces(texts, path, BLANK_LINE), reading)


def _column_documents(pieces: Iterable[Piece], reading: Reading) -> Iterator[Document]:
    marked, sentences = False, list[Sentence]()
    for piece, layout in with_layout(pieces, reading, labelled=True):
        for block in layout.blocks(piece):
            begins = bool(block.heading) and block.begins_document
            if sentences and (begins or not marked):
                yield Document(sentences)
                sentences = []
            marked |= begins
            if block.columns:
                sentences.append(layout.sentence(block, piece.path, labelled=True))
    if sentences:
        yield Document(sentences)
