"""A bounded cache for functions that are much cheaper on many keys at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

Value = TypeVar("Value")


class BatchCache(Generic[Value]):
    """Threads may share it: a table only grows, and a full one is replaced, never cleared."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._known: dict[str, Value] = {}

    def get(
        self, keys: Sequence[str], compute: Callable[[list[str]], Iterable[Value]]
    ) -> list[Value]:
        known = self._known
        if missing := list(set(keys).difference(known)):
            known.update(zip(missing, compute(missing), strict=True))
        values = list(map(known.__getitem__, keys))
        if len(known) > self._limit:
            # Frequent keys turn up early, so the older half is the one worth keeping.
            self._known = dict(list(known.items())[: self._limit // 2])
        return values
