"""The loop around an optimiser: reports, dev scores and the stop."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from finener.arrays import Array
from finener.config import Config
from finener.optimize.lbfgs import LBFGS
from finener.optimize.stopping import StopRule


class Iteration(NamedTuple):
    iteration: int
    loss: float
    seconds: float  # Since the optimiser began.
    gradient_norm: float
    active: int  # Weights that are not zero.
    recent_fall: float  # What the `delta` setting is compared with.
    dev_f1: float | None


Listener: TypeAlias = Callable[[Iteration], None]


class Outcome(NamedTuple):
    weights: Array
    iterations: int
    loss: float
    stopped_because: str


def optimise(
    start: Callable[[], LBFGS],
    config: Config,
    listener: Listener | None = None,
    dev_f1: Callable[[Array], float] | None = None,
) -> Outcome:
    """Step until a rule says stop. With `dev_f1` and patience, keep the weights that score best."""
    began, optimiser = time.perf_counter(), start()
    rule = StopRule(config.max_iterations, config.delta, config.period, config.epsilon)
    best, best_f1, reason = None, 0.0, None
    try:
        while not reason:
            if not optimiser.step():
                reason = "no step lowers the loss any further"
                break
            reason = rule.reason(optimiser.loss, optimiser.gradient_norm, optimiser.weight_norm)
            number, f1 = len(rule.losses), dev_f1(optimiser.weights) if dev_f1 else None
            if listener:
                measures = optimiser.gradient_norm, optimiser.active, rule.recent_fall, f1
                listener(Iteration(number, optimiser.loss, time.perf_counter() - began, *measures))
            if config.patience and f1 and f1 >= best_f1:
                best, best_f1 = Outcome(optimiser.weights.copy(), number, optimiser.loss, ""), f1
            elif best and number - best.iterations >= config.patience:
                reason = f"dev F1 did not rise in {config.patience} iterations"
    finally:
        optimiser.close()
    if best and best.iterations < len(rule.losses):
        return best._replace(stopped_because=f"{reason}; this iteration had the best dev F1")
    return Outcome(optimiser.weights, len(rule.losses), optimiser.loss, reason)
