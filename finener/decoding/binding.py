"""Lists of names whose matches are pinned to a type."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from finener.arrays import offsets
from finener.config import Config
from finener.corpus.alignment import longest
from finener.corpus.documents import Sentence, Span
from finener.corpus.schemes import tags_from_spans
from finener.features.gazetteers import Gazetteers, Spelling
from finener.kernels.phrases import BEGIN, END, SINGLE
from finener.labelling.allowed import ANY


class BindingLists:
    """Names match as they are spelt, case included, since a wrong match cannot be overruled."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._types = list(sources)
        lists = {f"list{number}": source for number, source in enumerate(sources.values())}
        self._config = Config(gazetteers=lists, gazetteer_variants=False, normalise=())
        self._names = Gazetteers.read(self._config)

    def pinned(self, sentences: Sequence[Sentence]) -> Iterator[Sentence]:
        """With the longest matches pinned. A name in several lists may have any of their types."""
        for sentence, matches in zip(sentences, self._matches(sentences), strict=True):
            allowed: dict[int, tuple[str, ...]] = {}
            for start, end, label in longest(matches):
                tags = tags_from_spans([Span(0, end - start, label)], end - start, "bioes")
                allowed |= {at: (*allowed.get(at, ()), tag) for at, tag in enumerate(tags, start)}
            yield replace(sentence, spans=(), tags=[ANY] * len(sentence.words), unsure=allowed)

    def _matches(self, sentences: Sequence[Sentence]) -> Iterator[list[Span]]:
        starts = offsets([len(sentence.words) for sentence in sentences])
        words = [word for sentence in sentences for word in sentence.words]
        spelt = Spelling(self._config)(words)
        found = defaultdict(list)
        marks = self._names.marks(spelt, starts, len(self._types))
        for label, own in zip(self._types, marks.T, strict=True):
            first, last = (np.flatnonzero((own == mark) | (own == SINGLE)) for mark in (BEGIN, END))
            for number, start, end in zip(
                starts.searchsorted(first, "right") - 1, first, last + 1, strict=True
            ):
                found[number].append(
                    Span(int(start - starts[number]), int(end - starts[number]), label)
                )
        return (found[number] for number in range(len(sentences)))
