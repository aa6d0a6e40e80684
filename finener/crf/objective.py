"""The chain's training loss on one shard of the corpus."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from finener.arrays import Array, Features, ranges
from finener.crf.chain import ScoredTokens
from finener.crf.inference import Inference, MoveCounts
from finener.crf.linear import Layout, Linear
from finener.crf.transitions import Transitions
from finener.kernels import chain, linear


class Examples(NamedTuple):
    """The sentences to learn from: some of those in `features`."""

    features: Features
    gold: Array  # uint16 (tokens,)
    sentences: Array

    def tokens(self) -> Array:
        starts = self.features.starts
        return ranges(starts[:-1][self.sentences], np.diff(starts)[self.sentences])

    def count_moves(self, n_labels: int) -> Array:
        """How often label j follows label i."""
        starts = self.features.starts
        lengths = np.maximum(np.diff(starts)[self.sentences] - 1, 0)
        before = ranges(starts[:-1][self.sentences], lengths)
        pairs = self.gold[before].astype(np.int64) * n_labels + self.gold[before + 1]
        return np.bincount(pairs, minlength=n_labels**2).reshape(n_labels, n_labels)


class ChainLoss:
    """Σ over sentences of log Σ_y exp(score(y) + cost(y)) - score(gold).

    costs[gold label, label] is added at each token. With zeros, this is the negative
    log-likelihood; otherwise it is the softmax-margin loss.
    """

    def __init__(
        self,
        examples: Examples,
        layout: Layout,
        transitions: Transitions,
        costs: Array,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._linear = Linear(layout, dtype)
        self._transitions = transitions
        self._tokens = ScoredTokens(self._linear, examples.features, examples.sentences)
        self._gold = examples.gold[self._tokens.batches.tokens]
        self._gold_moves = examples.count_moves(layout.n_labels)[transitions.weighted]
        self._costs = self._linear.matrix(len(costs) if costs.any() else 0)
        self._costs[:, : layout.n_labels] = costs[: len(self._costs)]

        self._table = self._linear.matrix(self._linear.n_dense)
        self._by_table = self._linear.matrix(self._linear.n_dense)
        self._by_word = self._linear.matrix(len(self._tokens.word_scores))
        self._by_score = self._linear.matrix(self._tokens.batches.largest_block)

    def __call__(self, weights: Array, gradient: Array) -> float:
        """Return the loss, and fill gradient."""
        tokens, n_states = self._tokens, len(self._linear.layout.label)
        by_word, by_table, by_score = self._by_word, self._by_table, self._by_score
        for sums in (gradient, by_word, by_table):
            sums.fill(0)
        self._linear.fill_table(weights, self._table)
        inference = Inference(self._transitions, weights[n_states:])
        moves = MoveCounts(inference)
        loss = -float((self._gold_moves * weights[n_states:]).sum())
        for block, scores in tokens.blocks(self._table, weights):
            gold, word = self._gold[block.rows], tokens.word[block.rows]
            loss -= chain.add_costs(scores, gold, self._costs)
            loss += inference.marginals(scores, block, tokens.work, by_score, moves)
            chain.subtract_gold(by_score, gold)  # ∂loss/∂score = P(label) - [label is gold]
            linear.unscore(
                tokens.of_tokens, block.rows.start, by_word, word, by_table, gradient, by_score
            )
        self._linear.unscore(tokens.of_words, by_table, gradient, by_word)
        self._linear.read_table(by_table, gradient)
        gradient[n_states:] = moves.total()[self._transitions.weighted] - self._gold_moves
        return loss
