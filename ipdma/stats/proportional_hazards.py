"""The score test of proportional hazards (Grambsch and Therneau 1994), as in R's `cox.zph`."""

import numpy as np

from ipdma.stats.fit import find_aliases
from ipdma.stats.partial import Partial
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.times import Times


def score_for_drift(
    x: np.ndarray, times: Times, beta: np.ndarray, clock: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score and information for θ at 0, where the effects at time t are β + θ g(t) and β is estimated.

    `x` has no intercept, and `clock` is g at each row's time. Both results add up over studies.
    """
    sets = RiskSets.of(times)
    if not len(sets.events.rows):
        return np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    columns = x.T.take(sets.order, axis=1)
    scale = np.linalg.norm(columns, axis=1)
    columns = columns - columns.mean(axis=1, keepdims=True)
    local = Partial.at(sets, beta @ columns)
    means, g = local.means(columns), sets.events.pick(clock[sets.order])

    def weighted_information(weights: np.ndarray | int) -> np.ndarray:
        expected = local.exposure(weights * local.steps)
        return (columns * expected) @ columns.T - (means * (weights * local.counts)) @ means.T

    residuals, information = (
        sets.events.pick(columns) * local.observed - local.counts * means,
        weighted_information(1),
    )
    kept = find_aliases(information, scale * np.sqrt(local.counts.sum() / len(x)))[0]
    cross = weighted_information(g)[kept]
    explained = np.linalg.solve(information[np.ix_(kept, kept)], cross).T
    return residuals @ g - explained @ residuals.sum(axis=1)[kept], weighted_information(
        g**2
    ) - explained @ cross
