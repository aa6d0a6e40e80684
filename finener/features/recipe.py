"""All that it takes to turn text into attributes. It pickles, and is part of the model file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

from finener.config import Config
from finener.corpus.documents import Sentence
from finener.features.templates import parse_templates
from finener.model_file import Parts

# What a shard has counted in its sentences. Surveys add up.
Survey: TypeAlias = Counter[Any]


@dataclass(frozen=True)
class Recipe:
    config: Config
    habits: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def prepare(cls, config: Config) -> Self:
        """Read the gazetteers and the vectors that the settings name."""
        return cls(config)

    @property
    def key_width(self) -> int:
        slots = parse_templates(self.config.features, self.config.columns)
        return 1 + max(len(slot.parts) for slot in slots)

    def survey(self, sentences: Sequence[Sentence]) -> Survey:
        return Survey()

    def informed(self, surveys: Iterable[Survey]) -> Self:
        """With the corpus's way of cutting text. No label and no attribute depends on that."""
        return replace(self)

    def parts(self) -> Parts:
        return Parts({"settings": self.config.as_dict()})

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        return cls(Config().with_settings(parts.mapping("settings")))
