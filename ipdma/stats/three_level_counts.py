"""The three-level model for counts: Oᵢⱼ ~ Poisson(Eᵢⱼ exp(μ + uⱼ + vᵢⱼ)).

Each row's log ratio is given the normal distribution that lies closest to its posterior (a Gaussian
variational approximation). At the solution the counts act as estimates with standard errors, whose normal
three-level model has the same μ and variances, and gives the intervals.
"""

import numpy as np

from ipdma.errors import FitError
from ipdma.stats.three_level import ThreeLevelModel

MAX_ROUNDS, SETTLED = 600, 1e-4
LONGEST_STEP = 1.0


def working_estimates(
    observed: np.ndarray, expected: np.ndarray, papers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values and standard errors that stand for the counts. It needs two papers, and an event."""
    paper, design = np.unique(papers, return_inverse=True)[1], np.ones((len(papers), 1))
    overall = observed.sum() / expected.sum()
    centres, spreads = np.log((observed + 1) / (expected + 1 / overall)), np.zeros(len(papers))
    stride, last_steps = 1.0, np.zeros((2, len(papers)))
    for _ in range(MAX_ROUNDS):
        mean = expected * np.exp(centres + spreads / 2)
        values, ses = centres + (observed - mean) / mean, mean**-0.5
        within, between = ThreeLevelModel(values, ses, design, paper).variances
        new_centres, new_spreads = _posterior(values, ses**2, paper, within, between)
        steps = np.array([new_centres - centres, new_spreads - spreads]).clip(-LONGEST_STEP, LONGEST_STEP)
        # With few events the variances can jump between two peaks, so shorten steps that turn back.
        if np.sum(steps * last_steps) < 0:
            stride /= 2
        if stride * np.abs(steps).max() < SETTLED:
            return values, ses
        centres, spreads = [centres, spreads] + stride * steps
        last_steps = steps
    raise FitError("The three-level Poisson model did not converge: the papers hold too few events for it.")


def _posterior(
    values: np.ndarray, sampling: np.ndarray, paper: np.ndarray, within: float, between: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each row's true value, given μ at its estimate."""
    weights = 1 / (sampling + within)
    precision = np.bincount(paper, weights)
    means = np.bincount(paper, weights * values) / precision
    overall = np.average(means, weights=1 / (between + 1 / precision))
    to_paper, to_row = between / (between + 1 / precision), within * weights
    of_paper = (overall + to_paper * (means - overall))[paper]
    paper_variance = (between * (1 - to_paper))[paper]
    return of_paper + to_row * (values - of_paper), (1 - to_row) ** 2 * paper_variance + within * (1 - to_row)
