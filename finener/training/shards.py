"""What a shard does with its part of the corpus. The code is the same in every engine."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from finener.arrays import Array, Features
from finener.config import Config
from finener.corpus.documents import Sentence
from finener.corpus.schemes import OUTSIDE, tags_from_spans
from finener.crf.counts import Counts, count_pairs
from finener.crf.linear import Layout
from finener.crf.objective import ChainLoss, Examples
from finener.crf.transitions import Transitions
from finener.errors import InputError
from finener.features.extractor import Extractor
from finener.features.index import Attributes


class Shard(NamedTuple):
    """Sentences as integers. Attributes and tags have the shard's own numbers."""

    features: Features
    attributes: Attributes
    tags: Array  # (tokens,)
    tag_names: list[str]


class Selection(NamedTuple):
    """Which of a shard's sentences to learn from, and the model's number for each tag."""

    sentences: Array
    label_numbers: dict[str, int]

    def examples(self, shard: Shard) -> Examples:
        numbers = [self.label_numbers.get(name, 0) for name in shard.tag_names]
        return Examples(shard.features, np.array(numbers, np.uint16)[shard.tags], self.sentences)


def extract(config: Config, sentences: Sequence[Sentence]) -> Shard:
    extractor = Extractor(config)
    features = extractor(sentences)
    numbers = defaultdict(count(1).__next__, {OUTSIDE: 0})
    tags = np.zeros(len(features.word), np.int32)
    for start, sentence in zip(features.starts.tolist(), sentences, strict=False):
        if sentence.spans:
            _check_spans(sentence)
            names = tags_from_spans(sentence.spans, len(sentence.words), config.scheme)
            tags[start : start + len(names)] = list(map(numbers.__getitem__, names))
    return Shard(features, extractor.index.attributes(), tags, list(numbers))


def _check_spans(sentence: Sentence) -> None:
    free = 0
    for span in sorted(sentence.spans):
        if not free <= span[0] < span[1] <= len(sentence.words) or not span[2].strip():
            raise InputError(
                f"{sentence.place}{span} is empty, overlaps another span or lies outside its "
                f"sentence of {len(sentence.words)} tokens."
            )
        free = span[1]


def describe(shard: Shard, _: None) -> tuple[Attributes, Array]:
    """The shard's attributes and the lengths of its sentences."""
    return shard.attributes, np.diff(shard.features.starts)


def tags_used(shard: Shard, sentences: Array) -> list[str]:
    tokens = Examples(shard.features, shard.tags, sentences).tokens()
    return [shard.tag_names[tag] for tag in np.flatnonzero(np.bincount(shard.tags[tokens]))]


def count_gold(shard: Shard, selection: Selection) -> tuple[Counts, Array]:
    """How often each attribute has each label, and each label follows each other."""
    examples, features = selection.examples(shard), shard.features
    tokens, n_labels = examples.tokens(), len(selection.label_numbers)
    sizes = examples.gold[tokens], len(shard.attributes.keys), n_labels
    of_words = count_pairs(features.of_words, features.word[tokens], *sizes)
    of_tokens = count_pairs(features.of_tokens, tokens, *sizes)
    counts = Counts(*map(np.concatenate, zip(of_words, of_tokens, strict=True)))
    return counts, examples.count_moves(n_labels)


def build_loss(shard: Shard, plan: tuple[Selection, Layout, Transitions, Array]) -> ChainLoss:
    selection, layout, transitions, costs = plan
    return ChainLoss(selection.examples(shard), layout, transitions, costs)
