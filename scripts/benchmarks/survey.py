"""Rows S1 and S2: every command and Python call, on inputs that nothing was tuned for."""

import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import BUNDLED, FINENER, Bench, Result, run
from finener import Recognizer, Sentence, Span, read_corpus
from finener.corpus.documents import sentences_of
from finener.corpus.schemes import spans_from_tags, tags_from_spans


def s1(bench: Bench) -> Iterator[Result]:
    """Whole processes. The small input is the bundled corpus."""
    model, out = bench.work / "model", bench.work / "out"
    small = BUNDLED / "train.conll", BUNDLED / "test.conll", BUNDLED / "sample.txt"
    large = bench.split("german-ler", "dev"), bench.split("german-ler", "test")
    large += (bench.data / "raw-text" / "state-union.en.txt",)

    def commands(train: Path, test: Path, text: Path) -> dict[str, list[object]]:
        return {
            "train": [train, "-m", model],
            "eval": [test, "-m", model],
            "eval --report": [out, test, "-m", model],
            "tag --from conll": [test, "-m", model],
            "tag": [text, "-m", model],
            "tag --to html": [text, "-m", model],
            "tag --n-best 3": [text, "-m", model],
            "check": [train, test],
            "convert --to jsonl": [train],
            "inspect": ["-m", model],
            "explain": ["-m", model, "Urteil des Bundesgerichtshofs zu § 242 BGB in Berlin"],
            "cv -k 3": [train],
            "tune": [train, "--dev", test, "-o", out],
        }

    times = [
        {
            name: run(*FINENER, *name.split(), *rest).seconds
            for name, rest in commands(*size).items()
        }
        for size in (small, large)
    ]
    for name in times[0]:
        yield Result(
            f"`{name}`", f"small {times[0][name]:.1f} s, large {times[1][name]:.1f} s", "", ""
        )


def s2(bench: Bench) -> Iterator[Result]:
    """Calls in one process, on corpora of odd shapes, in microseconds a token."""
    news = sentences_of(read_corpus(bench.split("smartdata", "train")))
    shapes = {
        "Chinese": sentences_of(read_corpus(bench.split("uner-zh", "train"))),
        "one-token sentences": rejoined(news, 1),
        "5,000-token sentences": rejoined(news, 5000),
        "1 type": retyped(news, 1),
        "75 types (301 labels)": retyped(news, 75),
    }
    Recognizer.train(news[:20]).tag_sentences(news[:20])  # Loads the kernels.
    for name, corpus in shapes.items():
        tokens = sum(len(sentence.words) for sentence in corpus)
        training, recognizer = timed(Recognizer.train, corpus)
        tagging, _ = timed(recognizer.tag_sentences, corpus)
        shown = (
            f"train {1e6 * training / tokens:.0f} µs, tag {1e6 * tagging / tokens:.1f} µs a token"
        )
        yield Result(name, shown, "", "")

    Recognizer.train(news).save(bench.work / "model")
    loading, recognizer = timed(Recognizer.load, bench.work / "model")
    yield Result("`load`", f"{1000 * loading:.0f} ms", "", "")
    texts = [" ".join(sentence.words) for sentence in news[:2000]]
    recognizer.tag("")
    each, _ = timed(lambda: [recognizer.tag(text) for text in texts])
    yield Result("`tag`, one sentence a call", f"{1000 * each / len(texts):.2f} ms", "", "")
    whole, _ = timed(recognizer.tag, text := " ".join(texts) * 25)
    yield Result(
        f"`tag`, one text of {len(text) / 1e6:.0f} million characters", f"{whole:.1f} s", "", ""
    )


def timed(call: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    started = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - started, result


def rejoined(corpus: list[Sentence], length: int) -> list[Sentence]:
    """The same tokens, in sentences of this length."""
    words = [word for sentence in corpus for word in sentence.words]
    tags = [tag for s in corpus for tag in tags_from_spans(s.spans, len(s.words))]
    starts = range(0, len(words), length)
    return [
        Sentence(words[at : at + length], spans_from_tags(tags[at : at + length])) for at in starts
    ]


def retyped(corpus: list[Sentence], n_types: int) -> list[Sentence]:
    """With a type for each entity by its first word."""

    def label(word: str) -> str:
        return f"type{random.Random(word).randrange(n_types)}"

    return [
        Sentence(s.words, [Span(start, end, label(s.words[start])) for start, end, _ in s.spans])
        for s in corpus
    ]
