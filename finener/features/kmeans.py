"""Lloyd's k-means, seeded so that a model repeats."""

import numpy as np

from finener.arrays import Array

ROUNDS = 6
POINTS_PER_CENTRE, LEAST_POINTS = 25, 20_000
CELLS_AT_ONCE = 1 << 19


def centres(points: Array, k: int) -> Array:
    """At most k centres of a sample of the points."""
    from scipy import sparse  # Tagging does without SciPy.

    order = np.random.default_rng(0).permutation(len(points))
    sample = points[order[: max(LEAST_POINTS, POINTS_PER_CENTRE * k)]]
    found: Array = sample[:k].copy()
    for _ in range(ROUNDS):
        pairs = nearest(sample, found), np.arange(len(sample))
        members = sparse.csr_array(
            (np.ones(len(sample), np.float32), pairs), (len(found), len(sample))
        )
        sizes = members.sum(axis=1)[:, None]
        np.divide(members @ sample, sizes, out=found, where=sizes > 0)
    return found


def nearest(points: Array, centres: Array) -> Array:
    """argmin |x - c|² = argmax x·c - |c|²/2"""
    halves, step = (centres**2).sum(axis=1) / 2, CELLS_AT_ONCE // len(centres)
    blocks = (points[low : low + step] @ centres.T for low in range(0, len(points), step))
    return np.concatenate([(block - halves).argmax(axis=1) for block in blocks])
