"""The driver: merges what the shards found, lays out the weights, and optimises them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from finener.arrays import Array, offsets
from finener.config import Config
from finener.corpus.documents import Sentence, Span
from finener.crf.chain import Chain, ScoredTokens
from finener.crf.counts import choose_weights
from finener.crf.inference import Inference
from finener.crf.linear import Layout
from finener.crf.transitions import Transitions
from finener.engines import Engine, Shards
from finener.engines.local import LocalEngine
from finener.engines.workers import available_cores
from finener.errors import InputError
from finener.evaluate.scores import entity_f1
from finener.features.extractor import Extractor
from finener.features.index import AttributeIndex
from finener.features.recipe import Recipe
from finener.labels import Labels
from finener.model import Model
from finener.optimize.lbfgs import LBFGS, Objective, precondition
from finener.prediction import by_sentence
from finener.text.chunks import check_language
from finener.training import shards
from finener.training.progress import Listener, optimise

TOKENS_PER_WORKER = 10_000  # With fewer, a worker costs more than it saves.


class Problem(NamedTuple):
    """A loss, spread over the shards, and what its weights mean."""

    labels: Labels
    layout: Layout
    transitions: Transitions
    energy: Array  # For each weight, its feature's sum of squares in the gold data.
    losses: Shards
    objective: Objective


class Trainer:
    """Extracts features once, and can then fit models to any subset of the sentences."""

    def __init__(self, parts: Iterable[Sequence[Sentence]], recipe: Recipe, engine: Engine) -> None:
        self._engine = engine
        self._shards = engine.place(partial(shards.extract, recipe), parts)
        index, self._attribute_ids, lengths, surveys = None, [], [], []
        for attributes, own, survey in engine.collect(self._shards, shards.describe, repeat(None)):
            index = index or AttributeIndex(attributes.keys.shape[1])
            self._attribute_ids.append(index.merge(attributes))
            lengths.append(own)
            surveys.append(survey)
        if not index:
            raise InputError("the corpus has no sentences.")
        self._recipe = recipe.informed(surveys)
        self._attributes = index.attributes()
        self._lengths = np.concatenate(lengths)
        self._bounds = offsets([len(own) for own in lengths])

    def with_config(self, config: Config) -> "Trainer":
        """A trainer on the same shards. The features and the scheme must be the same."""
        other = copy(self)
        other._recipe = replace(self._recipe, config=config)
        return other

    def fit(
        self,
        chosen: Array | None = None,
        dev: Sequence[Sentence] = (),
        listener: Listener | None = None,
    ) -> Model:
        """Learn from the sentences that the mask `chosen` marks, and from nothing else."""
        config = self._recipe.config
        chosen = np.ones(len(self._lengths), bool) if chosen is None else chosen
        problem = self.problem(chosen)
        start = partial(
            LBFGS,
            problem.objective,
            np.zeros(len(problem.energy), np.float32),
            precondition(problem.energy, config.c2).astype(np.float32),
            c1=config.c1,
            c2=config.c2,
            memories=config.num_memories,
            max_tries=config.max_linesearch,
            threads=self._engine.cores,
        )
        outcome = optimise(start, config, listener, self._dev_f1(problem, dev) if dev else None)
        self._engine.release(problem.losses)

        chain = Chain(problem.layout, problem.transitions, outcome.weights).pruned(config.prune)
        kept = np.union1d(0, np.flatnonzero(chain.layout.sizes))  # The null attribute stays.
        chain = chain.renumbered(kept)
        training = {
            "sentences": int(chosen.sum()),
            "tokens": int(self._lengths[chosen].sum()),
            "weights": len(outcome.weights),
            "iterations": outcome.iterations,
            "loss": outcome.loss,
            "stopped_because": outcome.stopped_because,
        }
        used = self._engine.collect(self._shards, shards.mentions_used, self._by_shard(chosen))
        mentions = np.unique(np.concatenate(list(used)))
        attributes = self._attributes.select(kept)
        return Model(self._recipe, attributes, problem.labels, chain, training, mentions)

    def problem(self, chosen: Array) -> Problem:
        config, engine = self._recipe.config, self._engine
        sentences = self._by_shard(chosen)
        used = engine.collect(self._shards, shards.tags_used, sentences)
        tags = sorted({tag for own in used for tag in own})
        labels = Labels.for_tags(tags, config)
        rows, allowed = labels.gold_masks(tags)
        selections = [shards.Selection(own, rows, allowed) for own in sentences]

        counts, moves = zip(
            *engine.collect(self._shards, shards.count_gold, selections), strict=True
        )
        gold_moves = np.sum(moves, axis=0)
        transitions = labels.transitions(config, gold_moves)
        every_pair = config.feature_possible_states and not config.feature_minfreq
        layout, energy = choose_weights(
            (
                own._replace(attribute=ids[own.attribute])
                for own, ids in zip(counts, self._attribute_ids, strict=True)
            ),
            len(self._attributes.keys),
            len(labels),
            config.feature_minfreq,
            1 if every_pair else config.feature_all_labels_from or np.inf,
        )
        energy = np.concatenate([energy, gold_moves[transitions.weighted]], dtype=np.float32)

        plans, places, costs = [], [], labels.costs(allowed, config.margin)
        for selection, ids in zip(selections, self._attribute_ids, strict=True):
            own_layout, own = layout.select(ids)
            plans.append((selection, own_layout, transitions, costs))
            places.append(np.r_[own, len(layout.label) : len(energy)].astype(np.uint32))
        losses = engine.derive(self._shards, shards.build_loss, plans)
        objective = engine.objective(losses, places, len(energy))
        return Problem(labels, layout, transitions, energy, losses, objective)

    def _by_shard(self, chosen: Array) -> list[Array]:
        return [np.flatnonzero(chosen[low:high]) for low, high in pairwise(self._bounds)]

    def _dev_f1(self, problem: Problem, dev: Sequence[Sentence]) -> Callable[[Array], float]:
        features = Extractor(self._recipe, self._attributes)(dev)
        chain = Chain(problem.layout, problem.transitions, problem.energy)
        tokens, table = ScoredTokens(chain.linear, features, slice(None)), chain.table
        gold = [sentence.spans for sentence in dev]

        def f1(weights: Array) -> float:
            chain.linear.fill_table(weights, table)
            inference = Inference(problem.transitions, weights[len(problem.layout.label) :])
            best = tokens.best_labels(table, weights, inference)
            first, end, kind = problem.labels.find_spans(best, features.starts)
            types = np.array(problem.labels.types, object)[kind]
            return entity_f1(gold, by_sentence(features.starts, first, end, types))

        return f1


@contextmanager
def local_trainer(
    sentences: Sequence[Sentence], config: Config, workers: int | None = None
) -> Iterator[Trainer]:
    """A trainer on this machine, with the sentences shared evenly among its workers."""
    if not any(sentence.spans for sentence in sentences):
        where = f"{sentences[0].path}: " if sentences and sentences[0].path else ""
        raise InputError(f"{where}the corpus has no entity to learn from. Label some, as B-city.")
    check_language(config.lang)
    recipe = Recipe.prepare(config)
    ends = offsets([len(sentence.words) for sentence in sentences])
    count = min(int(ends[-1]) // TOKENS_PER_WORKER, len(sentences))
    count = min(count, workers or available_cores()) if count > 1 else 1
    if count > 1:
        _warm_up()
    cuts = sorted({*ends.searchsorted(np.arange(count) * ends[-1] / count), len(sentences)})
    with LocalEngine(len(cuts) - 1) as engine:
        yield Trainer((sentences[low:high] for low, high in pairwise(cuts)), recipe, engine)


def _warm_up() -> None:
    """Compile or load every kernel here, so that the workers do not each do it."""
    tiny = Recipe(Config(max_iterations=2))
    with LocalEngine() as engine:
        Trainer([[Sentence(["a", "b"], [Span(0, 1, "x")])]], tiny, engine).fit()
