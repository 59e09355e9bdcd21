"""Quantiles and ranges that give no participant's extreme value away."""

import math
from collections.abc import Sequence

import numpy as np

# Fewer participants than this are too few to estimate anything from or to describe. It is fixed, so that no
# analysis depends on `min_cell_count`. rms keeps its outer knots as many observations from the ends.
FEWEST = 5


def resolution(values: np.ndarray) -> float:
    """The power of ten at or below a tenth of the SD, or of the interquartile range if that is less."""
    spread = min(values.std(), np.ptp(np.quantile(values, [0.25, 0.75])) or np.inf)
    return 10.0 ** math.floor(math.log10(spread / 10)) if np.ptp(values) > 0 else 1.0


def safe_quantiles(values: np.ndarray, shares: Sequence[float] | np.ndarray) -> np.ndarray:
    """Rounded, and never among the few most extreme values."""
    edge = min(FEWEST / max(len(values) - 1, 1), 0.5)
    quantiles = np.quantile(values, np.clip(shares, edge, 1 - edge))
    rounded = quantiles.round(-round(math.log10(resolution(values))))
    # A small positive value keeps one digit, since it must still have a logarithm.
    return np.where((rounded == 0) & (values.min() > 0), [float(f"{one:.1g}") for one in quantiles], rounded)


def usual_range(values: np.ndarray) -> tuple[float, float] | None:
    """Round limits within which nearly everyone like these participants lies. None if they are too few.

    Each tail is extrapolated, without the few most extreme values: from the value that has five beyond it,
    by its distance from the one that has fifty. An exponential tail then leaves out half a participant.
    """
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) < 10 * FEWEST:
        return None
    many = min(10 * FEWEST, len(ordered) // 2)
    low, high = ordered[FEWEST], ordered[-1 - FEWEST]
    lowest, highest = 2 * low - ordered[many], 2 * high - ordered[-1 - many]
    return rounded_outwards(max(lowest, 0) if low >= 0 else lowest, highest)


def rounded_outwards(low: float, high: float) -> tuple[float, float]:
    """To multiples of 1, 2 or 5 times a power of ten, with ten to twenty-five steps between them."""
    if low == high:
        return float(low), float(high)
    power = 10.0 ** math.floor(math.log10((high - low) / 10))
    step = max(size * power for size in (1, 2, 5) if size == 1 or size * power <= (high - low) / 10)
    steps = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return float(f"{steps[0] * step:.15g}"), float(f"{steps[1] * step:.15g}")
