"""Documents, sentences and the entities in them. Every end is exclusive."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """An entity, by tokens."""

    start: int
    end: int
    label: str


class Entity(NamedTuple):
    """An entity in raw text, by characters."""

    start: int
    end: int
    text: str
    label: str


@dataclass(slots=True)
class Sentence:
    words: Sequence[str]
    spans: Sequence[Span] = ()
    # Every column of a CoNLL file, with None for the tags, which no feature may see.
    columns: Sequence[Sequence[str] | None] = ()
    path: str = ""
    line: int = 0

    @property
    def place(self) -> str:
        """The start of a message about this sentence."""
        return f"{self.path}:{self.line}: " if self.path else ""


@dataclass(slots=True)
class Document:
    """Sentences that stay together in a fold. Without document marks, each sentence is one."""

    sentences: list[Sentence]


def sentences_of(corpus: Iterable[Document | Sentence]) -> list[Sentence]:
    return [
        sentence
        for item in corpus
        for sentence in (item.sentences if isinstance(item, Document) else [item])
    ]
