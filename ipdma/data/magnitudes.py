"""Numbers that no model can be fitted to with sixteen digits: they are refused before any fit."""

import math

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells
from ipdma.errors import DataError
from ipdma.params.expression import quoted_name
from ipdma.params.text import some

# A span is that of the middle nine tenths of the distinct values. The first three are in spans, and the fits
# begin to fail at a few times each.
FARTHEST_VALUE = 2_000
FARTHEST_FROM_ZERO = 1e8
FARTHEST_UNCENTRED = 2_000
SMALLEST_SPAN, LARGEST_SPAN = 1e-14, 1e14
# In the standard deviation of a typical study.
FARTHEST_STUDY = 10_000
FEW_VALUES = 10


def _middle(numbers: np.ndarray) -> tuple[float, float]:
    """Without the lowest and the highest twentieth of the distinct values, if that leaves two."""
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if len(distinct) < 2:
        return np.nan, np.nan
    if len(distinct) < 4:
        nearest = np.diff(distinct).argmin()
        return distinct[nearest], distinct[nearest + 1]
    trimmed = max(len(distinct) // 20, 1)
    return distinct[trimmed], distinct[-1 - trimmed]


def far_from_the_rest(numbers: np.ndarray) -> np.ndarray:
    low, high = _middle(numbers)
    reach = FARTHEST_VALUE * (high - low)
    return (numbers < low - reach) | (numbers > high + reach)


def check_column(cells: Cells, study: pd.Categorical, per: float = 1) -> None:
    """For a column of measurements."""
    name, distinct = quoted_name(cells.name), np.unique(cells.numbers)
    if (far := np.isin(cells.numbers, distinct[far_from_the_rest(distinct)])).any():
        advice = (
            "Correct it or add it to `missing_codes`. If it is real, use the logarithm, as in "
            f"`derive: log({name})`."
        )
        raise cells.error(far, "holds a value thousands of times further out than the rest:", advice)
    check_unit(distinct / per, f"`{cells.name}`", "Change its unit with `factor`.")
    check_offset(distinct, cells.name, FARTHEST_FROM_ZERO)
    studies = pd.Series(cells.numbers).groupby(study, observed=True).agg(["count", "mean", "std"])
    varying = studies[(studies["count"] >= FEW_VALUES) & (studies["std"] > 0)]
    mean, sd = (varying[key].quantile(0.5, "lower") for key in ("mean", "std"))
    if len(
        odd := varying.index[np.maximum(abs(varying["mean"] - mean), varying["std"]) > FARTHEST_STUDY * sd]
    ):
        raise DataError(
            f"In {some(odd)}, `{cells.name}` is on a scale thousands of times that of the other studies. "
            "Under `studies`, give it a `factor`, or a `derive` that subtracts a constant."
        )


def check_unit(numbers: np.ndarray, subject: str, advice: str) -> None:
    low, high = _middle(numbers)
    if high - low < SMALLEST_SPAN or high - low > LARGEST_SPAN:
        size = "small" if high - low < 1 else "large"
        raise DataError(f"{subject} varies by about {high - low:.0e}, which is too {size} a scale. {advice}")


def check_offset(numbers: np.ndarray, name: str, most: float = FARTHEST_UNCENTRED) -> None:
    low, high = _middle(numbers)
    if min(abs(low), abs(high)) > most * (high - low):
        start = round((low + high) / 2, -math.ceil(math.log10(high - low)))
        raise DataError(
            f"`{name}` varies so little beside its size that rounding would hide the differences. Subtract "
            f"a constant from it, as in `derive: {quoted_name(name)} {'-' if start > 0 else '+'} "
            f"{abs(start):.15g}`."
        )


def check_power(numbers: np.ndarray, name: str) -> None:
    """For one term of a column's shape."""
    check_unit(numbers, f"A power of `{name}`", "Give it a `per` near its typical value.")
    if (far := far_from_the_rest(numbers)).any():
        raise DataError(
            f"The shape of `{name}` puts {far.sum():,} participant(s) thousands of times further out than "
            "the rest. Give it a `shift`, or a milder shape such as `log` or `spline`."
        )
