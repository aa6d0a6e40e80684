"""Fields that see across a pair of brackets or quotes, however far apart.

Whether a closing bracket belongs to an entity depends on where its partner stands.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np

from finener.arrays import Array
from finener.kernels.brackets import CLOSES, KINDS, OPENS, bracket_values

_QUOTES = '"„“”«»'
_ROUND, _ANGLED, _QUOTED = range(KINDS)
_BY_CATEGORY = {"Ps": OPENS, "Pe": CLOSES}


def _code(word: str) -> int:
    if word in _QUOTES:  # Languages disagree on which of these opens.
        return 4 * _QUOTED + OPENS + CLOSES
    if word in "<>":
        return 4 * _ANGLED + (OPENS if word == "<" else CLOSES)
    return 4 * _ROUND + _BY_CATEGORY.get(unicodedata.category(word), 0)


def bracket_codes(words: Sequence[str]) -> Array:
    return np.array([_code(word) if len(word) == 1 else 0 for word in words], np.int32)


def bracket_fields(codes: Array, norms: Array, starts: Array) -> Array:
    """From each token's code and `norm`, its value ids: (tokens, BRACKET_FIELDS)."""
    values = np.zeros((len(codes), 3), np.int32)
    bracket_values(codes, norms, starts, np.empty(KINDS + len(codes), np.int64), values)
    return values
