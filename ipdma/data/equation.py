"""One equation of a saved model: its coefficients, and how far a risk may differ in a new setting."""

import numpy as np
import pandas as pd
from pydantic import Field

from ipdma.params.section import Section
from ipdma.stats.scales import Scale, t_quantile

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]


class Equation(Section):
    """The coefficients for one group of settings and one horizon: the intercept, then one for each term."""

    group: str = "all"
    horizon: float | None = None
    variant: str | None = None
    coefficients: Vector
    covariance: Matrix | None = None
    """Of the coefficients."""
    between: Matrix | None = None
    """T, the covariance of the coefficients between settings."""
    n_studies: int = 0
    by_study: dict[str, Vector] = Field(default_factory=dict)
    """The coefficients of each setting that was included, unless they are hidden."""

    def risks(self, x: np.ndarray, link: Scale, level: float) -> pd.DataFrame:
        """Each row's risk and its limits in a new setting: link⁻¹(xμ ± t(k − 2) √(x(T + covariance)x′)).

        There are no limits without T or below three studies.
        """
        centre, reach = x @ np.array(self.coefficients), np.nan
        if self.covariance is not None and self.between is not None:
            variance = (x @ np.add(self.covariance, self.between) * x).sum(axis=1)
            reach = t_quantile(level, self.n_studies - 2) * np.sqrt(variance)
        limits = {"risk": centre, "lower": centre - reach, "upper": centre + reach}
        return pd.DataFrame({name: link.natural(values) for name, values in limits.items()})
