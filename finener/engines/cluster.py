"""The engine for a Dask cluster. Each worker has an actor that keeps its shards.

Dask cannot recompute what it was sent, so the driver keeps every shard's recipe on disk. Each call
first builds whatever its worker lacks, which is all that a death or a newcomer calls for.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any, Self, TypeAlias

import numpy as np

from finener.arrays import Array
from finener.engines import Result
from finener.engines.connection import POLLING, Call, Connection
from finener.engines.host import Host, build_shard, evaluate_team, form_team
from finener.engines.spool import Spool, Stash
from finener.engines.teams import for_kernels, share_out
from finener.engines.workers import available_cores
from finener.errors import WorkerError
from finener.kernels.vectors import gather, scatter_add
from finener.optimize import Objective

log = logging.getLogger("finener")

FIRST_WORKER_SECONDS = 5
NEW_WORKER_SECONDS = 60  # When none is left.
ATTEMPTS = 10
PARTS_IN_FLIGHT = 4  # Bounds the driver's memory.

# Of what a worker keeps: a handle's key, and a shard's number or one of these.
Key: TypeAlias = tuple[int, int]
BUILD, TEAM = -1, -2


@dataclass(eq=False)
class Handle:
    """Shard i is build(parent's shard i, arguments[i]), or with no parent, build(arguments[i])."""

    parent: "Handle | None"
    build: Callable[..., Any]
    arguments: Spool
    places: list["Handle"] = field(default_factory=list)  # Of the objectives that use it.
    key: int = field(default_factory=count().__next__)


@dataclass
class Member:
    """A worker, and what it holds for us."""

    address: str
    threads: int
    host: Any = None
    held: set[Key] = field(default_factory=set)
    unwanted: set[Key] = field(default_factory=set)  # Dropped before its next work.
    # For a set of places: the numbers of the shards in its team, and the team's places.
    teams: dict[int, tuple[list[int], Array]] = field(default_factory=dict)

    def give_up(self, keys: set[Key]) -> None:
        self.held -= keys
        self.unwanted |= keys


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
        self._members.clear()  # Dask frees an actor with its future.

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
        team = own_places.key, TEAM

        async def exchange(weights: Array, member: Member, numbers: list[int]) -> tuple[Any, ...]:
            losses = await self._shards(shards, member, numbers)
            if team not in member.held or member.teams[own_places.key][0] != numbers:
                plan = n_weights, member.threads, await self._shards(own_places, member, numbers)
                used = await self._ask(member, Host.run, form_team, team, *plan)
                member.teams[own_places.key] = numbers, for_kernels(used)
                member.held.add(team)
            _, used = member.teams[own_places.key]
            gather(weights, used, own := np.empty(len(used), np.float32))
            return used, *await self._ask(member, Host.run, evaluate_team, team, own, losses)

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
        handles = {handle.key for handle in (shards, *shards.places)}
        for member in self._members.values():
            member.give_up({key for key in member.held if key[0] in handles})
            member.teams = {k: team for k, team in member.teams.items() if k not in handles}

    def _built(self, handle: Handle) -> Handle:
        self._each(range(len(handle.arguments)), partial(self._shards, handle))
        return handle

    def _fetched(self, handle: Handle) -> Iterator[Any]:
        async def fetch(member: Member, numbers: list[int]) -> Any:
            return await self._ask(member, Host.fetch, *await self._shards(handle, member, numbers))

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
            calls = {w: self._turn(self._members[w], work, own) for w, own in teams.items()}
            results = self._connection.finish(calls)
            if len(results) == len(teams):
                return [results[worker] for worker in teams]
            for worker in teams.keys() - results.keys():
                self._dismiss(worker)
        raise WorkerError(
            f"workers were lost {ATTEMPTS} times in one step. Read their logs. "
            "If memory ran out, add workers or raise feature.minfreq."
        )

    async def _turn(self, member: Member, work: Callable[..., Call], numbers: list[int]) -> Any:
        member.host = member.host or await self._connection.host(member.address)
        if member.unwanted:
            await self._ask(member, Host.drop, member.unwanted)
            member.unwanted = set()
        return await work(member, numbers)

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
                member.give_up({k for k in member.held if k[1] >= 0 and homes[k[1]] != worker})

    def _dismiss(self, worker: str) -> None:
        log.warning("lost worker %s. Its shards will be built again.", worker)
        del self._members[worker]

    async def _shards(self, handle: Handle, member: Member, numbers: list[int]) -> list[Key]:
        """The keys of these shards, built on this worker unless it has them."""
        builder = handle.key, BUILD

        async def build(number: int, *parent: Key) -> None:
            key = handle.key, number
            async with self._sending:
                await self._ask(member, Host.keep, key, handle.arguments[number])
            await self._ask(member, Host.run, build_shard, key, builder, *parent)
            member.held.add(key)

        if missing := [number for number in numbers if (handle.key, number) not in member.held]:
            parents = [await self._shards(handle.parent, member, missing)] if handle.parent else []
            if builder not in member.held:  # It may carry large resources.
                await self._ask(member, Host.keep, builder, handle.build)
                member.held.add(builder)
            await asyncio.gather(*map(build, missing, *parents))
        return [(handle.key, number) for number in numbers]

    def _ask(self, member: Member, method: Callable[..., Call], *given: Any) -> Call:
        return self._connection.ask(member.address, member.host, method, *given)
