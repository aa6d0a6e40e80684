"""Applies the templates to sentences."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain, count

import numpy as np

from finener.arrays import Array, Features, Rows, offsets
from finener.caching import BatchCache
from finener.config import Config
from finener.corpus.documents import Sentence
from finener.errors import InputError
from finener.features.index import CHUNK, AttributeIndex, Attributes
from finener.features.recipe import Recipe
from finener.features.templates import Field, Slot, is_word_field, parse_templates
from finener.features.words import WordForms
from finener.kernels.keys import build_keys
from finener.text.normalise import normalise

CACHED_WORDS = 50_000


class Extractor:
    """Given `attributes`, it finds only those. Otherwise its index grows with what it sees.

    Fields are computed once for each distinct word, and so are the attributes that look no
    further than the word. Windows and conjunctions are then built from integer ids.
    """

    def __init__(self, recipe: Recipe | Config, attributes: Attributes | None = None) -> None:
        config = recipe if isinstance(recipe, Config) else recipe.config
        self._config, self._grows = config, attributes is None
        slots = parse_templates(config.features, config.columns)
        self.key_width = 1 + max(len(slot.parts) for slot in slots)
        self.index = AttributeIndex.of(attributes) if attributes else AttributeIndex(self.key_width)

        own = [s for s in slots if all(is_word_field(f.name) and not at for f, at in s.parts)]
        context = [slot for slot in slots if slot not in own]
        self._word_fields = [f for f in _fields(context + own) if is_word_field(f.name)]
        self._token_fields = [f for f in _fields(context) if not is_word_field(f.name)]
        self._n_shared = len(_fields(context)) - len(self._token_fields)  # They come first.
        self._own_slots = self._table(own, self._word_fields)
        self._context_slots = self._table(
            context, self._word_fields[: self._n_shared] + self._token_fields
        )
        self._cache = BatchCache[bytes](CACHED_WORDS)

    def __call__(self, sentences: Sequence[Sentence]) -> Features:
        starts = offsets([len(sentence.words) for sentence in sentences])
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        words = chain.from_iterable([sentence.words for sentence in sentences])
        word = np.fromiter(map(numbers.__getitem__, words), np.int32, starts[-1])
        by_word = self._word_values(list(numbers))

        by_token = np.empty((len(word), self._n_shared + len(self._token_fields)), np.int32)
        by_token[:, : self._n_shared] = by_word[:, : self._n_shared].take(word, axis=0)
        for column, field in enumerate(self._token_fields, start=self._n_shared):
            cells = chain.from_iterable(self._column(s, field.name) for s in sentences)
            by_token[:, column] = self.index.value_ids(cells, add=self._grows)

        of_words = self._attributes(by_word, offsets([len(by_word)]), self._own_slots)
        return Features(
            starts, word, of_words, self._attributes(by_token, starts, self._context_slots)
        )

    def _word_values(self, words: list[str]) -> Array:
        """Value ids, (words, word fields)."""
        if self._grows:
            return self._compute(words)
        cached = self._cache.get(words, lambda new: map(bytes, self._compute(new)))
        rows = np.frombuffer(bytearray().join(cached), np.int32)
        return rows.reshape(len(words), len(self._word_fields))

    def _compute(self, words: list[str]) -> Array:
        forms = WordForms(words, partial(normalise, steps=self._config.normalise))
        values = np.empty((len(words), len(self._word_fields)), np.int32)
        for column, field in enumerate(self._word_fields):
            values[:, column] = self.index.value_ids(forms.values(field), add=self._grows)
        return values

    def _column(self, sentence: Sentence, name: str) -> Sequence[str]:
        number = self._config.columns[name]
        cells = sentence.columns[number - 1] if number <= len(sentence.columns) else None
        if cells is None:
            raise InputError(
                f"{sentence.place}the features need {name!r} in column {number}, which is missing "
                "or holds the tags. Give CoNLL input with that column."
            )
        return cells

    def _attributes(self, values: Array, starts: Array, slots: Array) -> Rows:
        ids = np.empty((len(values), len(slots)), np.int32)
        step = CHUNK // (len(slots) + 1)
        keys = np.zeros((min(step, len(values)), len(slots), self.key_width), np.int32)
        for first in range(0, len(values), step):
            found = ids[first : first + step]
            sentence = int(starts.searchsorted(first, "right")) - 1
            build_keys(values, starts, sentence, first, slots, keys[: len(found)])
            flat = keys[: len(found)].reshape(-1, self.key_width)
            self.index.find(flat, found.reshape(-1), add=self._grows)
        return Rows.from_matrix(ids)

    def _table(self, slots: list[Slot], fields: list[Field]) -> Array:
        """The slots as build_keys reads them."""
        table = np.zeros((len(slots), 2 * self.key_width), np.int32)
        for row, slot in zip(table, slots, strict=True):
            parts = [number for field, at in slot.parts for number in (fields.index(field), at)]
            row[: 2 + len(parts)] = slot.template, len(slot.parts), *parts
        return table


def _fields(slots: list[Slot]) -> list[Field]:
    return list(dict.fromkeys(field for slot in slots for field, _ in slot.parts))
