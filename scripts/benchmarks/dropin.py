"""Rows C1 and C2: `finener.CRF` beside sklearn-crfsuite, in this process, on the same dicts."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import sklearn_crfsuite
from seqeval.metrics import f1_score

from benchmarks.crfsuite_peer import attributes, read_conll
from benchmarks.harness import Bench, Result, speed_up, timed
from finener import CRF
from finener.config.algorithms import ONLINE

MODEL = {"all_possible_transitions": True}
EPOCHS = 5


@cache
def dicts(corpus: Path) -> tuple[list[list[dict[str, str]]], list[list[str]]]:
    """The reference attributes as `{template: value}`, and the tags."""
    sentences = read_conll(corpus)
    tokens = [
        [dict(name.partition("=")[::2] for name in token) for token in attributes(words)]
        for words, _ in sentences
    ]
    return tokens, [tags for _, tags in sentences]


def shown_f1(estimator: Any, bench: Bench) -> str:
    tokens, tags = dicts(bench.split("smartdata", "test"))
    return f"F1 {100 * f1_score(tags, list(estimator.predict(tokens))):.1f}"


@cache
def fitted_peer(corpus: Path) -> tuple[Any, float]:
    peer = sklearn_crfsuite.CRF(c2=0.1, max_iterations=100, **MODEL)
    return peer, timed(peer.fit, *dicts(corpus))


def same_loss(corpus: Path) -> CRF:
    """An estimator that stops at the first iteration within 1% of the peer's last loss."""
    goal = 1.01 * fitted_peer(corpus)[0].training_log_.last_iteration["loss"]
    ours = CRF(c2=0.1, max_iterations=100, **MODEL).fit(*dicts(corpus))
    reached = next(step["num"] for step in ours.training_log_.iterations if step["loss"] <= goal)
    return ours.set_params(max_iterations=reached)


def c1(bench: Bench) -> Iterator[Result]:
    corpus = bench.split("smartdata", "train")
    (peer, peers), ours = fitted_peer(corpus), same_loss(corpus)
    seconds = median(timed(ours.fit, *dicts(corpus)) for _ in range(3))
    row = speed_up(f"`fit`, smartdata, {ours.max_iterations} iterations", seconds, peers)
    yield row._replace(
        finener=f"{row.finener}, {shown_f1(ours, bench)}",
        peer=f"{row.peer}, {shown_f1(peer, bench)}",
    )


def c2(bench: Bench) -> Iterator[Result]:
    corpus = bench.split("smartdata", "train")
    both = same_loss(corpus).fit(*dicts(corpus)), fitted_peer(corpus)[0]
    tokens, _ = dicts(bench.split("smartdata", "test"))
    rounds = [[timed(estimator.predict, tokens) for estimator in both] for _ in range(5)]
    yield in_milliseconds("`predict`, smartdata test", *map(median, zip(*rounds, strict=True)))
    rounds = [[timed(list, map(one.predict_single, tokens)) for one in both] for _ in range(5)]
    yield in_milliseconds("`predict_single` on each", *map(median, zip(*rounds, strict=True)))

    for algorithm in ONLINE:
        both = [
            kind(algorithm=algorithm, max_iterations=EPOCHS, **MODEL).fit(*dicts(corpus))
            for kind in (CRF, sklearn_crfsuite.CRF)
        ]
        epochs = (median(step["time"] for step in e.training_log_.iterations) for e in both)
        row = in_milliseconds(f"`{algorithm}`, an epoch; F1 after {EPOCHS}", *epochs)
        ours, peers = (shown_f1(estimator, bench) for estimator in both)
        yield row._replace(finener=f"{row.finener}, {ours}", peer=f"{row.peer}, {peers}")


def in_milliseconds(case: str, ours: float, peers: float) -> Result:
    return Result(case, f"{1000 * ours:,.0f} ms", f"{1000 * peers:,.0f} ms", f"{peers / ours:.1f}×")
