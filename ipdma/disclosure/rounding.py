"""Rounding so coarse that a few participants cannot be told in a number.

One of m participants typically moves an estimate by its standard error over √m. So the step is the
standard error times a `coarseness` of `min_cell_count` / √m. For a mean that is `min_cell_count` × SD / m.
A coarseness of 0 leaves a number as it is.
"""

from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from ipdma.stats.performance import MEASURES
from ipdma.stats.scales import IDENTITY, LOGIT, Scale

Record = TypeVar("Record")

STEP = "rounded_to"
# What each column's name says about its numbers. Any other column is rounded to a share of its size.
LABELS = {"n_studies", "studies", "df", "parameters", "rank", "horizon", "start", "end", "landmark", "time"}
LABELS |= {"value", "modifier_value", "prior", "prior_sd", "left_out", "predicted", STEP}
OUTWARDS = {"lower": -1, "upper": 1, "pi_lower": -1, "pi_upper": 1}
# Of those that come without one, a typical standard error.
ERRORS = {"i2": 25, "frequency": 0.25, "non_linear_frequency": 0.25}
ERRORS |= {"within_correlation": 0.05, "between_correlation": 0.5}
ALPHA = 0.05


class Checked(pd.DataFrame):
    """A table that has been protected. Only this package makes one, and pandas hands the mark on."""

    @property
    def _constructor(self) -> type["Checked"]:
        return Checked


def step_near(size: Any) -> np.ndarray:
    """The nearest of 1, 2 and 5 times a power of ten. NaN, which means no rounding, unless it is positive."""
    size = np.asarray(size, float)
    exponent = np.log10(np.where((size > 0) & np.isfinite(size), size, np.nan))
    rest = np.nan_to_num(exponent % 1)
    factor, power = np.array([1, 2, 5, 10])[np.digitize(rest, [0.15, 0.5, 0.85])], np.floor(exponent)
    # A division gives the float that prints as 0.005, which a product may not.
    return np.where(power < 0, factor / 10**-power, factor * 10**power)


def to_step(values: Any, size: Any, sides: tuple[float, ...] = (), direction: int = 0) -> np.ndarray:
    """To a multiple of the step near `size`: the nearest, or the next in a `direction` of 1 or −1.

    A value stays on its own side of each of `sides`.
    """
    values, step = np.asarray(values, float), step_near(size)
    whole: Any = {0: np.round, 1: np.ceil, -1: np.floor}[direction]
    rounded = whole(np.round(values / step, 9)) * step
    for side in sides:
        crossed = np.sign(rounded - side) != np.sign(values - side)
        clear = np.minimum(step, 1) / (100 if direction else 4)
        rounded = np.where(crossed, side + np.sign(values - side) * clear, rounded)
    tidy = np.reshape([float(f"{value:.12g}") + 0.0 for value in np.ravel(rounded)], np.shape(rounded))
    return np.where(np.isnan(step), values, tidy)


def round_estimates(
    table: pd.DataFrame,
    coarseness: Any,
    scale: Scale | None = None,
    value: str = "estimate",
    sway: Any = 0,
    least_step: Any = 0,
) -> pd.DataFrame:
    """Each row is an estimate, in the column `value`, and what goes with it. A `measure` gives the scale.

    `sway` is a coarseness too, where a hidden count is known to move an estimate and its spread that far.
    Limits go outwards, so that an interval always holds the true one.
    """
    coarseness, sway, least_step = (
        np.broadcast_to(own, len(table)) for own in (coarseness, sway, least_step)
    )
    if not coarseness.any():
        return Checked(table)
    if scale is None and "measure" in table:
        parts = []
        for key, rows in table.reset_index(drop=True).groupby("measure"):
            at = rows.index
            parts.append(
                round_estimates(rows, coarseness[at], MEASURES[key].scale, value, sway[at], least_step[at])
            )
        return Checked(pd.concat(parts).sort_index())
    return Checked(_round_on_one_scale(table, coarseness, scale or IDENTITY, value, sway, least_step))


@np.errstate(all="ignore")
def _round_on_one_scale(
    table: pd.DataFrame, coarseness: np.ndarray, scale: Scale, value: str, sway: Any, least_step: Any
) -> pd.DataFrame:
    estimate = table[value].to_numpy(float) if value in table else np.full(len(table), np.nan)
    error = _standard_errors(table, estimate, scale)
    coarse, of_spread = np.maximum(coarseness, sway), np.maximum(coarseness / 2, sway)
    size = np.maximum(coarse * error, least_step)
    # Only a ratio or a slope is judged against 1.
    is_slope = "measure" in table and (table["measure"] == "slope").all()
    sides = (0,) if scale is IDENTITY and not is_slope else (0, 1)

    def rounded(name: str, values: np.ndarray) -> np.ndarray:
        if name == value:
            return _on_scale(values, size, scale, sides)
        if name in OUTWARDS:
            reach = np.abs(scale.link(values) - scale.link(estimate))
            return _on_scale(
                values, np.fmax(size, of_spread.clip(max=2) * reach), scale, sides, OUTWARDS[name]
            )
        if name == "se":
            return to_step(values, of_spread.clip(max=1) * error, sides=(0,))
        if name.startswith("tau"):
            return round_tau(values, coarse, error)
        if name.startswith("p_"):
            return round_p_values(values, coarse)
        if name == "probability":
            return _on_scale(values, coarse, LOGIT, (0, 1))
        step = step_near(coarse.clip(max=0.8) * ERRORS.get(name, np.abs(values)))
        most = 100 - np.nan_to_num(step) / 5 if name == "i2" else np.inf
        return to_step(values, step).clip(max=most)

    numbers = table.select_dtypes("float").drop(columns=list(LABELS), errors="ignore")
    table = table.assign(**{name: rounded(name, column.to_numpy(float)) for name, column in numbers.items()})
    # Limits have steps of their own, which must not take them inside the estimate.
    for name in [name for name in OUTWARDS if name in table and value in table]:
        table[name] = table[name].mask(OUTWARDS[name] * (table[name] - table[value]) < 0, table[value])
    return table.assign(**{STEP: step_near(size / scale.derivative(estimate))})


def round_tau(tau: Any, coarseness: Any, error: Any) -> np.ndarray:
    """`error` is that of the mean. Heterogeneity that there is never rounds to none."""
    tau = np.where(tau < 1e-3 * error, 0, tau)
    return to_step(tau, np.minimum(coarseness, 0.6) * np.fmax(2 * error, tau), sides=(0,))


def _on_scale(
    values: np.ndarray, size: np.ndarray, scale: Scale, sides: tuple[float, ...], direction: int = 0
) -> np.ndarray:
    """`size` is on `scale`. A ratio or a risk that is rounded very coarsely must not reach its bounds."""
    natural = to_step(values, size / scale.derivative(values), sides, direction)
    if scale is IDENTITY:
        return natural
    coarse = scale.natural(to_step(scale.link(values), size, (0,), direction))
    return np.where(size > 0.5, to_step(coarse, 0.01 / scale.derivative(coarse), sides, direction), natural)


def _standard_errors(table: pd.DataFrame, estimate: np.ndarray, scale: Scale) -> np.ndarray:
    """On `scale`. A row that shows none takes the others' typical one."""
    if "se" in table:
        errors = table["se"].to_numpy(float)
    elif "lower" in table:
        k = table.get("n_studies", table.get("studies", 1))
        reach = np.abs(scale.link(table[["lower", "upper"]].to_numpy(float).T) - scale.link(estimate))
        # Without heterogeneity, a pooled interval may be Wald's and not that of t.
        quantile = np.where(k > 1, stdtrit(k - 1, 0.975), 2)
        errors = np.fmin(*reach) / np.where(table.get("tau", 0) > 0, quantile, quantile.clip(max=3))
    else:
        errors = np.full(len(table), np.nan)
    known = np.isfinite(errors) & (errors > 0)
    return np.where(known, errors, np.median(errors[known]) if known.any() else 0.1)


def round_p_values(p_values: np.ndarray, coarseness: Any) -> np.ndarray:
    """Through their z, to two figures, and on the same side of 0.05."""
    z = -ndtri(p_values.clip(1e-300) / 2)
    rounded = 2 * ndtr(-to_step(z, coarseness * np.maximum(z / 2, 1), sides=(0, -ndtri(ALPHA / 2))))
    rounded = np.where(p_values < ALPHA, np.minimum(rounded, 0.049), np.maximum(rounded, 0.051))
    return np.where(coarseness > 0, [float(f"{p:.2g}") for p in rounded], p_values)


def round_record(
    record: Record, coarseness: float, scale: Scale = IDENTITY, value: str = "estimate", sway: float = 0
) -> Record:
    """For a dataclass whose fields are named like the columns of a table."""
    table = pd.DataFrame([asdict(record)]).drop(columns="se", errors="ignore")  # type: ignore[call-overload]
    rounded = round_estimates(table, coarseness, scale, value, sway).drop(columns=STEP, errors="ignore")
    return replace(record, **rounded.select_dtypes("float").iloc[0])  # type: ignore[type-var]


def conditional_errors(covariance: np.ndarray) -> np.ndarray:
    """Each coefficient's error if the others were known. Rounding by it moves no prediction by much, even
    where terms are nearly collinear, as a spline's are."""
    errors = np.sqrt(covariance.diagonal().clip(0))
    units = np.where(errors > 0, errors, 1)
    precision = np.linalg.pinv(covariance / np.outer(units, units), 1e-10, hermitian=True).diagonal()
    return errors / np.sqrt(np.maximum(precision, 1))


def round_matrix(
    matrix: np.ndarray, errors: np.ndarray, coarseness: float, sway: Any = 0, upwards: bool = False
) -> np.ndarray:
    """Through its square root, in units of `errors`, so that it remains a covariance matrix.

    Intervals that are worked out from it get wider and not narrower, if its diagonal goes `upwards`.
    """
    if not coarseness or not np.isfinite(matrix).all():
        return matrix
    units = np.nan_to_num(step_near(np.where(errors > 0, errors, np.sqrt(matrix.diagonal().clip(0)))), nan=1)
    variances, directions = np.linalg.eigh(matrix / np.outer(units, units))
    root = directions * np.sqrt(variances.clip(0)) @ directions.T
    size = np.full(root.shape, coarseness)
    np.fill_diagonal(size, np.maximum(coarseness, sway) * np.maximum(conditional_errors(matrix) / units, 1))
    size = np.minimum(size, np.maximum(np.abs(root), 0.5))
    root = np.where(upwards * np.eye(len(root)), to_step(root, size, direction=1), to_step(root, size))
    root *= units[:, None]
    return to_step(root @ root.T, 1e-10 * np.outer(units, units))
