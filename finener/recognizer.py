"""The public object: train, tag, save and load."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

from finener.config import Config
from finener.corpus.documents import Document, Entity, Sentence, Span, sentences_of
from finener.corpus.reading import read_corpus
from finener.evaluate.scores import score
from finener.features.extractor import Extractor
from finener.files import PathLike
from finener.model import Model
from finener.model_file import read_parts, write_parts
from finener.text.tokenizer import Tokenizer
from finener.training.progress import Listener

# A file, or any mix of files, documents and sentences.
Corpus: TypeAlias = PathLike | Iterable[PathLike | Document | Sentence]


def as_documents(corpus: Corpus) -> list[Document]:
    documents = []
    for item in [corpus] if isinstance(corpus, str | os.PathLike) else corpus:
        if isinstance(item, str | os.PathLike):
            documents += read_corpus(item)
        else:
            documents.append(item if isinstance(item, Document) else Document([item]))
    return documents


class Recognizer:
    """Finds entities with a trained model. Threads may share one."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def train(
        cls,
        corpus: Corpus,
        config: Config | None = None,
        *,
        dev: Corpus = (),
        workers: int | None = None,
        on_iteration: Listener | None = None,
    ) -> Self:
        """Learn from a corpus. With `dev`, stop early and keep the best weights on it."""
        from finener.training.trainer import local_trainer  # Tagging does without SciPy.

        sentences, dev_sentences = (sentences_of(as_documents(part)) for part in (corpus, dev))
        with local_trainer(sentences, config or Config(), workers) as trainer:
            return cls(trainer.fit(dev=dev_sentences, listener=on_iteration))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return cls(read_parts(path, Model.from_parts))

    def save(self, path: PathLike) -> None:
        """Write the model. If that fails, a file that was there stays as it was."""
        write_parts(path, self.model.parts())

    @property
    def config(self) -> Config:
        return self.model.config

    @property
    def types(self) -> list[str]:
        return self.model.labels.types

    def tag(self, text: str) -> list[Entity]:
        """The entities in raw text, with character offsets."""
        return self.tag_texts([text])[0]

    def tag_texts(self, texts: Iterable[str]) -> list[list[Entity]]:
        """`tag` for many texts, which is much faster than one at a time."""
        texts = list(texts)
        tokens = self._tokenizer(texts)
        features = self._extractor(list(map(Sentence, tokens.by_sentence())))
        labels = self.model.chain.decode(features)
        first, end, types = self.model.labels.find_spans(labels, features.starts)
        places = (
            tokens.text[first].tolist(),
            tokens.start[first].tolist(),
            tokens.end[end - 1].tolist(),
        )
        entities: list[list[Entity]] = [[] for _ in texts]
        for number, start, stop, label in zip(*places, types, strict=True):
            entities[number].append(Entity(start, stop, texts[number][start:stop], label))
        return entities

    def tokenize(self, texts: Iterable[str]) -> list[list[str]]:
        """The texts' sentences, as lists of words."""
        return self._tokenizer(list(texts)).by_sentence()

    def tag_sentences(self, sentences: Iterable[Sentence | Sequence[str]]) -> list[list[Span]]:
        """The entities in sentences that are already cut into words, with token offsets."""
        features = self._extractor([_as_sentence(sentence) for sentence in sentences])
        return self.model.labels.spans(self.model.chain.decode(features), features.starts)

    def evaluate(self, corpus: Corpus) -> dict[str, Any]:
        """The scores that `finener eval --json` prints."""
        sentences = sentences_of(as_documents(corpus))
        return score((sentence.spans for sentence in sentences), self.tag_sentences(sentences))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)  # Without the caches.

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self.config, self.model.attributes)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self.config.lang)


def _as_sentence(sentence: Sentence | Sequence[str]) -> Sentence:
    if isinstance(sentence, str):
        raise TypeError("tag_sentences takes lists of words. For raw text, use tag or tag_texts.")
    return sentence if isinstance(sentence, Sentence) else Sentence(sentence)
