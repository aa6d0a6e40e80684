"""Labelled corpora from files."""

from collections.abc import Iterator

from finener.corpus.conll import with_layout
from finener.corpus.documents import Document, Sentence
from finener.errors import InputError
from finener.files import BLANK_LINE, PathLike, cut_pieces, display_name, read_available


def read_corpus(*paths: PathLike, encoding: str = "utf-8") -> list[Document]:
    """The documents of CoNLL files; `-` is standard input."""
    return [document for path in paths for document in stream_documents(path, encoding)]


def stream_documents(path: PathLike, encoding: str = "utf-8") -> Iterator[Document]:
    documents = _conll_documents(path, encoding)
    first = next(documents, None)
    if first is None:
        raise InputError(
            f"{display_name(path)}: no sentences. Write a token and its tag on each line."
        )
    yield first
    yield from documents


def _conll_documents(path: PathLike, encoding: str) -> Iterator[Document]:
    marked, sentences = False, list[Sentence]()
    pieces = cut_pieces(read_available(path, encoding), path, BLANK_LINE)
    for piece, layout in with_layout(pieces):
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
