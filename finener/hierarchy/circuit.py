"""A plan of sums and products, and the checked calls that run it over a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from finener.arrays import Array, aligned_zeros, offsets
from finener.errors import InputError
from finener.kernels import tree
from finener.kernels.simd import LANES


class Message(NamedTuple):
    """New rows, each a log-sum-exp of cells that sum earlier rows. See kernels/tree.py."""

    cell_counts: Array  # (rows,)
    term_counts: Array  # (cells,)
    terms: Array
    is_root: bool  # Then it has one row, which no cell uses.


class Circuit:
    """Its inputs are an item's own scores, then the scores that the whole batch shares.

    float32 scores are worked in float32, and all others in float64. It keeps nothing between
    calls, so threads may share it.
    """

    def __init__(self, n_inputs: int, messages: Sequence[Message]) -> None:
        cell_counts, term_counts, terms = (
            np.concatenate([message[part] for message in messages]).astype(np.int64)
            for part in range(3)
        )
        message_start = n_inputs + offsets([len(message.cell_counts) for message in messages])
        self.n_inputs, self.n_rows, self.n_cells = n_inputs, message_start[-1], len(term_counts)
        self._plan = tree.Plan(
            message_start,
            offsets(np.r_[np.zeros(n_inputs), cell_counts]),
            offsets(term_counts),
            terms,
            offsets(np.bincount(terms, minlength=self.n_rows)),
            np.repeat(np.arange(self.n_cells), term_counts)[np.argsort(terms, kind="stable")],
            message_start[:-1][[message.is_root for message in messages]],
        )

    def marginals(
        self,
        scores: ArrayLike,
        shared: ArrayLike = (),
        *,
        maximise: bool = False,
        out: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        """log Z, the marginals of the items' scores, and those of the shared ones, summed.

        Spare columns of `scores` are ignored, and those of `out`, which may be `scores`, are left.
        """
        scores, shared = self._checked(scores, shared)
        out = np.zeros(scores.shape, scores.dtype) if out is None else out
        if (out.shape, out.dtype) != (scores.shape, scores.dtype) or not out.flags.carray:
            raise InputError(f"out must be a contiguous {scores.dtype} array of {scores.shape}.")
        log_z, summed = np.empty(len(scores)), np.zeros(len(shared))
        columns, work = self.n_inputs - len(shared), self._work(scores.dtype)
        work.up[columns : self.n_inputs] = shared[:, None]
        tree.marginals(self._plan, work, scores, columns, maximise, log_z, out, summed)
        return log_z, out, summed

    def log_marginals(
        self, scores: ArrayLike, shared: ArrayLike, slopes: Array | None = None
    ) -> tuple[Array, Array]:
        """The log marginals of the items' scores, and zeros.

        Given `slopes`, a gradient by those, the gradients by `scores` and by `shared` instead.
        """
        scores, shared = self._checked(scores, shared)
        scores = np.ascontiguousarray(scores[:, : self.n_inputs - len(shared)])
        out, summed = np.empty_like(scores), np.zeros(len(shared))
        if slopes is not None:
            out[:, : slopes.shape[1]], out[:, slopes.shape[1] :] = slopes, 0
        joint = aligned_zeros(self.n_cells, LANES, scores.dtype)
        by_row = aligned_zeros(0 if slopes is None else self.n_rows, LANES, scores.dtype)
        work, log_z = self._work(scores.dtype), np.empty(len(scores))
        tree.log_marginals(self._plan, work, joint, by_row, scores, shared, log_z, out, summed)
        return out, summed

    def _work(self, dtype: DTypeLike) -> tree.Work:
        sizes = self.n_rows + 1, self.n_rows, self.n_cells
        up, down, cells = (aligned_zeros(size, LANES, dtype) for size in sizes)
        return tree.Work(up, down, cells, np.zeros(LANES))

    def _checked(self, scores: ArrayLike, shared: ArrayLike) -> tuple[Array, Array]:
        own = np.require(as_floats(scores), requirements=["C", "A", "W"])
        common = np.array(shared, own.dtype)
        columns = self.n_inputs - len(common)
        if own.ndim != 2 or not 0 <= columns <= own.shape[1]:
            raise InputError(f"scores must have shape (items, {columns}), not {own.shape}.")
        if not (own.max(initial=0) < np.inf and common.max(initial=0) < np.inf):
            raise InputError("a score is NaN or +inf. Use finite scores, and -inf to forbid.")
        return own, common


def as_floats(values: ArrayLike) -> Array:
    values = np.asarray(values)
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
