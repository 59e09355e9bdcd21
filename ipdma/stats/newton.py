"""Newton's method with step halving. A caller says what a point is and which step to take from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

Local = TypeVar("Local")

# A rise of the objective that is too small to tell from none.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Search(Generic[Local]):
    at: np.ndarray
    local: Local
    """What `evaluate` gave there."""
    step: np.ndarray | None
    """The step that was too small to be worth another evaluation. None if the search ran away."""


def total_deviance(local: Any) -> float:
    return np.sum(local.deviance)


def minimise(
    evaluate: Callable[[np.ndarray], Local],
    propose: Callable[[Local], tuple[np.ndarray, float]],
    at: np.ndarray,
    local: Local | None = None,
    *,
    tolerance: float,
    max_steps: int,
    trusted: float = 0.0,
    objective: Callable[[Local], float] = total_deviance,
) -> Search[Local]:
    """Step from `at` until a step's size is below `tolerance`. `local` saves evaluating the start again.

    `propose` returns a step and its size, in any unit. A step that raises the objective is halved, unless
    its size is at most `trusted`. The search runs away if `propose` meets a singular matrix, if a size is
    not finite, or after `max_steps`.
    """
    local = evaluate(at) if local is None else local
    for _ in range(max_steps):
        try:
            step, size = propose(local)
        except np.linalg.LinAlgError:
            break
        if size < tolerance:
            return Search(at, local, step)
        if not np.isfinite(size):
            break
        trial = evaluate(moved := at + step)
        while size > trusted and not objective(trial) <= objective(local) + ROUNDING:
            step, size = step / 2, size / 2
            trial = evaluate(moved := at + step)
        at, local = moved, trial
    return Search(at, local, None)
