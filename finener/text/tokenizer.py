"""spaCy's tokens, found once for each distinct run of non-space characters."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from finener.arrays import Array, offsets
from finener.caching import BatchCache
from finener.errors import ConfigError

CACHED_CHUNKS = 100_000
LONGEST_CHUNK = 256  # spaCy's time is quadratic in a chunk's length, so longer ones are cut.
LONGEST_SENTENCE = 1000
CHUNKS_PER_CALL = 200

_LONG_RUN = re.compile(rf"\S{{{LONGEST_CHUNK}}}(?=\S)")
_SPACES = np.array([chr(code).isspace() for code in range(0x3002)])  # U+3000 is the last space.


class Chunk(NamedTuple):
    words: tuple[str, ...]
    ends_sentence: bool


class Tokens(NamedTuple):
    """Several texts' tokens, end to end."""

    words: list[str]
    start: Array  # Each token's offsets in its own text.
    end: Array
    text: Array  # Which text each token is in.
    sentences: Array  # Each sentence's first token, then the number of tokens.

    def by_sentence(self) -> list[list[str]]:
        return [self.words[low:high] for low, high in pairwise(self.sentences.tolist())]


def blank_tokenizer(lang: str) -> Any:
    import spacy

    try:
        nlp = spacy.blank(lang)
    except ImportError as error:
        cause = "spaCy does not know it" if "E048" in str(error) else str(error).splitlines()[0]
        raise ConfigError(f"lang {lang!r}: {cause}. Use a code such as de, en or xx.") from None
    nlp.vocab.lex_attr_getters = {}  # Word attributes take most of spaCy's time, and go unused.
    return nlp.tokenizer


def check_language(lang: str) -> None:
    """Refuse an unknown code now and not when tagging, if possible without importing spaCy."""
    spec = find_spec("spacy")
    if not (spec and spec.origin and (Path(spec.origin).parent / "lang" / lang).is_dir()):
        blank_tokenizer(lang)


class Tokenizer:
    """Any run of white space counts as one space, so line breaks do not change the result."""

    def __init__(self, lang: str) -> None:
        from spacy.pipeline import Sentencizer

        self._lang = lang
        self._spacy, self._seen = blank_tokenizer(lang), 0
        self._stops = frozenset(Sentencizer.default_punct_chars)
        self._chunks = BatchCache(self._cut_chunks, CACHED_CHUNKS)

    def __call__(self, texts: Sequence[str]) -> Tokens:
        joined = " ".join(texts)
        chunks = self._chunks(joined.split())
        pieces = [chunk[0] for chunk in chunks]
        words = list(chain.from_iterable(pieces))

        # The tokens, end to end, are the characters that are not spaces.
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        visible = np.flatnonzero(~_SPACES.take(codes, mode="clip"))
        bounds = offsets(np.fromiter(map(len, words), np.int64, len(words)))
        start, end = visible[bounds[:-1]], visible[bounds[1:] - 1] + 1
        text_starts = offsets([len(text) + 1 for text in texts])
        text = text_starts.searchsorted(start, "right") - 1

        begins = np.zeros(len(words) + 1, bool)
        chunk_ends = np.fromiter(map(len, pieces), np.int64, len(pieces)).cumsum()
        begins[chunk_ends] = [chunk[1] for chunk in chunks]
        begins[start.searchsorted(text_starts)] = True
        sentences = np.flatnonzero(begins)
        for long in np.flatnonzero(np.diff(sentences) > LONGEST_SENTENCE):
            begins[sentences[long] : sentences[long + 1] : LONGEST_SENTENCE] = True
        shift = text_starts[text]
        return Tokens(words, start - shift, end - shift, text, np.flatnonzero(begins))

    def _cut_chunks(self, chunks: list[str]) -> Iterator[Chunk]:
        self._seen += len(chunks)
        if self._seen > 2 * CACHED_CHUNKS:  # spaCy keeps every word that it has met.
            self._spacy, self._seen = blank_tokenizer(self._lang), 0
        for low in range(0, len(chunks), CHUNKS_PER_CALL):
            some = chunks[low : low + CHUNKS_PER_CALL]
            # spaCy's rules know only composed accents.
            composed = [unicodedata.normalize("NFC", chunk) for chunk in some]
            text = "\n".join(composed)
            if max(map(len, composed)) > LONGEST_CHUNK:
                text = _LONG_RUN.sub(r"\g<0> ", text)
            spans = self._spacy(text).to_array(["IDX", "LENGTH"]).tolist()
            cut = " ".join([text[at : at + length] for at, length in spans]).split("\n")
            for chunk, form, spaced in zip(some, composed, cut, strict=True):
                words = tuple(spaced.split())
                yield Chunk(words if form == chunk else _cut_like(chunk, words), self._ends(words))

    def _ends(self, words: tuple[str, ...]) -> bool:
        """Whether a full stop or the like is followed by nothing but punctuation."""
        for word in reversed(words):
            if word in self._stops:
                return True
            if unicodedata.category(word[0])[0] != "P":
                break
        return False


def _cut_like(chunk: str, words: tuple[str, ...]) -> tuple[str, ...]:
    """Cut a chunk where its composed form was cut. Both have the same full decomposition."""

    def size(text: str) -> int:
        return len(unicodedata.normalize("NFD", text))

    cuts, pieces = set(accumulate(map(size, words))), [""]
    for character, end in zip(chunk, accumulate(map(size, chunk)), strict=True):
        pieces[-1] += character
        if end in cuts:
            pieces.append("")
    return tuple(pieces[:-1])
