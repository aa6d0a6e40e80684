"""What a shard does with its part of the corpus. The code is the same in every engine."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from finener.allowed import gold_tags
from finener.arrays import Array, Features, ranges
from finener.corpus.documents import Sentence
from finener.corpus.schemes import OUTSIDE
from finener.crf.counts import Counts, count_pairs
from finener.crf.linear import Layout
from finener.crf.objective import ChainLoss, Examples
from finener.crf.transitions import Transitions
from finener.evaluate.mentions import Mentions
from finener.features.extractor import Extractor
from finener.features.index import Attributes
from finener.features.recipe import Recipe, Survey


class Shard(NamedTuple):
    """Sentences as integers. Attributes and tags have the shard's own numbers."""

    features: Features
    attributes: Attributes
    tags: Array  # (tokens,)
    tag_names: list[str]
    mentions: Mentions
    survey: Survey


class Selection(NamedTuple):
    """Which of a shard's sentences to learn from, and which labels each of their tags allows."""

    sentences: Array
    rows: dict[str, int]  # For each tag, a row of `allowed`.
    allowed: Array

    def examples(self, shard: Shard) -> Examples:
        rows = np.array([self.rows.get(name, 0) for name in shard.tag_names], np.int32)
        return Examples(shard.features, rows[shard.tags], self.allowed, self.sentences)


def extract(recipe: Recipe, sentences: Sequence[Sentence]) -> Shard:
    extractor, scheme = Extractor(recipe), recipe.config.scheme
    features = extractor(sentences)
    numbers = defaultdict(count(1).__next__, {OUTSIDE: 0})
    tags = np.zeros(len(features.word), np.int32)
    for start, sentence in zip(features.starts.tolist(), sentences, strict=False):
        if sentence.spans or sentence.unsure or scheme == "plain":
            names = gold_tags(sentence, scheme)
            tags[start : start + len(names)] = list(map(numbers.__getitem__, names))
    attributes = extractor.index.attributes()
    return Shard(
        features, attributes, tags, list(numbers), Mentions.of(sentences), recipe.survey(sentences)
    )


def describe(shard: Shard, _: None) -> tuple[Attributes, Array, Survey]:
    """The shard's attributes, the lengths of its sentences, and its survey."""
    return shard.attributes, np.diff(shard.features.starts), shard.survey


def tags_used(shard: Shard, sentences: Array) -> list[str]:
    starts = shard.features.starts
    tags = shard.tags[ranges(starts[sentences], np.diff(starts)[sentences])]
    return [shard.tag_names[tag] for tag in np.flatnonzero(np.bincount(tags))]


def mentions_used(shard: Shard, sentences: Array) -> Array:
    return shard.mentions.within(sentences)


def count_gold(shard: Shard, selection: Selection) -> tuple[Counts, Array]:
    """How often each attribute has each label, and each label follows each other."""
    examples, features = selection.examples(shard), shard.features
    tokens, labels = examples.labelled_tokens()
    sizes = labels, len(shard.attributes.keys), selection.allowed.shape[1]
    of_words = count_pairs(features.of_words, features.word[tokens], *sizes)
    of_tokens = count_pairs(features.of_tokens, tokens, *sizes)
    counts = Counts(*map(np.concatenate, zip(of_words, of_tokens, strict=True)))
    return counts, examples.count_moves(examples.tokens(skip_last=1))


def build_loss(shard: Shard, plan: tuple[Selection, Layout, Transitions, Array]) -> ChainLoss:
    selection, layout, transitions, costs = plan
    return ChainLoss(selection.examples(shard), layout, transitions, costs)
