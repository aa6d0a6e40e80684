"""Scores as sums of weight rows, and the transpose of that sum for gradients.

Attribute a has weights start[a]:start[a + 1], one for each label in that range of `label`.
Attributes that are worth it also get a padded row in a dense table, which vectors add at once.
"""

from typing import Any, NamedTuple

import numpy as np

from finener.arrays import Array, Rows
from finener.kernels.compiler import helper, kernel
from finener.kernels.simd import LANES, load, store


class Packed(NamedTuple):
    """Items' attributes, resolved to places in memory. The values are empty when all are 1."""

    dense_start: Array  # int64 (items + 1,)
    dense_at: Array  # uint32: where a row starts in the dense table
    dense_value: Array
    sparse_start: Array  # int64 (items + 1,)
    sparse_weight: Array  # uint32
    sparse_cell: Array  # uint32: item · width + label, modulo 2³²
    sparse_value: Array


@kernel
def pack(
    rows: Rows, order: Array, start: Array, label: Array, dense_at: Array, width: int, out: Packed
) -> None:
    """Resolve rows[order]. With empty entry arrays in `out`, only count."""
    fill = len(out.dense_at) + len(out.sparse_weight) > 0
    valued = fill and len(rows.values) > 0
    n_dense = n_sparse = 0
    for i in range(len(order)):
        for k in range(rows.start[order[i]], rows.start[order[i] + 1]):
            attribute = rows.ids[k]
            if dense_at[attribute] >= 0:
                if fill:
                    out.dense_at[n_dense] = dense_at[attribute]
                if valued:
                    out.dense_value[n_dense] = rows.values[k]
                n_dense += 1
            elif fill:
                for weight in range(start[attribute], start[attribute + 1]):
                    out.sparse_weight[n_sparse] = weight
                    out.sparse_cell[n_sparse] = i * width + label[weight]
                    if valued:
                        out.sparse_value[n_sparse] = rows.values[k]
                    n_sparse += 1
            else:
                n_sparse += start[attribute + 1] - start[attribute]
        out.dense_start[i + 1], out.sparse_start[i + 1] = n_dense, n_sparse


@helper
def _add_row(source: Array, source_at: int, target: Array, target_at: int, times: Any) -> None:
    for c in range(0, source.shape[1], LANES):
        added = load(source, source_at + c) * times
        store(target, target_at + c, load(target, target_at + c) + added)


@kernel
def score(
    items: Packed,
    first: int,
    base: Array,
    base_row: Array,
    table: Array,
    weights: Array,
    out: Array,
) -> None:
    """out[i] = base[base_row[i]] + the weights of item first + i."""
    width, one = out.shape[1], np.float32(1)
    valued = len(items.dense_value) + len(items.sparse_value) > 0
    for i in range(len(base_row)):
        for c in range(0, width, LANES):
            store(out, i * width + c, load(base, base_row[i] * width + c))
    for i in range(len(base_row)):
        for k in range(items.dense_start[first + i], items.dense_start[first + i + 1]):
            times = items.dense_value[k] if valued else one
            _add_row(table, items.dense_at[k], out, i * width, times)
    cells = out.reshape(-1)
    for k in range(items.sparse_start[first], items.sparse_start[first + len(base_row)]):
        cell = np.uint32(items.sparse_cell[k] - first * width)
        cells[cell] += weights[items.sparse_weight[k]] * (items.sparse_value[k] if valued else one)


@kernel
def unscore(
    items: Packed, first: int, base: Array, base_row: Array, table: Array, weights: Array, of: Array
) -> None:
    """The transpose of `score`: add of[i] to everything that item first + i's score came from."""
    width, one = of.shape[1], np.float32(1)
    valued = len(items.dense_value) + len(items.sparse_value) > 0
    for i in range(len(base_row)):
        _add_row(of, i * width, base, base_row[i] * width, one)
    for i in range(len(base_row)):
        for k in range(items.dense_start[first + i], items.dense_start[first + i + 1]):
            times = items.dense_value[k] if valued else one
            _add_row(of, i * width, table, items.dense_at[k], times)
    cells = of.reshape(-1)
    for k in range(items.sparse_start[first], items.sparse_start[first + len(base_row)]):
        cell = np.uint32(items.sparse_cell[k] - first * width)
        weights[items.sparse_weight[k]] += cells[cell] * (items.sparse_value[k] if valued else one)


@kernel
def copy_cells(source: Array, source_at: Array, target: Array, target_at: Array) -> None:
    for k in range(len(source_at)):
        target[target_at[k]] = source[source_at[k]]
