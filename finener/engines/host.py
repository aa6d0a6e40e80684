"""What runs on a Dask worker: an actor that keeps one driver's shards, and works on them."""

import asyncio
import gc
import pickle
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from distributed import get_worker

from finener.arrays import Array
from finener.engines.teams import Team
from finener.engines.workers import Store, attempt


class Host:
    """Its methods are coroutines, so data comes and goes while the worker's threads are busy."""

    def __init__(self) -> None:
        self._store: Store = {}

    async def keep(self, key: Hashable, value: Any) -> None:
        self._store[key] = value

    async def fetch(self, key: Hashable) -> Any:
        return self._store[key]

    async def drop(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._store.pop(key, None)

    async def run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """job(store, *arguments), on one of the worker's threads."""
        result, error = await asyncio.get_running_loop().run_in_executor(
            get_worker().executor, attempt, self._store, job, arguments
        )
        if error:
            raise error
        return result


def build_shard(store: Store, key: Hashable, build: Hashable, *parent: Hashable) -> None:
    """Replace the pickled argument at `key` by what is built from it."""
    # Sentences are many objects and no cycles. Collecting takes five times as long as unpickling.
    if collects := gc.isenabled():
        gc.disable()
    try:
        store[key] = store[build](*map(store.__getitem__, parent), pickle.loads(store[key]))
    finally:
        if collects:
            gc.enable()


def form_team(
    store: Store, key: Hashable, n_weights: int, threads: int, places: Iterable[Hashable]
) -> Array:
    store[key] = team = Team(n_weights, threads, *map(store.__getitem__, places))
    return team.places


def evaluate_team(
    store: Store, key: Hashable, weights: Array, shards: Iterable[Hashable]
) -> tuple[float, Array]:
    team: Team = store[key]
    return team.evaluate(weights, [store[shard] for shard in shards])
