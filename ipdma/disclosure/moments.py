"""When the mean and SD of a number are really counts, or say what a few participants' values are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.disclosure.counts import is_small

# The mean and SD of a number with no more values than this say much about how often each occurs.
FEW_VALUES = 10
# So many rows are enough to rule most numbers out.
SAMPLE = 500


@dataclass(frozen=True)
class Moments:
    """For each group, what the mean and SD of a number would give away."""

    hide_mean: np.ndarray
    hide_sd: np.ndarray
    has_small_cell: np.ndarray

    @classmethod
    def of(cls, groups: Sequence[np.ndarray], least: int) -> "Moments":
        found = np.zeros((3, len(groups)), bool)
        for at, values in enumerate(groups):
            values = values[~np.isnan(values)]
            if len(np.unique(values[:SAMPLE])) <= FEW_VALUES + least:
                counts = np.sort(pd.Series(values).value_counts().to_numpy())
                # A mean gives the count of the second of two values, and an SD then that of a third.
                beyond = is_small([len(values), counts[:-1].sum(), counts[:-2].sum()], least)
                few = len(counts) <= FEW_VALUES and is_small(counts, least).any()
                found[:, at] = beyond[:2].any(), beyond.any(), few or beyond.any()
        return cls(*found)


def few_off_the_line(x: np.ndarray, y: np.ndarray, study: np.ndarray, least: int) -> np.ndarray:
    """The studies in which `y` is a straight line in `x` for all but a few, as a number is once it is capped.

    The two means then differ by the sum of what those few have beyond the cap.
    """
    every = len(x) // SAMPLE + 1
    known = np.isfinite(x[::every] + y[::every])
    some_x, some_y, k = x[::every][known], y[::every][known], study.max() + 1
    if len(np.unique(some_x)) < 3:
        return np.zeros(k, bool)
    first, second = np.argsort(some_x)[[len(some_x) // 3, 2 * len(some_x) // 3]]
    slope = (some_y[second] - some_y[first]) / ((some_x[second] - some_x[first]) or np.inf)

    def is_off(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(y - some_y[first] - slope * (x - some_x[first])) > 1e-9 * some_y.std()

    if not slope or is_off(some_x, some_y).mean() > 0.5:
        return np.zeros(k, bool)
    return is_small(np.bincount(study[is_off(x, y)], minlength=k), least)
