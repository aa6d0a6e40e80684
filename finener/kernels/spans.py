"""The probability that a run of tokens is exactly one entity."""

import math

import numpy as np

from finener.arrays import Array
from finener.kernels.compiler import helper, kernel

NEGLIGIBLE = 1e-12


@helper
def _step_back(before: Array, moves: Array, joined: Array, mass: Array, out: Array) -> None:
    """out[i] = Σⱼ mass[j] · P(yₜ₋₁ = i | yₜ = j), over the j that are joined to i.

    That probability is proportional to exp(before[i] + moves[j, i]).
    """
    for i in range(len(out)):
        out[i] = 0
    for j in range(len(mass)):
        if mass[j] > NEGLIGIBLE and joined[j, len(out)]:
            top, total = -np.inf, 0.0
            for i in range(len(out)):
                top = max(top, before[i] + moves[j, i])
            for i in range(len(out)):
                if moves[j, i] > -np.inf:
                    total += math.exp(before[i] + moves[j, i] - top)
            for i in range(len(out)):
                if joined[j, i] and total > 0:
                    out[i] += mass[j] * math.exp(before[i] + moves[j, i] - top) / total


@kernel
def span_probabilities(
    marginals: Array,
    log_alpha: Array,
    moves: Array,
    joined: Array,
    spans: Array,
    is_first: Array,
    spare: Array,
    out: Array,
) -> None:
    """out[s, j] sums, over the labels j of a type, to P(span s is one entity of that type).

    spans[s] is a first token and an end. moves[j, i] scores i → j. joined[j, i] says that j
    then continues i's entity, and a last column that it does so for some i. is_first marks
    each sentence's first token, and the end of the last.
    """
    for s in range(len(spans)):
        first, end, mass = spans[s, 0], spans[s, 1], out[s]
        # The last token's marginals, less the paths on which the entity goes on.
        for j in range(len(mass)):
            mass[j] = 0 if is_first[end] else marginals[end, j]
        _step_back(log_alpha[end - 1], moves, joined, mass, spare)
        for j in range(len(mass)):
            mass[j] = marginals[end - 1, j] - spare[j]
        for token in range(end - 1, first, -1):
            _step_back(log_alpha[token - 1], moves, joined, mass, spare)
            for j in range(len(mass)):
                mass[j] = spare[j]
        if not is_first[first]:  # Less the paths on which it began earlier.
            _step_back(log_alpha[first - 1], moves, joined, mass, spare)
            for j in range(len(mass)):
                mass[j] -= spare[j]
