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

    def evaluate(self, weights: Array, shards: Sequence[Objective]) -> tuple[float, Array]:
        weights = for_kernels(weights)

        def one(shard: Objective, within: Array) -> tuple[float, Array]:
            own, gradient = np.empty((2, len(within)), np.float32)
            gather(weights, within, own)
            return shard(own, gradient), gradient

        loss, total = 0.0, np.zeros_like(weights)
        with ThreadPoolExecutor(self._threads) as pool:  # Kernels release the GIL.
            results = (pool.map if self._threads > 1 else map)(one, shards, self._within)
            for within, (own_loss, gradient) in zip(self._within, results, strict=True):
                scatter_add(gradient, within, total)
                loss += own_loss
        return loss, total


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
