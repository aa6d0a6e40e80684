"""From a model and sentences to entities, with their probabilities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from finener.allowed import OR, pinned_tags
from finener.arrays import Array, Features
from finener.corpus.documents import Sentence, Span
from finener.crf.chain import TokenCosts
from finener.crf.lattice import Lattice
from finener.errors import InputError
from finener.model import Model


class Prediction(NamedTuple):
    """An entity by tokens, as a model finds it."""

    start: int
    end: int
    label: str
    confidence: float | None = None  # P(there is exactly this entity), if it was asked for.
    path: tuple[str, ...] = ()  # With a taxonomy: from the top level down to `label`.
    labels: tuple[str, ...] = ()  # With several types a mention: all of them.


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How to tag. These are the keyword options of the Recognizer's methods."""

    confidence: bool = False
    min_confidence: float = 0.0  # Drop less likely entities.
    recall_bias: float = 0.0  # Taken from the score of O: above 0 finds more, below 0 fewer.
    # What the input's own labels are: nothing, binding, or all the mentions that there are.
    given: Literal["ignore", "pins", "mentions"] = "ignore"

    @property
    def needs_probabilities(self) -> bool:
        return self.confidence or self.min_confidence > 0


def by_sentence(
    starts: Array, first: Array, end: Array, *columns: Iterable[object]
) -> list[list[Prediction]]:
    """Group entities, given by tokens of all the sentences and then their other fields."""
    sentence = starts.searchsorted(first, "right") - 1
    bounds = (first - starts[sentence]).tolist(), (end - starts[sentence]).tolist()
    grouped: list[list[Prediction]] = [[] for _ in range(len(starts) - 1)]
    for number, found in zip(sentence.tolist(), map(Prediction, *bounds, *columns), strict=True):
        grouped[number].append(found)
    return grouped


def as_spans(predictions: Iterable[Prediction]) -> list[Span]:
    """A span for each type of each entity."""
    return [Span(p.start, p.end, label) for p in predictions for label in p.labels or [p.label]]


class Decoder:
    """A model's view of some sentences."""

    def __init__(
        self, model: Model, sentences: Sequence[Sentence], features: Features, decoding: Decoding
    ) -> None:
        self.model, self.sentences, self.features = model, sentences, features
        self.decoding = decoding
        self.lattice = Lattice(model.chain, features, self._costs())

    def predictions(self) -> list[list[Prediction]]:
        labels, starts = self.model.labels, self.features.starts
        first, end, kind = labels.find_spans(self.lattice.best, starts)
        types = np.array(labels.types, object)[kind]
        if not self.decoding.needs_probabilities:
            return by_sentence(starts, first, end, types)
        confidence = self.type_probabilities(first, end)[np.arange(len(kind)), kind]
        kept = confidence >= self.decoding.min_confidence
        return by_sentence(starts, first[kept], end[kept], types[kept], confidence[kept].tolist())

    def type_probabilities(self, first: Array, end: Array) -> Array:
        """(spans, the chain's types): P(the span is exactly one entity, of that type)."""
        labels = self.model.labels
        by_label = self.lattice.span_probabilities(first, end, labels.joined)
        by_type: Array = by_label @ (labels.type[:, None] == np.arange(len(labels.types)))
        return by_type.clip(0, 1)

    def _costs(self) -> TokenCosts | None:
        labels, decoding = self.model.labels, self.decoding
        bias = -decoding.recall_bias * (labels.type < 0)
        if decoding.given == "ignore":
            return TokenCosts(np.zeros(len(self.features.word), np.int32), bias[None])
        rows: dict[str, int] = {}
        masks, by_token = [np.ones(len(labels), bool)], []
        for sentence in self.sentences:
            complete = decoding.given == "mentions"
            for tags in pinned_tags(sentence, self.model.config.scheme, complete=complete):
                if tags not in rows:
                    rows[tags] = len(masks)
                    masks.append(labels.allowed(tags))
                    if not masks[-1].any():
                        raise InputError(
                            f"{sentence.place}the model has no label {tags.split(OR)[0]!r}. "
                            f"Its types are {', '.join(labels.types)}."
                        )
                by_token.append(rows[tags])
        return TokenCosts(np.array(by_token, np.int32), np.where(masks, bias, -np.inf))
