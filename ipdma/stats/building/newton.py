"""Maximum likelihood that reuses an information matrix, and that ends even where no maximum exists."""

from dataclasses import dataclass

import numpy as np

from ipdma.errors import FitError
from ipdma.stats.building.objective import Objective, Point
from ipdma.stats.fit import ALIAS_TOLERANCE, find_aliases
from ipdma.stats.newton import Limits, minimise

# In units of deviance.
SMALL_GAIN = 1e-6
LIMITS = Limits(tolerance=SMALL_GAIN, max_steps=100)


@dataclass(frozen=True)
class Maximum:
    x: np.ndarray
    coefficients: np.ndarray
    point: Point
    aliased: np.ndarray
    """Terms that add nothing to the baselines and the terms before them."""
    runaway: int | None
    """A term that predicts the outcome perfectly. The deviance is still the lowest there is."""

    @property
    def deviance(self) -> float:
        return float(self.point.deviance)

    @property
    def rank(self) -> int:
        return int(np.sum(~self.aliased))

    @property
    def index(self) -> np.ndarray:
        return self.coefficients @ self.x


def standardised(x: np.ndarray) -> np.ndarray:
    """Each term with mean 0 and SD 1, as every design here must roughly have. A constant one is 0."""
    centred = x - x.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.vecdot(centred, centred) / x.shape[1])
    centred /= np.where(np.ptp(x, axis=1) > 0, spread, np.inf)[:, None]
    return centred


def invert(information: np.ndarray, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """The inverse, with zeros for aliased terms, and the mask of those."""
    size, kept = float(point.curvature.sum()), np.ones(len(information), bool)
    try:
        if np.all(np.diag(np.linalg.cholesky(information)) ** 2 > ALIAS_TOLERANCE * size):
            return np.linalg.inv(information), ~kept
    except np.linalg.LinAlgError:
        pass
    kept, _ = find_aliases(information, np.full(len(information), np.sqrt(size)))
    inverse = np.zeros_like(information)
    inverse[np.ix_(kept, kept)] = np.linalg.inv(information[np.ix_(kept, kept)])
    return inverse, ~kept


def maximise(
    objective: Objective,
    x: np.ndarray,
    start: np.ndarray | None = None,
    near: Maximum | None = None,
    information: np.ndarray | None = None,
) -> Maximum:
    """From the coefficients `start`, with the baselines and `information` of any fit `near` it."""
    beta, point = np.zeros(len(x)), objective.null
    if start is not None:
        origin, change = (near.point, start @ x - near.index) if near else (point, start @ x)
        trial = objective.at(objective.moved(origin, change))
        if trial.deviance <= point.deviance + SMALL_GAIN:
            beta, point = start, trial
    inverse, aliased = invert(objective.information(point, x) if information is None else information, point)
    last_gain, p = np.inf, len(x)

    def propose(point: Point) -> tuple[np.ndarray, float]:
        nonlocal inverse, aliased, last_gain
        score = x @ point.residual
        if score @ inverse @ score + point.slack > last_gain / 20:
            inverse, aliased = invert(objective.information(point, x), point)
        step = inverse @ score
        last_gain = score @ step + point.slack
        if last_gain < SMALL_GAIN:
            return step, last_gain
        return np.concatenate([step, objective.moved(point, step @ x) - point.eta]), last_gain

    # The baselines are known only through the linear predictor, so it is searched along with the effects.
    both = np.concatenate([beta, point.eta])
    both, point, step = minimise(lambda at: objective.at(at[p:]), propose, both, LIMITS, point)
    beta = both[:p].copy()
    if step is not None:
        # Only a likelihood without a maximum gains nothing from a long step.
        runaway = np.abs(step @ x).max() > 0.2
        return Maximum(x, beta, point, aliased, int(np.abs(step).argmax()) if runaway else None)
    if not p:
        raise FitError("The studies' baseline risks could not be estimated.")
    return Maximum(x, beta, point, aliased, int(np.abs(beta).argmax()))
