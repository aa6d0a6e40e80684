"""Rows H1 and H2: the tree model, beside finener's own flat chain."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import FINENER, Bench, Result, run
from finener import read_corpus
from finener.corpus.documents import sentences_of
from finener.corpus.schemes import tags_from_spans

WAYS = 30


def h1(bench: Bench) -> Iterator[Result]:
    for corpus in [*bench.corpora, "mobie"]:
        model, shown, seconds = bench.work / "model", [], []
        for options in (["--taxonomy", bench.data / corpus / "taxonomy.tsv"], []):
            done = run(*FINENER, "train", bench.split(corpus, "train"), "-m", model, *options)
            f1 = bench.scores(model, bench.split(corpus, "test"))["f1"]
            shown.append(f"{done.seconds:.1f} s, F1 {100 * f1:.1f}")
            seconds.append(done.seconds)
        yield Result(corpus, shown[0], f"flat: {shown[1]}", f"{seconds[1] / seconds[0]:.1f}×")


def h2(bench: Bench) -> Iterator[Result]:
    corpus, taxonomy = (
        bench.split("multiconer2-en", "train"),
        bench.data / "multiconer2-en/taxonomy.tsv",
    )
    fifty = "-m", bench.work / "model", "-p", "max_iterations=50", "-p", "delta=0"
    few = run(*FINENER, "train", corpus, "--taxonomy", taxonomy, *fifty).seconds
    split = split_types(corpus, bench.work / "split.conll")
    command = *FINENER, "train", split, "--taxonomy", taxonomy, "--separator", "/", *fifty
    many, peak = run(*command).seconds, run(*command, memory=True).peak_mb
    ours = f"{many:.1f} s, {peak:,.0f} MB"
    yield Result("990 types", ours, f"33 types: {few:.1f} s", f"{many / few:.1f}× the time")


def split_types(corpus: Path, path: Path) -> Path:
    """Each type split WAYS ways, by a hash of the mention."""
    with path.open("w", encoding="utf-8") as file:
        for sentence in sentences_of(read_corpus(corpus)):
            words, spans = sentence.words, []
            for span in sentence.spans:
                way = zlib.crc32(" ".join(words[span.start : span.end]).encode()) % WAYS
                spans.append(span._replace(label=f"{span.label}/{way}"))
            rows = map("\t".join, zip(words, tags_from_spans(spans, len(words)), strict=True))
            print(*rows, "", sep="\n", file=file)
    return path
