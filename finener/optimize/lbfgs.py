"""Preconditioned L-BFGS, which becomes OWL-QN when there is an L1 term."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from finener.arrays import Array
from finener.kernels import vectors
from finener.optimize import Objective as Objective

ARMIJO = 1e-4
MOST_GROWTH = 20  # Of the weights' norm, in one step.
WEIGHTS_PER_THREAD = 100_000


class LBFGS:
    """Minimises objective(w) + c1·|w|₁ + c2·|w|², one step at a time.

    The initial inverse Hessian is γD with D = diag(scale). The recursion runs on the dot
    products of the history, so a step reads each history vector twice.
    """

    def __init__(
        self,
        objective: Objective,
        weights: Array,
        scale: Array,
        *,
        c1: float,
        c2: float,
        memories: int = 6,
        max_tries: int = 20,
        threads: int = 1,
    ) -> None:
        self._objective, self._scale, self._max_tries = objective, scale, max_tries
        self._c1, self._c2 = float(c1), float(c2)
        n, dtype = len(weights), weights.dtype
        threads = max(1, min(threads, n // WEIGHTS_PER_THREAD))
        self._ranges = list(pairwise(n * i // threads for i in range(threads + 1)))
        self._pool = ThreadPoolExecutor(threads)

        self.weights, self._trial = weights.copy(), np.empty_like(weights)
        self._gradient, self._trial_gradient = np.zeros((2, n), dtype)
        self._steepest, self._direction = np.zeros((2, n), dtype)
        self._s, self._y = np.zeros((2, memories, n), dtype)
        self._sy, self._yy = np.zeros((2, memories, memories))  # sᵢ·yⱼ and yᵢ·Dyⱼ
        self._history: list[int] = []  # Rows of s and y, oldest first.

        self.loss, _ = self._try(0.0)
        self._accept(0)

    def step(self) -> bool:
        """Move downhill. False if no step lowers the loss at this precision."""
        while not self._search_line():
            if not self._history:
                return False
            self._history.clear()  # Misleading curvature: begin again from the gradient.
        full = len(self._history) == len(self._s)
        row = self._history.pop(0) if full else len(self._history)
        self._accept(row)
        self._history.append(row)
        return True

    def state(self) -> dict[str, Any]:
        return self._arrays() | {"history": np.array(self._history, int), "loss": self.loss}

    def restore(self, weights: Array, state: Mapping[str, Array]) -> None:
        self.weight_norm = float(np.linalg.norm(weights))
        self.weights[:] = weights
        for name, array in self._arrays().items():
            array[:] = state[name]
        self._history, self.loss = state["history"].tolist(), float(state["loss"])

    def close(self) -> None:
        self._pool.shutdown()

    def _arrays(self) -> dict[str, Array]:
        history = {"s": self._s, "y": self._y, "sy": self._sy, "yy": self._yy}
        return history | {"gradient": self._gradient, "steepest": self._steepest}

    def _search_line(self) -> bool:
        """Backtrack until the loss has fallen enough, and leave that point in `_trial`."""
        self._find_direction()
        length = 1.0
        for _ in range(self._max_tries):
            loss, expected = self._try(length)
            if expected < 0 and loss <= self.loss + ARMIJO * expected:
                self.loss = loss
                return True
            if abs(expected) <= np.finfo(self.weights.dtype).eps * abs(self.loss):
                break
            # The minimum of the parabola through both losses with the expected slope.
            excess = loss - self.loss - expected
            length *= min(max(-expected / (2 * excess), 0.1), 0.5) if excess > 0 else 0.1
        return False

    def _try(self, length: float) -> tuple[float, float]:
        """The loss this far along the direction, and the change that the gradient promised."""
        arguments = self.weights, self._steepest, self._direction, length, self._c1 > 0, self._trial
        expected, l1, l2 = np.sum(self._each_range(vectors.move, *arguments), axis=0)
        self._trial_norm = float(np.sqrt(l2))
        if length and self._trial_norm > MOST_GROWTH * max(self.weight_norm, 10):
            return np.inf, float(expected)  # Hopeless, and such scores are slow to normalise.
        loss = self._objective(self._trial, self._trial_gradient)
        return float(loss + self._c1 * l1 + self._c2 * l2), float(expected)

    def _accept(self, row: int) -> None:
        sums = self._each_range(
            vectors.accept, self._trial, self._trial_gradient, self._c1, self._c2,
            self.weights, self._gradient, self._steepest, self._s[row], self._y[row],
        )  # fmt: skip
        squared, active = np.sum(sums, axis=0)
        self.gradient_norm, self.active = float(np.sqrt(squared)), int(active)
        self.weight_norm = self._trial_norm

    def _find_direction(self) -> None:
        mix = self._two_loop() if self._history else None
        if mix is None:
            self._history.clear()
            length = np.sqrt(np.square(self._scale * self._steepest, dtype=np.float64).sum())
            mix = np.array([[-1 / length if length else 0, 0]])
        mix = mix.astype(self.weights.dtype)
        self._each_range(
            vectors.combine, self._s, self._y, mix, self._scale, self._steepest, self._direction
        )

    def _two_loop(self) -> Array | None:
        """-Hg as a mix of the sᵢ, the Dyᵢ and Dg. None if the last step showed no curvature."""
        history, sy, yy = self._history, self._sy, self._yy
        n, newest = len(history), history[-1]

        def project(low: int, high: int) -> Array:
            out = np.zeros((n, 4))
            vectors.project(low, high, self._s, self._y, newest, self._scale, self._steepest, out)
            return out

        sg, yg, sy[:n, newest], yy[:n, newest] = np.sum(self._each_range(project), axis=0).T
        yy[newest, :n] = yy[:n, newest]
        if not (sy[newest, newest] > 0 and yy[newest, newest] > 0):
            return None
        gamma = sy[newest, newest] / yy[newest, newest]
        alpha, of_s = np.zeros((2, n))
        for i in reversed(history):
            alpha[i] = (sg[i] - sy[i, :n] @ alpha) / sy[i, i]
        for i in history:
            beta = (gamma * (yg[i] - yy[i, :n] @ alpha) + of_s @ sy[:n, i]) / sy[i, i]
            of_s[i] = alpha[i] - beta
        return np.vstack([np.column_stack([-of_s, gamma * alpha]), [-gamma, 0]])

    def _each_range(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Share a pass among threads: the workers' cores are idle meanwhile."""
        own, *others = self._ranges
        pending = [self._pool.submit(kernel, *bounds, *arguments) for bounds in others]
        return [kernel(*own, *arguments), *(future.result() for future in pending)]


def precondition(energy: Array, c2: float) -> Array:
    """A scale for each weight from its feature's sum of squared values in the gold data.

    Counts follow Zipf's law, so curvatures span many orders of magnitude. The square root
    converges faster than the plain inverse, since counts overstate the curvature near the end.
    """
    scale: Array = 1 / np.sqrt(energy + max(2 * c2, 0.1))
    return scale
