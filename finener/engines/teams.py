"""A worker's shards act as one: it gets the weights that any of them uses, and sends one sum."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from finener.arrays import Array
from finener.kernels.vectors import gather, scatter_add
from finener.optimize import Objective


class Team:
    """`places` are the team's weights among all; each shard's are then found among those."""

    def __init__(self, n_weights: int, threads: int, *places: Array) -> None:
        used = np.zeros(n_weights, bool)
        for own in places:
            used[own] = True
        self.places, self._threads = np.flatnonzero(used).astype(np.uint32), threads
        rank = np.cumsum(used, dtype=np.uint32) - 1
        self._within = [rank[own] for own in places]
        # Kept, since touching new memory takes longer than the copying.
        self._total = np.empty(len(self.places), np.float32)
        self._buffers = [np.empty((2, len(own)), np.float32) for own in places]

    def evaluate(self, weights: Array, shards: Sequence[Objective]) -> tuple[float, Array]:
        """The next call overwrites the gradient that this returns."""
        weights = for_kernels(weights)

        def one(shard: Objective, within: Array, buffers: Array) -> float:
            gather(weights, within, buffers[0])
            return shard(*buffers)

        with ThreadPoolExecutor(self._threads) as pool:  # Kernels release the GIL.
            each = pool.map if self._threads > 1 else map
            loss = sum(each(one, shards, self._within, self._buffers))
        self._total.fill(0)
        for within, (_, gradient) in zip(self._within, self._buffers, strict=True):
            scatter_add(gradient, within, self._total)
        return loss, self._total


def for_kernels(received: Array) -> Array:
    """An array off the wire may be read-only or unaligned, which is a new type to numba."""
    return np.require(received, requirements=["ALIGNED", "WRITEABLE"])


def share_out(homes: Sequence[str | None], threads: Mapping[str, int]) -> list[str]:
    """A worker for each shard, evenly by threads. Shards stay at `homes` where they can."""
    load = Counter(home for home in homes if home in threads)

    def idlest() -> str:
        return min(threads, key=lambda worker: (load[worker] + 1) / threads[worker])

    shared = []
    for home in homes:
        if home is None or home not in threads:
            home = idlest()
            load[home] += 1
        shared.append(home)
    while True:
        giver, taker = max(threads, key=lambda worker: load[worker] / threads[worker]), idlest()
        if (load[taker] + 1) / threads[taker] >= load[giver] / threads[giver]:
            return shared
        shared[shared.index(giver)] = taker
        load[giver], load[taker] = load[giver] - 1, load[taker] + 1
