"""The labels of a chain: their names, which may follow which, and the spans that they spell."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from finener.arrays import Array
from finener.config import Config
from finener.corpus.documents import Span
from finener.corpus.schemes import OUTSIDE
from finener.crf.transitions import Transitions
from finener.errors import InputError

MAX_TYPES = 1000

# Labels that can follow O come first, and those that O can follow are adjacent too. The
# free transitions are then one block, and the rest lie on diagonals.
_PREFIX_ORDER = "BOSEI"


class Labels:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.number = {name: number for number, name in enumerate(names)}
        self.types = sorted({name[2:] for name in names if name != OUTSIDE})
        type_numbers = {label: number for number, label in enumerate(self.types)}
        self._type = np.array([type_numbers.get(name[2:], -1) for name in names])
        self._prefix = np.array([name[0] for name in names])

    @classmethod
    def for_tags(cls, seen: Iterable[str], config: Config) -> "Labels":
        """Those seen; with constraints, all that the seen types need."""
        names = set(seen)
        types = {name[2:] for name in names - {OUTSIDE}}
        if len(types) > MAX_TYPES:
            raise InputError(
                f"the corpus has {len(types):,} entity types, and the limit is {MAX_TYPES:,}. "
                "Check that the tags are in the right column."
            )
        if config.constrained:
            prefixes = config.scheme.upper().replace(OUTSIDE, "")
            names = {OUTSIDE} | {f"{prefix}-{label}" for prefix in prefixes for label in types}
        return cls(sorted(names, key=lambda name: (_PREFIX_ORDER.index(name[0]), name)))

    def __len__(self) -> int:
        return len(self.names)

    def transitions(self, config: Config, gold_moves: Array) -> Transitions:
        """What the settings allow and weigh, given how often each move is in the gold data."""
        anything = np.ones(len(self), bool)
        allowed, can_start, can_end = np.outer(anything, anything), anything, anything
        if config.constrained:
            can_start = ~self._continues
            can_end = ~self._is_open if config.scheme == "bioes" else anything
            same_entity = self._is_open[:, None] & (self._type[:, None] == self._type)
            allowed = np.where(self._continues, same_entity, can_end[:, None])
        least = max(config.feature_minfreq, not config.feature_possible_transitions)
        weighted = allowed & (gold_moves >= least)
        return Transitions(allowed, weighted, can_start, can_end)

    def costs(self, margin: float) -> Array:
        """[gold label, label]: missing an entity costs `margin` a token."""
        return margin * np.outer(self._type >= 0, self._type < 0)

    def find_spans(self, labels: Array, starts: Array) -> tuple[Array, Array, list[str]]:
        """The first token, end and type of each entity in sentences that lie end to end."""
        kind = self._type[labels]
        joined = np.zeros(len(labels) + 1, bool)  # To the token before.
        joined[1:-1] = self._is_open[labels[:-1]] & self._continues[labels[1:]]
        joined[1:-1] &= kind[1:] == kind[:-1]
        joined[starts] = False
        first = np.flatnonzero((kind >= 0) & ~joined[:-1])
        last = np.flatnonzero((kind >= 0) & ~joined[1:])
        return first, last + 1, list(map(self.types.__getitem__, kind[first].tolist()))

    def spans(self, labels: Array, starts: Array) -> list[list[Span]]:
        """Each sentence's entities."""
        first, end, types = self.find_spans(labels, starts)
        sentence = starts.searchsorted(first, "right") - 1
        spans = map(
            Span, (first - starts[sentence]).tolist(), (end - starts[sentence]).tolist(), types
        )
        by_sentence: list[list[Span]] = [[] for _ in range(len(starts) - 1)]
        for number, span in zip(sentence.tolist(), spans, strict=True):
            by_sentence[number].append(span)
        return by_sentence

    @cached_property
    def _continues(self) -> Array:
        return np.isin(self._prefix, ["I", "E"])

    @cached_property
    def _is_open(self) -> Array:
        return np.isin(self._prefix, ["B", "I"])
