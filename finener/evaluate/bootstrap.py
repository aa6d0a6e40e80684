"""Whether one system beats another by more than the choice of test documents explains."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from finener.arrays import Array
from finener.errors import InputError
from finener.evaluate.passages import Passage
from finener.evaluate.scores import MEASURES

RESAMPLES = 10_000
BATCH = 250


def paired_bootstrap(
    first: Sequence[Passage], second: Sequence[Passage], seed: int = 0
) -> dict[str, Any]:
    """Draw documents with replacement, the same for both, and score second − first each time."""
    _require_same_corpus(first, second)
    # A row for each document: gold, predicted and correct, of the first and then of the second.
    tallies = np.zeros((first[-1].document + 1, 6))
    rows = [_tally(a) + _tally(b) for a, b in zip(first, second, strict=True)]
    np.add.at(tallies, [passage.document for passage in first], rows)
    if (n_documents := len(tallies)) < 2:
        raise InputError(
            f"{first[0].source()}: the bootstrap needs 2 documents or more. Mark each with "
            "-DOCSTART-, or remove the mark to resample sentences."
        )
    # Documents with equal rows are interchangeable, so draw only how many there are of each row.
    patterns, counts = np.unique(tallies, axis=0, return_counts=True)
    random = np.random.default_rng(seed)
    draws = (
        random.multinomial(n_documents, counts / n_documents, BATCH) @ patterns
        for _ in range(RESAMPLES // BATCH)
    )
    resampled, observed = _measures(np.concatenate(list(draws))), _measures(tallies.sum(axis=0))
    return {"documents": n_documents, "resamples": RESAMPLES, "seed": seed} | {
        measure: _test(observed[:, n, 0], resampled[1, n] - resampled[0, n])
        for n, measure in enumerate(MEASURES)
    }


def _tally(passage: Passage) -> tuple[int, ...]:
    return len(passage.gold), len(passage.predicted), len(passage.correct())


def _measures(totals: Array) -> Array:
    """(2 systems, 3 measures, samples), with NaN where there is nothing to divide by."""
    gold, predicted, correct = totals.reshape(-1, 2, 3).T
    with np.errstate(invalid="ignore"):
        return np.stack([correct / predicted, correct / gold, 2 * correct / (gold + predicted)], 1)


def _test(observed: Array, differences: Array) -> dict[str, float | None]:
    """The 95% percentile interval, and the two-sided p-value at which it would reach zero."""
    first, second = (None if np.isnan(score) else float(score) for score in observed)
    scores = {"first": first, "second": second}
    if first is None or second is None:
        return scores | dict.fromkeys(["difference", "low", "high", "p"])
    differences = differences[~np.isnan(differences)]
    low, high = np.quantile(differences, [0.025, 0.975]).tolist()
    tail = int(min((differences <= 0).sum(), (differences >= 0).sum()))
    p = min(1.0, 2 * (tail + 1) / (len(differences) + 1))
    return scores | {"difference": second - first, "low": low, "high": high, "p": p}


def _require_same_corpus(first: Sequence[Passage], second: Sequence[Passage]) -> None:
    mend = "Compare predictions for the same corpus."
    for a, b in zip_longest(first, second):
        if not a or not b:
            raise InputError(f"{(a or b).source()}: the other file ends before this. {mend}")
        if a.text != b.text or a.gold != b.gold:
            differ = "tokens" if a.text != b.text else "gold tags"
            raise InputError(f"{b.source()}: the {differ} differ from {a.source()}. {mend}")
