"""When to stop, and why."""

from dataclasses import dataclass, field


@dataclass
class StopRule:
    max_iterations: int
    delta: float
    period: int
    epsilon: float
    losses: list[float] = field(default_factory=list)

    def reason(self, loss: float, gradient_norm: float, weight_norm: float) -> str | None:
        """Note an iteration's result, and say why it should be the last, if it should."""
        self.losses.append(loss)
        if gradient_norm <= self.epsilon * max(weight_norm, 1):
            return "the gradient vanished"
        if len(self.losses) > self.period and self.recent_fall < self.delta:
            return f"the loss fell by less than {100 * self.delta:g}% in {self.period} iterations"
        if len(self.losses) >= self.max_iterations:
            return "max_iterations was reached"
        return None

    @property
    def recent_fall(self) -> float:
        """How far the loss fell over the last period, as a share of what is left.

        It is the range of those losses, so that a rise does not pass for convergence.
        """
        recent = self.losses[-1 - self.period :]
        return (max(recent) - min(recent)) / max(recent[-1], 1e-12)
