"""A bounded cache for functions that are much cheaper on many keys at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

Value = TypeVar("Value")


class BatchCache(Generic[Value]):
    """Threads may share it: a table only grows, and a full one is replaced, never cleared."""

    def __init__(self, compute: Callable[[list[str]], Iterable[Value]], limit: int) -> None:
        self._compute, self._limit = compute, limit
        self._known: dict[str, Value] = {}

    def __call__(self, keys: Sequence[str]) -> list[Value]:
        known = self._known
        if missing := list(set(keys).difference(known)):
            known.update(zip(missing, self._compute(missing), strict=True))
        values = list(map(known.__getitem__, keys))
        if len(known) > self._limit:
            # Frequent keys turn up early, so the older half is the one worth keeping.
            self._known = dict(list(known.items())[: self._limit // 2])
        return values
