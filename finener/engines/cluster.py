"""The engine for a Dask cluster. Shards are futures, each pinned to its worker.

Dask cannot recompute what it was sent, so the driver keeps every shard's recipe on disk. Each call
first builds whatever its worker lacks, which is all that a death or a newcomer calls for.
"""

import asyncio
import logging
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any, Self

import numpy as np

from finener.arrays import Array
from finener.engines import Result
from finener.engines.connection import POLLING, Call, Connection
from finener.engines.spool import Spool, Stash
from finener.engines.teams import Team, evaluate_team, for_kernels, share_out
from finener.engines.workers import available_cores
from finener.errors import WorkerError
from finener.kernels.vectors import gather, scatter_add
from finener.optimize import Objective

log = logging.getLogger("finener")

FIRST_WORKER_SECONDS = 5
NEW_WORKER_SECONDS = 60  # When none is left.
ATTEMPTS = 10
PARTS_IN_FLIGHT = 4  # Bounds the driver's memory.


@dataclass(eq=False)
class Handle:
    """Shard i is build(parent's shard i, arguments[i]), or with no parent, build(arguments[i])."""

    parent: "Handle | None"
    build: Callable[..., Any]
    arguments: Spool
    places: list["Handle"] = field(default_factory=list)  # Of the objectives that use it.


@dataclass
class Member:
    """A worker, and the futures that it holds for us."""

    address: str
    threads: int
    builds: dict[Handle, Any] = field(default_factory=dict)
    shards: dict[tuple[Handle, int], Any] = field(default_factory=dict)
    # For a set of places: the shards' numbers, their Team, and its places.
    teams: dict[Handle, tuple[list[int], Any, Array]] = field(default_factory=dict)


class ClusterEngine:
    """See finener.engines.Engine."""

    def __init__(self, client: Any) -> None:
        self.cores = available_cores()
        self._connection = Connection(client)
        self._members: dict[str, Member] = {}
        self._homes: list[str] = []
        self._sending = asyncio.Semaphore(PARTS_IN_FLIGHT)
        self._survey(0, FIRST_WORKER_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._members.clear()  # Dask frees a result with its last future.

    @property
    def threads(self) -> int:
        return sum(member.threads for member in self._members.values())

    def place(self, build: Callable[[Any], Any], parts: Iterable[Any]) -> Handle:
        return self._built(Handle(None, build, Spool(parts)))

    def derive(
        self, shards: Handle, build: Callable[[Any, Any], Any], arguments: Iterable[Any]
    ) -> Handle:
        return self._built(Handle(shards, build, Spool(islice(arguments, len(shards.arguments)))))

    def collect(
        self, shards: Handle, function: Callable[[Any, Any], Result], arguments: Iterable[Any]
    ) -> Iterator[Result]:
        """The results wait on the workers, and come one at a time."""
        return self._fetched(self.derive(shards, function, arguments))

    def objective(self, shards: Handle, places: Iterable[Array], n_weights: int) -> Objective:
        own_places = self.place(np.asarray, places)
        shards.places.append(own_places)
        connection = self._connection

        async def join(member: Member, numbers: list[int]) -> tuple[list[int], Any, Array]:
            inputs = await self._shards(own_places, member, numbers)
            team = await self._run(member, partial(Team, n_weights, member.threads), *inputs)
            used = await connection.fetch(await self._run(member, attrgetter("places"), team))
            return numbers, team, for_kernels(used)

        async def exchange(weights: Array, member: Member, numbers: list[int]) -> tuple[Any, ...]:
            losses = await self._shards(shards, member, numbers)
            if own_places not in member.teams or member.teams[own_places][0] != numbers:
                member.teams[own_places] = await join(member, numbers)
            _, team, used = member.teams[own_places]
            gather(weights, used, own := np.empty(len(used), np.float32))
            result = await self._run(member, partial(evaluate_team, own), team, *losses)
            return used, *await connection.fetch(result)

        def evaluate(weights: Array, gradient: Array) -> float:
            answers = self._each(range(len(shards.arguments)), partial(exchange, weights))
            gradient.fill(0)
            for used, _, part in answers:  # In order, so runs repeat.
                scatter_add(for_kernels(part), used, gradient)
            return float(sum(loss for _, loss, _ in answers))

        return evaluate

    def stash(self, arrays: Iterable[Array]) -> Stash:
        return Stash(arrays)

    def release(self, shards: Handle) -> None:
        for member in self._members.values():
            for handle in (shards, *shards.places):
                member.builds.pop(handle, None)
                member.teams.pop(handle, None)
                for number in range(len(handle.arguments)):
                    member.shards.pop((handle, number), None)

    def _built(self, handle: Handle) -> Handle:
        self._each(range(len(handle.arguments)), partial(self._shards, handle))
        return handle

    def _fetched(self, handle: Handle) -> Iterator[Any]:
        async def fetch(member: Member, numbers: list[int]) -> Any:
            return await self._connection.fetch(*await self._shards(handle, member, numbers))

        for number in range(len(handle.arguments)):
            yield self._each(range(number, number + 1), fetch).pop()
        self.release(handle)

    def _each(self, numbers: range, work: Callable[[Member, list[int]], Call]) -> list[Any]:
        """work(member, those of these shards that it has), in the order of their first shards."""
        for attempt in range(ATTEMPTS):
            is_stale = time.monotonic() > self._surveyed_at + POLLING
            if attempt or is_stale or numbers.stop > len(self._homes):
                self._survey(numbers.stop, NEW_WORKER_SECONDS)
            teams = defaultdict(list)
            for number in numbers:
                teams[self._homes[number]].append(number)
            calls = {worker: work(self._members[worker], own) for worker, own in teams.items()}
            results = self._connection.finish(calls)
            if len(results) == len(teams):
                return [results[worker] for worker in teams]
            for worker in teams.keys() - results.keys():
                self._dismiss(worker)
        raise WorkerError(
            f"workers were lost {ATTEMPTS} times in one step. Read their logs. "
            "If memory ran out, add workers or raise feature.minfreq."
        )

    def _survey(self, n_shards: int, patience: float) -> None:
        """See who has come and gone, and share out at least this many shards."""
        threads = self._connection.workers(patience)
        self._surveyed_at = time.monotonic()
        for worker in self._members.keys() - threads.keys():
            self._dismiss(worker)
        for worker in threads.keys() - self._members.keys():
            self._members[worker] = Member(worker, threads[worker])
            if self._homes:
                log.info("Worker %s has joined.", worker)
        homeless = [None] * (n_shards - len(self._homes))
        homes = share_out([*self._homes, *homeless], threads)
        if homes != self._homes:
            self._homes = homes
            for worker, member in self._members.items():
                member.shards = {k: v for k, v in member.shards.items() if homes[k[1]] == worker}

    def _dismiss(self, worker: str) -> None:
        log.warning("lost worker %s. Its shards will be built again.", worker)
        del self._members[worker]

    async def _shards(self, handle: Handle, member: Member, numbers: list[int]) -> list[Any]:
        """The futures of these shards, built on this worker unless it has them."""

        async def build(number: int, *parent: Any) -> None:
            async with self._sending:
                job = await self._connection.send(
                    member.address, partial(_build, handle.arguments[number])
                )
            inputs = job, member.builds[handle], *parent
            member.shards[handle, number] = await self._connection.run(member.address, *inputs)

        if missing := [number for number in numbers if (handle, number) not in member.shards]:
            parents = [await self._shards(handle.parent, member, missing)] if handle.parent else []
            if handle not in member.builds:  # It may carry large resources.
                member.builds[handle] = await self._connection.send(member.address, handle.build)
            await asyncio.gather(*map(build, missing, *parents))
        return [member.shards[handle, number] for number in numbers]

    async def _run(self, member: Member, function: Callable[..., Any], *inputs: Any) -> Any:
        job = await self._connection.send(member.address, function)
        return await self._connection.run(member.address, job, *inputs)


def _build(argument: bytes, build: Callable[..., Any], *parent: Any) -> Any:
    return build(*parent, pickle.loads(argument))
