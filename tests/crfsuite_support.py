"""A small corpus with every kind of attribute, for the tests against CRFsuite."""

from functools import cache

from benchmarks.crfsuite_peer import read_conll
from support import TEST, TRAIN


def token(words, at):
    word = words[at]
    return {
        "bias": 1.0,
        "word.lower()": word.lower(),
        "word[-2:]": word[-2:],
        "word.istitle()": word.istitle(),
        "length": len(word) / 10,
        "-1:word": words[at - 1] if at else "<start>",
    }


@cache
def corpus(name, size):
    """Sentences of dicts, and their tags."""
    sentences = read_conll({"train": TRAIN, "test": TEST}[name])[:size]
    tokens = [[token(words, at) for at in range(len(words))] for words, _ in sentences]
    return tokens, [tags for _, tags in sentences]


def flat(sentences):
    return [item for sentence in sentences for item in sentence]
