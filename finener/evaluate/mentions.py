"""A compact record of the entities that a model was trained on."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from finener.arrays import Array
from finener.corpus.documents import Sentence


def mention_hashes(texts: Iterable[str]) -> Array:
    """64 bits for each text. Spaces do not count, so neither does the way it was tokenised."""
    squeezed = ("".join(text.split()).encode(errors="surrogatepass") for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in squeezed)
    return np.frombuffer(digests, "<u8").astype(np.uint64)


class Mentions(NamedTuple):
    """The entities of a run of sentences."""

    hashes: Array
    sentence: Array  # The number of each one's sentence.

    @classmethod
    def of(cls, sentences: Sequence[Sentence]) -> "Mentions":
        texts = ("".join(s.words[span[0] : span[1]]) for s in sentences for span in s.spans)
        counts = np.array([len(sentence.spans) for sentence in sentences], np.int64)
        return cls(mention_hashes(texts), np.arange(len(counts), dtype=np.int32).repeat(counts))

    def within(self, sentences: Array) -> Array:
        """The distinct hashes in these sentences, sorted."""
        return np.unique(self.hashes[np.isin(self.sentence, sentences)])
