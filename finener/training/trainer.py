"""The driver: merges what the shards found, lays out the weights, and optimises them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from finener.arrays import Array, offsets
from finener.config import Config
from finener.corpus.documents import Sentence, Span
from finener.corpus.schemes import OUTSIDE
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
from finener.labels import Labels
from finener.model import Model
from finener.optimize.lbfgs import LBFGS, Objective, precondition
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

    def __init__(self, parts: Iterable[Sequence[Sentence]], config: Config, engine: Engine) -> None:
        self._config, self._engine = config, engine
        self._shards = engine.place(partial(shards.extract, config), parts)
        index, self._attribute_ids, lengths = None, [], []
        for attributes, own in engine.collect(self._shards, shards.describe, repeat(None)):
            index = index or AttributeIndex(attributes.keys.shape[1])
            self._attribute_ids.append(index.merge(attributes))
            lengths.append(own)
        if not index:
            raise InputError("the corpus has no sentences.")
        self._attributes = index.attributes()
        self._lengths = np.concatenate(lengths)
        self._bounds = offsets([len(own) for own in lengths])

    def fit(
        self,
        chosen: Array | None = None,
        dev: Sequence[Sentence] = (),
        listener: Listener | None = None,
    ) -> Model:
        """Learn from the sentences that the mask `chosen` marks, and from nothing else."""
        config = self._config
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

        chain, kept = Chain(problem.layout, problem.transitions, outcome.weights).pruned(
            config.prune
        )
        training = {
            "sentences": int(chosen.sum()),
            "tokens": int(self._lengths[chosen].sum()),
            "weights": len(outcome.weights),
            "iterations": outcome.iterations,
            "loss": outcome.loss,
            "stopped_because": outcome.stopped_because,
        }
        return Model(config, self._attributes.select(kept), problem.labels, chain, training)

    def problem(self, chosen: Array) -> Problem:
        config, engine = self._config, self._engine
        sentences = [np.flatnonzero(chosen[low:high]) for low, high in pairwise(self._bounds)]
        used = engine.collect(self._shards, shards.tags_used, sentences)
        labels = Labels.for_tags({tag for tags in used for tag in tags} or {OUTSIDE}, config)
        selections = [shards.Selection(own, labels.number) for own in sentences]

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

        plans, places, costs = [], [], labels.costs(config.margin)
        for selection, ids in zip(selections, self._attribute_ids, strict=True):
            own_layout, own = layout.select(ids)
            plans.append((selection, own_layout, transitions, costs))
            places.append(np.r_[own, len(layout.label) : len(energy)].astype(np.uint32))
        losses = engine.derive(self._shards, shards.build_loss, plans)
        objective = engine.objective(losses, places, len(energy))
        return Problem(labels, layout, transitions, energy, losses, objective)

    def _dev_f1(self, problem: Problem, dev: Sequence[Sentence]) -> Callable[[Array], float]:
        features = Extractor(self._config, self._attributes)(dev)
        chain = Chain(problem.layout, problem.transitions, problem.energy)
        tokens, table = ScoredTokens(chain.linear, features, slice(None)), chain.table
        gold = [sentence.spans for sentence in dev]

        def f1(weights: Array) -> float:
            chain.linear.fill_table(weights, table)
            inference = Inference(problem.transitions, weights[len(problem.layout.label) :])
            best = tokens.best_labels(table, weights, inference)
            return entity_f1(gold, problem.labels.spans(best, features.starts))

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
    ends = offsets([len(sentence.words) for sentence in sentences])
    count = min(int(ends[-1]) // TOKENS_PER_WORKER, len(sentences))
    count = min(count, workers or available_cores()) if count > 1 else 1
    if count > 1:
        _warm_up()
    cuts = sorted({*ends.searchsorted(np.arange(count) * ends[-1] / count), len(sentences)})
    with LocalEngine(len(cuts) - 1) as engine:
        yield Trainer((sentences[low:high] for low, high in pairwise(cuts)), config, engine)


def _warm_up() -> None:
    """Compile or load every kernel here, so that the workers do not each do it."""
    tiny = Config(max_iterations=2)
    with LocalEngine() as engine:
        Trainer([[Sentence(["a", "b"], [Span(0, 1, "x")])]], tiny, engine).fit()
