"""Optimisers. They see a function from weights to a loss and its gradient, never a graph."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

from finener.arrays import Array

# Takes weights, fills its second argument with the gradient, and returns the loss.
Objective: TypeAlias = Callable[[Array, Array], float]


class Optimiser(Protocol):
    weights: Array
    loss: float
    gradient_norm: float
    weight_norm: float
    active: int  # Weights that are not zero.

    def step(self) -> bool:
        """Do one iteration. False if there is no way on."""

    def state(self) -> dict[str, Any]:
        """The arrays and numbers, beside the weights, that the next steps depend on."""

    def restore(self, weights: Array, state: Mapping[str, Array]) -> None:
        """Carry on from these weights, with what `state` gave there."""

    def close(self) -> None: ...
