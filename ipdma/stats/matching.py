"""Missing times and causes with competing events, taken from participants who are alike."""

import numpy as np

from ipdma.stats.times import Times

CANDIDATES = 64
# How much a difference in the rank of time counts, beside one in the rank of the linear predictor.
TIME_WEIGHT = 2.0


def matched_endings(
    whole: Times, whole_lp: np.ndarray, gaps: Times, lp: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Times and statuses that keep whichever of the two is not NaN.

    A Fine-Gray model does not say who has the competing event, so each gap takes the nearest of some random
    donors with its own status. The donors are resampled first, for what is not known of their distribution.
    """
    pool = rng.integers(len(whole_lp), size=len(whole_lp))
    pool = pool[np.argsort(whole.status[pool], kind="stable")]
    first, last = (np.searchsorted(whole.status[pool], gaps.status, side) for side in ("left", "right"))
    first, last = np.where(first < last, [first, last], [[0], [len(pool)]])
    donors = pool[rng.integers(first, last, (CANDIDATES, len(lp)))]

    def distance(of_donors: np.ndarray, own: np.ndarray) -> np.ndarray:
        ordered = np.sort(of_donors)
        ranks = np.searchsorted(ordered, of_donors)[donors] - np.searchsorted(ordered, own)
        return np.where(np.isnan(own), 0, ranks) ** 2

    nearest = (distance(whole_lp, lp) + TIME_WEIGHT**2 * distance(whole.time, gaps.time)).argmin(axis=0)
    taken = whole.take(donors[nearest, np.arange(len(lp))])
    time = np.where(np.isnan(gaps.time), taken.time, gaps.time)
    return time, np.where(np.isnan(gaps.status), taken.status, gaps.status)
