"""Softmax-margin training makes a chain overconfident. A temperature undoes that."""

from finener.config import Config
from finener.config.algorithms import ONLINE

PER_MARGIN = 0.4  # Chosen on dev sets.


def temperature(config: Config) -> float:
    """What the trained weights are divided by. It changes no best path."""
    by_margin = 1 + PER_MARGIN * config.margin * (config.algorithm not in ONLINE)
    return config.temperature or by_margin
