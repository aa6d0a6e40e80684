"""Attribute ids, and the way back to their names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from finener.arrays import Array
from finener.config.templates import GIVEN
from finener.kernels.keys import find_keys

# The texts of the value ids MISSING, BEFORE and AFTER. Files with a NUL are refused.
RESERVED = ("", "\0before", "\0after")
CHUNK = 1 << 16


class Attributes(NamedTuple):
    """An index as plain data. Row 0 is the null attribute, which never has a weight."""

    keys: Array  # int32 (attributes, key width): a template, then its values, then zeros
    values: list[str]

    def select(self, attributes: Array) -> "Attributes":
        """These attributes, renumbered, with only the values that they use."""
        keys = self.keys[attributes]
        used = np.zeros(len(self.values), bool)
        used[: len(RESERVED)] = used[keys[:, 1:]] = True
        keys[:, 1:] = (np.cumsum(used, dtype=np.int32) - 1)[keys[:, 1:]]
        return Attributes(keys, list(map(self.values.__getitem__, np.flatnonzero(used).tolist())))

    def name(self, attribute: int, templates: Sequence[str]) -> str:
        """A stable name, such as `norm[-1] norm[0]=in|berlin`."""
        template, *values = self.keys[attribute].tolist()
        texts = [self.values[value] for value in values if value]
        shown = "|".join(f"<{text[1:]}>" if text[0] == "\0" else text for text in texts)
        if tuple(templates) == GIVEN:
            return shown
        return f"{templates[template - 1]}={shown}" if texts else templates[template - 1]


class AttributeIndex:
    """Numbers values and attributes in the order in which they are added."""

    def __init__(self, key_width: int, values: Sequence[str] = RESERVED) -> None:
        self._values = defaultdict(count(len(values)).__next__, zip(values, count()))
        self._keys = np.zeros((1, key_width), np.int32)
        self._buckets = np.zeros(2, np.int32)
        self._count = 1

    @classmethod
    def of(cls, attributes: Attributes) -> "AttributeIndex":
        index = cls(attributes.keys.shape[1], attributes.values)
        index._rebuild(attributes.keys, len(attributes.keys))
        return index

    def __len__(self) -> int:
        return self._count

    def attributes(self) -> Attributes:
        return Attributes(self._keys[: self._count], list(self._values))

    def value_ids(self, values: Iterable[str], *, add: bool) -> Array:
        """Without `add`, an unknown value is MISSING."""
        known = self._values
        ids = map(known.__getitem__, values) if add else map(known.get, values, repeat(0))
        return np.fromiter(ids, np.int32)

    def find(self, keys: Array, out: Array, *, add: bool) -> None:
        """Fill out with the keys' attributes. Without `add`, an unknown one is null."""
        for low in range(0, len(keys), CHUNK):
            wanted, found = keys[low : low + CHUNK], out[low : low + CHUNK]
            if add and self._count + len(wanted) > len(self._keys):
                self._rebuild(self._keys[: self._count], 3 * (self._count + len(wanted)))
            self._count = find_keys(wanted, self._buckets, self._keys, self._count, add, found)

    def merge(self, other: Attributes, *, add: bool = True) -> Array:
        """The id here of each of another index's attributes."""
        keys, ids = other.keys.copy(), np.empty(len(other.keys), np.int32)
        keys[:, 1:] = self.value_ids(other.values, add=add)[keys[:, 1:]]
        self.find(keys, ids, add=add)
        return ids

    def _rebuild(self, keys: Array, capacity: int) -> None:
        self._keys = np.zeros((capacity, keys.shape[1]), np.int32)
        self._buckets = np.zeros(1 << (capacity * 3 // 2).bit_length(), np.int32)
        self._count = find_keys(keys, self._buckets, self._keys, 1, True, np.empty_like(keys[:, 0]))
