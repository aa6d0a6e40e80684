"""The driver: runs the stages of training, and puts the model together."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from finener.algorithms import ONLINE, warn_of_unused
from finener.allowed import ANY
from finener.arrays import Array
from finener.config import Config
from finener.corpus.documents import Sentence
from finener.engines import Engine
from finener.errors import InputError
from finener.features.extractor import Extractor
from finener.features.recipe import Recipe
from finener.hierarchy.graph import Hierarchy
from finener.hierarchy.taxonomy import read_taxonomy
from finener.inventory import Inventory, taxonomy_of
from finener.model import Model, chain_meaning
from finener.training import shards
from finener.training.calibration import temperature
from finener.training.chain_stage import ChainStage
from finener.training.online import learn_online
from finener.training.progress import Listener, Outcome, Task, optimise
from finener.training.runs import Run
from finener.training.sharded import ShardedCorpus
from finener.training.typer_stage import TyperStage, typer_settings
from finener.training.warm_start import WarmStart
from finener.type_columns import TypeColumns


class Trainer:
    """Extracts features once, and can then fit models to any subset of the sentences."""

    def __init__(self, parts: Iterable[Sequence[Sentence]], recipe: Recipe, engine: Engine) -> None:
        config, parts = recipe.config, iter(parts)
        warn_of_unused(config)
        listed = read_taxonomy(config.taxonomy) if config.taxonomy else None
        first = next(parts, [])
        if first and first[0].plain and config.scheme != "plain":
            recipe = replace(recipe, config=replace(config, scheme="plain"))
        self.corpus = ShardedCorpus(chain([first] if first else [], parts), recipe, engine)
        self._recipe = self.corpus.recipe
        self._everything = np.ones(len(self.corpus.lengths), bool)
        self.inventory = self._whole_inventory(listed)

    def with_config(self, config: Config) -> "Trainer":
        """A trainer on the same shards. The features, scheme and taxonomy must be the same."""
        other = copy(self)
        other._recipe = replace(
            self._recipe, config=replace(config, scheme=self._recipe.config.scheme)
        )
        return other

    def fit(
        self,
        chosen: Array | None = None,
        dev: Sequence[Sentence] = (),
        listener: Listener | None = None,
        run: Run | None = None,
        init: Model | None = None,
    ) -> Model:
        """Learn from the sentences that the mask `chosen` marks, and from nothing else."""
        corpus, config = self.corpus, self._recipe.config
        chosen = self._everything if chosen is None else chosen
        sentences = corpus.by_shard(chosen)
        answers = self._answers(sentences)
        inventory = self._inventory_of(answers)
        is_tree = bool(inventory and config.structure != "chain")
        meaning = chain_meaning(inventory, is_tree)
        warm = WarmStart(init, corpus.attributes, config.features) if init else None
        features = Extractor(self._recipe, corpus.attributes)(dev) if dev else None

        stage = ChainStage(corpus, sentences, config, meaning)
        score = features and stage.scorer(features, [sentence.spans for sentence in dev])
        outcome = self._optimise(
            "chain", stage, config, warm.chain(stage) if warm else None, listener, score, run
        )
        found = stage.chain(outcome.weights).pruned(config.prune)
        found = replace(found, weights=found.weights / np.float32(temperature(config)))
        training: dict[str, Any] = {
            "sentences": int(chosen.sum()),
            "tokens": int(corpus.lengths[chosen].sum()),
        }
        training |= _facts(outcome)
        is_kept, typer = found.layout.sizes > 0, None
        is_kept[0] = True  # The null attribute.

        if inventory and is_tree:
            own = typer_settings(config, inventory.several)
            second = TyperStage(corpus, sentences, own, TypeColumns(inventory), answers)
            score = features and second.scorer(features, dev)
            outcome = self._optimise(
                "tree", second, own, warm.typer(second) if warm else None, listener, score, run
            )
            typer = second.typer(outcome.weights).pruned(config.prune)
            typer = replace(typer, weights=typer.weights / np.float32(temperature(own)))
            is_kept[typer.attributes()] = True
            typer = typer.renumbered(np.flatnonzero(is_kept))
            training |= {"tree": _facts(outcome)}

        kept = np.flatnonzero(is_kept)
        mentions = np.unique(np.concatenate(list(corpus.collect(shards.mentions_used, sentences))))
        return Model(
            self._recipe, corpus.attributes.select(kept), stage.labels, found.renumbered(kept),
            training, mentions, inventory, typer,
        )  # fmt: skip

    def _optimise(
        self,
        name: str,
        stage: ChainStage | TyperStage,
        config: Config,
        initial: Array | None,
        listener: Listener | None,
        dev_score: Callable[[Array], float] | None,
        run: Run | None,
    ) -> Outcome:
        if config.algorithm in ONLINE and isinstance(stage, ChainStage):
            return learn_online(stage, config, initial, listener, dev_score, run)
        engine, loss = self.corpus.engine, stage.spread()
        task = Task(loss.objective, stage.energy, initial, engine.cores)
        outcome = optimise(task, config, listener, dev_score, run=run, stage=name)
        engine.release(loss.losses)
        return outcome

    def _answers(self, sentences: Sequence[Array]) -> shards.Answers:
        used = self.corpus.collect(shards.answers_used, sentences)
        return sorted({answer for own in used for answer in own})

    def _inventory_of(self, answers: shards.Answers) -> Inventory | None:
        """With only the types of these answers. A fold may have none."""
        types = _types(answers, self.inventory.hierarchy) if self.inventory else []
        return replace(self.inventory, types=types) if self.inventory and types else None

    def _whole_inventory(self, listed: Hierarchy | None) -> Inventory | None:
        """None for a flat chain with no taxonomy."""
        config = self._recipe.config
        answers = self._answers(self.corpus.by_shard(self._everything))
        several = any(len(answer) > 1 for answer in answers)
        if not (listed or config.separator or several or config.structure == "tree"):
            return None
        if several and config.structure == "chain":
            raise InputError(
                "some mentions have several types, and a chain gives one. Use --structure tree."
            )
        named = {label.removesuffix(ANY) for answer in answers for label in answer} - {""}
        if not named:
            raise InputError("the corpus names no entity type. Label some entities, as B-city.")
        hierarchy = taxonomy_of(named, listed, config.separator)
        return Inventory(hierarchy, _types(answers, hierarchy), several)


def _types(answers: shards.Answers, hierarchy: Hierarchy) -> list[str]:
    """The exact labels, and the coarse ones that have none of those at or below them."""
    labels = {label for answer in answers for label in answer} - {ANY}
    exact = {label for label in labels if not label.endswith(ANY)}
    covered = set(hierarchy.restricted(exact).names) if exact else set()
    return sorted(exact | {label[:-1] for label in labels - exact} - covered)


def _facts(outcome: Outcome) -> dict[str, Any]:
    return outcome._asdict() | {"weights": len(outcome.weights)}
