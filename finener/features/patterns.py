"""Regular expressions over a sentence's tokens, joined by single spaces."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from finener.arrays import Array
from finener.corpus.documents import Sentence
from finener.errors import ConfigError
from finener.kernels.phrases import BEGIN, END, INSIDE, SINGLE

_FLAGS = re.compile(r"(?:\(\?[aimsux]+\))*")


class Patterns:
    """A match must begin and end where tokens do."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = []
        for name, written in patterns.items():
            pattern = unicodedata.normalize("NFC", written)
            try:
                flags, body = re.compile(pattern).flags, _FLAGS.sub("", pattern, count=1)
                body += "\n" if flags & re.VERBOSE else ""  # It may end in a comment.
                self._patterns.append(re.compile(rf"(?<![^ ])(?:{body})(?![^ ])", flags))
            except (re.error, OverflowError, RecursionError) as error:
                raise ConfigError(
                    f"pattern {name!r} is not a regular expression: {error}. "
                    "In YAML, put it in single quotes."
                ) from None

    def marks(self, sentences: Sequence[Sentence], starts: Array) -> Array:
        """(tokens, patterns): each token's place in a match; 0 outside."""
        marks = np.zeros((starts[-1], len(self._patterns)), np.uint8)
        for sentence, start in zip(sentences, starts.tolist(), strict=False):
            text = " ".join(sentence.words)
            if text.count(" ") >= len(sentence.words):  # A token holds a space.
                text = " ".join(word.replace(" ", "\xa0") for word in sentence.words)
            text = unicodedata.normalize("NFC", text)
            for number, pattern in enumerate(self._patterns if text else ()):
                first, seen = start, 0
                for found in pattern.finditer(text):
                    first, seen = first + text.count(" ", seen, found.start()), found.start()
                    last = first + found[0].count(" ")
                    marks[first:last, number] = INSIDE
                    marks[first, number] = BEGIN
                    marks[last, number] = END if last > first else SINGLE
        return marks
