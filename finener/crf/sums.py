"""From the gradient by items' scores to the gradient by the weights, without drift."""

import numpy as np

from finener.arrays import Array
from finener.kernels import linear
from finener.kernels.linear import Packed

DRAINS = 100  # In a pass over the items.
LEAST_BETWEEN_DRAINS = 256
SAMPLE = 17


class GradientSums:
    """The transpose of scoring these items. It adds to `base`, `table` and a gradient.

    A million small terms of one sign would be off by a percent in float32, so the busiest rows
    are carried over to float64 now and then.
    """

    def __init__(self, items: Packed, base: Array, base_row: Array, table: Array) -> None:
        self._items, self._base, self._base_row, self._table = items, base, base_row, table
        width = table.shape[1]
        uses = base_row[::SAMPLE], items.dense_at[::SAMPLE] // width, items.sparse_weight[::SAMPLE]
        self._between = max(len(base_row) // DRAINS, LEAST_BETWEEN_DRAINS)
        self._busy = [np.flatnonzero(np.bincount(rows) * SAMPLE > self._between) for rows in uses]
        self._totals = [np.zeros((len(self._busy[n]), (width, width, 1)[n])) for n in range(3)]
        self._undrained = 0

    def add(self, first: int, by_score: Array, gradient: Array) -> None:
        """by_score has a row for each item from `first` on."""
        for low in range(0, len(by_score), self._between):
            some = by_score[low : low + self._between]
            base_row = self._base_row[first + low :][: len(some)]
            linear.unscore(
                self._items, first + low, self._base, base_row, self._table, gradient, some
            )
            self._undrained += len(some)
            if self._undrained >= self._between:
                self._undrained = 0
                for arguments in self._each(gradient):
                    linear.drain_rows(*arguments)

    def finish(self, gradient: Array) -> None:
        self._undrained = 0
        for sums, rows, totals in self._each(gradient):
            sums[rows] += totals
            totals.fill(0)

    def _each(self, gradient: Array) -> "zip[tuple[Array, Array, Array]]":
        sums = self._base, self._table, gradient.reshape(-1, 1)
        return zip(sums, self._busy, self._totals, strict=True)
