"""All that it takes to turn text into attributes. It pickles, and is part of the model file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from finener.config import Config
from finener.config.templates import CLUSTER_FIELD, Slot, parse_templates
from finener.corpus.documents import Sentence
from finener.errors import ConfigError
from finener.features.coverage import count_coverage, report_coverage
from finener.features.gazetteers import MAX_LISTS, Gazetteers
from finener.features.patterns import Patterns
from finener.features.vectors import WordVectors
from finener.model_file import Parts, require
from finener.text.habits import Habits, count_habits


class Survey(NamedTuple):
    """What a shard has counted in its sentences."""

    habits: Counter[Any]
    coverage: Counter[Any]


@dataclass(frozen=True)
class Recipe:
    config: Config
    habits: Habits = field(default_factory=Habits)
    gazetteers: Gazetteers | None = None
    vectors: WordVectors | None = None

    @classmethod
    def prepare(cls, config: Config) -> Self:
        """Read the gazetteers and the vectors that the settings name."""
        bare = cls(config)
        if not bare.slots and not config.vectors:
            raise ConfigError("every template needs gazetteers, patterns or vectors. Add `word`.")
        for setting, name, is_used in (
            ("gazetteers", "gazetteer", "gazetteer" in bare._fields),
            ("patterns", "pattern", "pattern" in bare._fields),
            ("vectors", "vector", "vector" in config.features or bare._cluster_counts),
        ):
            if getattr(config, setting) and not is_used:
                raise ConfigError(f"no template uses the {setting}. Add `{name}` to `features`.")
        Patterns(config.patterns)
        gazetteers = Gazetteers.read(config) if config.gazetteers else None
        vectors = WordVectors.read(config.vectors, bare._cluster_counts) if config.vectors else None
        return cls(config, Habits(), gazetteers, vectors)

    @cached_property
    def slots(self) -> list[Slot]:
        """Those of the templates whose sources the settings give. `vector` has none."""
        config = self.config
        places = {"gazetteer": len(config.gazetteers), "pattern": len(config.patterns)}
        return [
            slot
            for slot in parse_templates(config.features, config.columns, places)
            if config.features[slot.template - 1] != "vector"
            and (config.vectors or not any(CLUSTER_FIELD.fullmatch(f.name) for f, _ in slot.parts))
        ]

    @property
    def key_width(self) -> int:
        return 1 + max([1, *(len(slot.parts) for slot in self.slots)])

    @property
    def _fields(self) -> set[str]:
        return {field.name for slot in self.slots for field, _ in slot.parts}

    @property
    def _cluster_counts(self) -> list[int]:
        return sorted(
            int(found[1]) for found in map(CLUSTER_FIELD.fullmatch, self._fields) if found
        )

    def survey(self, sentences: Sequence[Sentence]) -> Survey:
        return Survey(
            _habits_in(sentences),
            count_coverage(sentences, self.config, self.gazetteers, self.vectors),
        )

    def cutting_like(self, sentences: Sequence[Sentence]) -> Self:
        return replace(self, habits=Habits.from_counts(_habits_in(sentences)))

    def informed(self, surveys: Iterable[Survey]) -> Self:
        """With the corpus's way of cutting text. No attribute depends on that."""
        total = Survey(Counter(), Counter())
        for survey in surveys:
            total.habits.update(survey.habits)
            total.coverage.update(survey.coverage)
        report_coverage(total.coverage, self.config)
        return replace(self, habits=Habits.from_counts(total.habits))

    def parts(self) -> Parts:
        parts = Parts({"settings": self.config.as_dict(), "habits": asdict(self.habits)})
        for source in (self.gazetteers, self.vectors):
            parts.update(source.parts() if source else {})
        return parts

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        # Format 1 lacks this setting: a tree model's chain always had the top level.
        config = Config(tree_fine_types=0).with_settings(parts.mapping("settings"))
        habits = Habits(**parts.mapping("habits"))
        for table in (habits.marks, habits.tokens, habits.words, habits.run_on):
            require(isinstance(table, dict) and all(table), "habits")
        require(all(type(times) is int and times > 0 for times in habits.words.values()), "habits")
        require(len(config.gazetteers) <= MAX_LISTS, "settings")
        Patterns(config.patterns)
        gazetteers = Gazetteers.from_parts(parts) if config.gazetteers else None
        vectors = (
            WordVectors.from_parts(parts, cls(config)._cluster_counts) if config.vectors else None
        )
        return cls(config, habits, gazetteers, vectors)


def _habits_in(sentences: Sequence[Sentence]) -> Counter[Any]:
    entities = (s.words[span[0] : span[1]] for s in sentences for span in s.spans)
    return count_habits((sentence.words for sentence in sentences), entities)
