"""The engine for one machine: shards in this process and in workers that share its memory."""

import ctypes
import sys
from collections.abc import Callable, Iterable
from itertools import count, islice, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from finener.arrays import Array
from finener.engines import Result
from finener.engines.shared import SharedFloats
from finener.engines.workers import Store, Workers
from finener.kernels.vectors import gather, scatter_add
from finener.optimize import Objective


class Handle(NamedTuple):
    key: int
    n_shards: int


class LocalEngine:
    """Shard i lives on worker i. See finener.engines.Engine."""

    def __init__(self, workers: int = 1) -> None:
        self.cores = workers
        self._workers = Workers()
        self._keys = count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def place(self, build: Callable[[Any], Any], parts: Iterable[Any]) -> Handle:
        key = next(self._keys)
        return Handle(key, len(self._workers.run([(_place, (key, build, part)) for part in parts])))

    def derive(
        self, shards: Handle, build: Callable[[Any, Any], Any], arguments: Iterable[Any]
    ) -> Handle:
        key = next(self._keys)
        self._each(shards, _derive, arguments, build, key)
        return Handle(key, shards.n_shards)

    def collect(
        self, shards: Handle, function: Callable[[Any, Any], Result], arguments: Iterable[Any]
    ) -> list[Result]:
        return self._each(shards, _collect, arguments, function)

    def objective(self, shards: Handle, places: Iterable[Array], n_weights: int) -> Objective:
        shared, places = SharedFloats(n_weights), list(places)
        gradients = [SharedFloats(len(own)) for own in places]
        self._each(shards, _attach, zip(places, gradients, strict=True), shared)

        def evaluate(weights: Array, gradient: Array) -> float:
            shared.array[:] = weights
            losses = self._each(shards, _evaluate, repeat(None))
            gradient.fill(0)
            for own, part in zip(places, gradients, strict=True):  # In order, so runs repeat.
                scatter_add(part.array, own, gradient)
            return float(sum(losses))

        return evaluate

    def stash(self, arrays: Iterable[Array]) -> list[Array]:
        return list(arrays)

    def release(self, shards: Handle) -> None:
        self._each(shards, _release, repeat(None))

    def _each(
        self, shards: Handle, job: Callable[..., Any], own: Iterable[Any], *common: Any
    ) -> list[Any]:
        own = islice(own, shards.n_shards)
        return self._workers.run([(job, (shards.key, argument, *common)) for argument in own])


def _place(store: Store, key: int, build: Callable[[Any], Any], part: Any) -> None:
    store[key] = build(part)


def _derive(store: Store, key: int, argument: Any, build: Callable[..., Any], new: int) -> None:
    store[new] = build(store[key], argument)


def _collect(store: Store, key: int, argument: Any, function: Callable[..., Any]) -> Any:
    return function(store[key], argument)


def _attach(store: Store, key: int, own: tuple[Array, SharedFloats], shared: SharedFloats) -> None:
    places, gradient = own
    store[key, "buffers"] = shared, places, np.empty(len(places), np.float32), gradient


def _return_freed_memory() -> None:
    """glibc would keep what the corpus's text and the set-up used."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _evaluate(store: Store, key: int, _: None) -> float:
    shared, places, weights, gradient = store[key, "buffers"]
    gather(shared.array, places, weights)
    return float(store[key](weights, gradient.array))


def _release(store: Store, key: int, _: None) -> None:
    del store[key]
    store.pop((key, "buffers"), None)
    _return_freed_memory()
