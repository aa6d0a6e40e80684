"""A bounded cache for functions that are much cheaper on many keys at once."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, islice, repeat
from operator import is_
from typing import Any, Generic, TypeVar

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
        values: list[Any] = list(map(known.get, keys))
        if gaps := list(compress(count(), map(is_, values, repeat(None)))):
            missing = list(dict.fromkeys(map(keys.__getitem__, gaps)))
            known.update(zip(missing, compute(missing), strict=True))
            for at in gaps:
                values[at] = known[keys[at]]
        if len(known) > self._limit:
            # Frequent keys turn up early, so the older half is the one worth keeping.
            self._known = dict(islice(known.copy().items(), self._limit // 2))
        return values
