"""Labelled corpora from files."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import PurePath
from typing import Any

from finener.corpus.doc_bin import doc_bin_documents
from finener.corpus.documents import Document, Sentence
from finener.corpus.json_corpus import json_documents
from finener.corpus.layouts import SAMPLE_CHARACTERS, with_layout
from finener.corpus.notes import Notes
from finener.corpus.options import AS_FOUND, FORMATS, Reading
from finener.corpus.sequences import SequenceAudit
from finener.corpus.tags import PREFIXED
from finener.errors import InputError, suggest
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

_EXTENSIONS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_EXTENSIONS |= {".conllu": "conllu", ".conllup": "conllu", ".csv": "csv", ".spacy": "spacy"}
_EXTENSIONS |= dict.fromkeys([".conll", ".conll2003", ".iob", ".iob2", ".bio", ".tsv"], "conll")


def format_by_name(path: PathLike) -> str | None:
    return _EXTENSIONS.get(PurePath(display_name(path).lower().removesuffix(".gz")).suffix)


def read_corpus(*paths: PathLike, reading: Reading = AS_FOUND, **options: Any) -> list[Document]:
    """The files' documents; `-` is standard input. `options` are fields of `Reading`."""
    reading = reading._replace(**options)
    return [document for path in paths for document in stream_documents(path, reading)]


def stream_documents(
    path: PathLike, reading: Reading = AS_FOUND, notes: Notes | None = None
) -> Iterator[Document]:
    """One file's documents, read as they are asked for. Without `notes`, faults are warnings."""
    own, is_empty = Notes() if notes is None else notes, True
    for document in _documents(path, reading, own):
        is_empty = False
        yield document
    if notes is None:
        own.warn()
    if is_empty:
        raise InputError(
            f"{display_name(path)}: no sentences. Write a token and its tag on each line, "
            'or JSON lines with "text" and "entities".'
        )


def _documents(path: PathLike, reading: Reading, notes: Notes) -> Iterator[Document]:
    name, form = display_name(path), reading.format or format_by_name(path)
    if form and form not in FORMATS:
        raise InputError(f"unknown format {form!r}. {suggest(form, FORMATS)}")
    if form == "spacy":
        yield from doc_bin_documents(path, reading, notes)
        return
    texts, start = read_available(path, reading.encoding), ""
    # A pipe brings text in any portions, and they must not change what the layout seems to be.
    while len(start) < 2 * SAMPLE_CHARACTERS and (text := next(texts, None)) is not None:
        start += text
    texts, audit = chain([start], texts), SequenceAudit(name)
    if form == "jsonl" or (not reading.format and JSON_START.match(start)):
        yield from json_documents(cut_pieces(texts, path, LINE_END), reading, notes, audit)
    else:
        pieces = cut_pieces(texts, path, BLANK_LINE)
        yield from _column_documents(pieces, reading._replace(format=form), audit)
    audit.report(notes)


def _column_documents(
    pieces: Iterable[Piece], reading: Reading, audit: SequenceAudit
) -> Iterator[Document]:
    marked, sentences = False, list[Sentence]()
    for piece, layout in with_layout(pieces, reading, labelled=True):
        for block in layout.blocks(piece):
            if sentences and (block.new_document or not marked):
                yield Document(sentences)
                sentences = []
            marked |= block.new_document
            if block.columns:
                sentences.append(sentence := layout.sentence(block, piece.path, labelled=True))
                if sentence.spans and layout.style == PREFIXED:
                    audit.add(sentence, layout.tags(block))
    if sentences:
        yield Document(sentences)
