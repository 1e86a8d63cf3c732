"""How long to train, decided from the loss on held-out rows."""

from __future__ import annotations

import math

_WARM_UP = 15
_CHECKS = 16
_PATIENCE = 2
_LEAST_GAIN = 0.001


class Schedule:
    """The rate holds while the held-out loss improves. It then falls to zero, in a little less time."""

    def __init__(self, most_steps: int) -> None:
        self.interval = max(1, most_steps // _CHECKS)
        self.turn, self.end = math.ceil(most_steps * 0.45), most_steps
        self._best, self._stale = math.inf, 0

    def rate(self, step: int) -> float:
        return min(step / _WARM_UP, 1.0, (self.end + 1 - step) / (self.end + 1 - self.turn))

    def is_check(self, step: int) -> bool:
        return step % self.interval == 0 or step == self.end

    def record(self, step: int, loss: float) -> None:
        self._stale = 0 if loss < self._best - _LEAST_GAIN else self._stale + 1
        self._best = min(self._best, loss)
        if self._stale >= _PATIENCE and step < self.turn:
            self.turn, self.end = step, min(self.end, step + math.ceil(step * 0.7))
