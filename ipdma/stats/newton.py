"""Newton's method with step halving. A caller says what a point is and which step to take from it."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

Local = TypeVar("Local")

# A rise of the objective that is too small to tell from none.
ROUNDING = 1e-9


class Limits(NamedTuple):
    tolerance: float
    """The size of a step that ends the search."""
    max_steps: int
    trusted: float = 0.0
    """The size up to which a step is taken even if it raises the objective."""


class Search(NamedTuple, Generic[Local]):
    at: np.ndarray
    local: Local
    """What `evaluate` gave there."""
    step: np.ndarray | None
    """The step that was too small to be worth another evaluation. None if the search ran away."""

    @property
    def end(self) -> np.ndarray:
        return self.at if self.step is None else self.at + self.step


def minimise(
    evaluate: Callable[[np.ndarray], Local],
    propose: Callable[[Local], tuple[np.ndarray, float]],
    at: np.ndarray,
    limits: Limits,
    local: Local | None = None,
    objective: Callable[[Local], float] = attrgetter("deviance"),
) -> Search[Local]:
    """`propose` returns a step and its size, in any unit. `local` saves evaluating the start again.

    The search runs away if `propose` meets a singular matrix, a size is not finite, or the steps run out.
    """
    local = evaluate(at) if local is None else local
    for _ in range(limits.max_steps):
        try:
            step, size = propose(local)
        except np.linalg.LinAlgError:
            break
        if size < limits.tolerance:
            return Search(at, local, step)
        if not math.isfinite(size):
            break
        trial = evaluate(moved := at + step)
        while size > limits.trusted and not objective(trial) <= objective(local) + ROUNDING:
            step, size = step / 2, size / 2
            trial = evaluate(moved := at + step)
        at, local = moved, trial
    return Search(at, local, None)
