"""Whether predictions with a confidence of 0.8 are right 80% of the time."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

BINS = 10


def calibration(outcomes: Iterable[tuple[float, bool]]) -> dict[str, Any] | None:
    """From each prediction's confidence and whether it was right. None if there is no prediction.

    expected_error = Σ over bins of (the bin's share) · |its precision − its mean confidence|
    """
    binned: list[list[tuple[float, bool]]] = [[] for _ in range(BINS)]
    for outcome in outcomes:
        binned[min(int(outcome[0] * BINS), BINS - 1)].append(outcome)
    bins = [
        {"low": number / BINS, "high": (number + 1) / BINS, **_summary(own)}
        for number, own in enumerate(binned)
        if own
    ]
    if not bins:
        return None
    gaps = [abs(row["precision"] - row["confidence"]) for row in bins]
    return {
        "expected_error": fmean(gaps, [row["predicted"] for row in bins]),
        **_summary([outcome for own in binned for outcome in own]),
        "bins": bins,
    }


def _summary(outcomes: list[tuple[float, bool]]) -> dict[str, float]:
    confidence, precision = map(fmean, zip(*outcomes, strict=True))
    return {"predicted": len(outcomes), "confidence": confidence, "precision": precision}
