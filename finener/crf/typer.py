"""The tree CRF that types mentions, and its training loss on one shard."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from finener.arrays import Array, Rows
from finener.crf.batches import BLOCK_CELLS
from finener.crf.linear import Layout, Linear
from finener.crf.mentions import ROLES, with_roles
from finener.crf.sums import GradientSums
from finener.hierarchy.type_tree import TypeTree
from finener.kernels import linear

LEAST_BLOCK = 256  # Mentions.


@dataclass(frozen=True)
class Typer:
    """The layout's labels are the tree's score columns."""

    layout: Layout
    weights: Array
    tree: TypeTree
    possible: Array  # bool (columns,): a mention cannot stop at a type that was never a label

    @cached_property
    def _linear(self) -> tuple[Linear, Array]:
        scorer = Linear(self.layout, self.weights.dtype)
        table = scorer.matrix(scorer.n_dense)
        scorer.fill_table(self.weights, table)
        return scorer, table

    def scores(self, mentions: Rows) -> Array:
        """(mentions, columns)."""
        scorer, table = self._linear
        scores = scorer.matrix(mentions.n_items)
        scorer.score(scorer.pack(mentions), table, self.weights, scores)
        return np.where(self.possible, scores[:, : self.layout.n_labels], -np.inf)

    def pruned(self, least: float) -> "Typer":
        kept = np.abs(self.weights) > least
        return replace(self, layout=self.layout.keep(kept), weights=self.weights[kept])

    def attributes(self) -> Array:
        """The token attributes that have a weight in some role."""
        return np.flatnonzero(self.layout.sizes) // len(ROLES)

    def renumbered(self, attributes: Array) -> "Typer":
        """For an index of just these attributes, which rise and include all that have weights."""
        return replace(self, layout=self.layout.select(with_roles(attributes))[0])


class Targets(NamedTuple):
    """For each distinct gold answer, masks over the columns."""

    on: Array  # Those known to be on.
    allowed: Array  # Those that may be. They differ for a type known only to a coarse level.


class TyperLoss:
    """Σ over mentions of log Z - log Σ_gold exp(score). In Z, a wrong node gains `margin`."""

    def __init__(
        self,
        mentions: Rows,
        gold: Array,
        targets: Targets,
        layout: Layout,
        tree: TypeTree,
        possible: Array,
        margin: float = 0,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self._linear, self._tree, self._gold = Linear(layout, dtype), tree, gold.astype(np.int32)
        self._mentions = self._linear.pack(mentions)
        self._on = Rows.from_mask(targets.on)
        self._coarse = (targets.on != targets.allowed).any(axis=1)
        self._masks = self._linear.padded(np.where(targets.allowed, 0, -np.inf))
        self._base = self._linear.padded(np.where(possible, margin * ~targets.allowed, -np.inf))
        self._table = self._linear.matrix(self._linear.n_dense)
        self._by_table = self._linear.matrix(self._linear.n_dense)
        no_base = self._linear.matrix(1), np.zeros(len(gold), np.int32)
        self._sums = GradientSums(self._mentions, *no_base, self._by_table)
        size = max(BLOCK_CELLS // self._linear.width, LEAST_BLOCK)
        self._scores = self._linear.matrix(size)
        self._blocks = [self._block(low, low + size) for low in range(0, len(gold), size)]

    def _block(self, low: int, high: int) -> tuple[int, Array, Array, Array]:
        """Its first mention, their gold answers, the sure ones' cells, and the coarse ones."""
        gold = self._gold[low:high]
        sure = np.flatnonzero(~self._coarse[gold])
        on = self._on.gather(gold[sure])
        cells = np.repeat(sure, np.diff(on.start)) * self._linear.width + on.ids
        return low, gold, cells, np.flatnonzero(self._coarse[gold])

    def __call__(self, weights: Array, gradient: Array) -> float:
        """Return the loss, and fill gradient."""
        gradient.fill(0)
        self._by_table.fill(0)
        self._linear.fill_table(weights, self._table)
        loss = 0.0
        for first, gold, cells, coarse in self._blocks:
            scores = self._scores[: len(gold)]
            linear.score(self._mentions, first, self._base, gold, self._table, weights, scores)
            loss -= scores.reshape(-1)[cells].sum(dtype=np.float64)
            clamped = scores[coarse] + self._masks[gold[coarse]]
            # ∂loss/∂score = P(column) - P(column | gold)
            loss += self._tree.marginals(scores, out=scores)[0].sum()
            scores.reshape(-1)[cells] -= 1
            if len(coarse):
                loss -= self._tree.marginals(clamped, out=clamped)[0].sum()
                scores[coarse] -= clamped
            self._sums.add(first, scores, gradient)
        self._sums.finish(gradient)
        self._linear.read_table(self._by_table, gradient)
        return float(loss)
