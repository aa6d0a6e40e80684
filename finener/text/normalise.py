"""What the features ignore about a word. The text, its offsets and the output never change."""

import re
from collections.abc import Callable, Collection
from functools import partial

# In the order in which they apply.
STEPS: dict[str, Callable[[str], str]] = {
    "case": str.lower,
    "digits": partial(re.compile(r"\d").sub, "0"),
}


def normalise(words: list[str], steps: Collection[str]) -> list[str]:
    for name, step in STEPS.items():
        if name in steps:
            words = list(map(step, words))
    return words
