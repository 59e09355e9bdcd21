"""The terms of splines, powers and interactions. No knot, shift or scale gives an extreme value away."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from ipdma.data.coding import Power, Spline, Term, terms_of
from ipdma.data.extremes import FEWEST, resolution, safe_quantiles
from ipdma.data.variable import Variable
from ipdma.errors import FitError
from ipdma.stats.splines import KNOT_QUANTILES


def place_knots(variable: Variable, values: np.ndarray, number: int) -> tuple[float, ...]:
    """Knots that ties make coincide are merged. If too few are left, the commonest value counts only once."""
    knots = np.unique(safe_quantiles(values, KNOT_QUANTILES[number]))
    if len(knots) < 3:
        distinct, counts = np.unique(values, return_counts=True)
        others = values[values != distinct[counts.argmax()]]
        if len(others) > 2 * FEWEST:
            knots = np.unique(safe_quantiles(others, KNOT_QUANTILES[number]))
    if len(knots) < 3:
        raise FitError(
            f"'{variable.name}' has too few different values for a spline. Give its `knots` under `shapes`, "
            "or keep it linear."
        )
    return tuple(knots.tolist())


def spline_terms(variable: Variable, knots: tuple[float, ...]) -> list[Term]:
    return terms_of(variable) + [
        Term(
            name=f"{variable.name}[spline {index + 1}]",
            label=f"{variable.label}: spline term {index + 1}",
            factors=(Spline(column=variable.name, knots=knots, index=index, per=variable.per),),
        )
        for index in range(len(knots) - 2)
    ]


def power_terms(variable: Variable, powers: Sequence[float], shift: float, per: float) -> list[Term]:
    """0 is the logarithm, and each repeat of a power multiplies it by the logarithm once more."""
    terms = []
    for at, power in enumerate(powers):
        logs = powers[:at].count(power) + (power == 0)
        factor = Power(column=variable.name, power=power, log_power=logs, shift=shift, per=per)
        name = variable.name if len(powers) == 1 else f"{variable.name}[power {at + 1}]"
        terms.append(Term(name=name, label=_power_label(variable.label, factor), factors=(factor,)))
    return terms


def _power_label(label: str, factor: Power) -> str:
    if factor.shift:
        label = f"{label} {'+' if factor.shift > 0 else '−'} {abs(factor.shift):g}"
    if factor.per != 1:
        label = f"({label})/{factor.per:g}" if factor.shift else f"{label}/{factor.per:g}"
    raised = str.maketrans("-0123456789.", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹·")
    power = {0: "", 1: f"({label})", 0.5: f"√({label})", -0.5: f"1/√({label})", -1: f"1/({label})"}.get(
        factor.power, f"({label})" + f"{factor.power:g}".translate(raised)
    )
    log = f"ln({label})" + (str(factor.log_power).translate(raised) if factor.log_power > 1 else "")
    return " × ".join(filter(None, [power, log if factor.log_power else ""]))


def polynomial_scale(variable: Variable, observed: pd.Series, lowest: float) -> tuple[float, float]:
    """A round shift that makes every possible value positive, and the power of ten to divide by."""
    values = observed.dropna().to_numpy(float)
    lowest = min(lowest, variable.range[0]) if variable.range else lowest
    shift = 0.0
    if lowest == 0:
        shift = 1.0 if np.all(values % 1 == 0) else resolution(values)
    elif lowest < 0:
        shift = 10.0 ** (math.floor(math.log10(max(-lowest, values.std()))) + 1)
    return shift, 10.0 ** round(math.log10(values.mean() + shift))


def interaction_terms(first: Sequence[Term], second: Sequence[Term]) -> list[Term]:
    """Every product, but for those of two splines' non-linear parts."""
    return [
        Term(name=f"{a.name}:{b.name}", label=f"{a.label} × {b.label}", factors=a.factors + b.factors)
        for a, b in product(first, second)
        if not (isinstance(a.factors[0], Spline) and isinstance(b.factors[0], Spline))
    ]
