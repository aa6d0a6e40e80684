"""A mention's attributes, pooled from those of its tokens and of the words around it."""

import numpy as np

from finener.arrays import Array, Features, Rows, offsets, ranges

# A token's attribute a is the mention's attribute a · len(ROLES) + role.
ROLES = ("inside", "first", "last", "nearby")
INSIDE, FIRST, LAST, NEARBY = range(len(ROLES))
NEARBY_TOKENS = 15  # On each side, within the sentence.
NEARBY_VALUE = 2  # Each nearby word has one attribute, against dozens for a word inside.


def with_roles(attributes: Array) -> Array:
    """The mention attributes that come from these token attributes, in order."""
    pairs: Array = attributes[:, None] * len(ROLES) + np.arange(len(ROLES), dtype=np.int32)
    return pairs.ravel()


def pool(features: Features, first: Array, end: Array, names_word: Array) -> Rows:
    """A row for each span: its words' attributes, its two ends' contexts, and the nearby words.

    Of a nearby word, only the attributes that `names_word` marks count.
    """
    starts, word, last = features.starts, features.word, end - 1
    sentence = starts.searchsorted(first, "right") - 1
    low = np.maximum(starts[sentence], first - NEARBY_TOKENS)
    high = np.minimum(starts[sentence + 1], end + NEARBY_TOKENS)
    of_words = features.of_words
    names = of_words.where(names_word[of_words.ids])
    parts = [
        (INSIDE, of_words.gather(word[ranges(first, end - first)], end - first)),
        (FIRST, features.of_tokens.gather(first)),
        (LAST, features.of_tokens.gather(last)),
        (NEARBY, names.gather(word[ranges(low, first - low)], first - low)),
        (NEARBY, names.gather(word[ranges(end, high - end)], high - end)),
    ]
    start = offsets(sum(np.diff(rows.start) for _, rows in parts))
    pooled = Rows(start, np.empty(start[-1], np.int32), np.empty(start[-1], np.float32))
    free = start[:-1].copy()
    for role, rows in parts:
        places = ranges(free, np.diff(rows.start))
        pooled.ids[places] = np.where(rows.ids, rows.ids * len(ROLES) + role, 0)
        value = NEARBY_VALUE if role == NEARBY else 1
        pooled.values[places] = value * rows.values if len(rows.values) else value
        free += np.diff(rows.start)
    return pooled
