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
    predictive: Matrix | None = None
    """T and `covariance` together, widened for what is not known of T. Without it, T is taken as known."""
    n_studies: int = 0
    by_study: dict[str, Vector] = Field(default_factory=dict)
    """The coefficients of each setting that was included, unless they are hidden."""

    def risks(self, x: np.ndarray, link: Scale, level: float) -> pd.DataFrame:
        """Each row's risk and its limits in a new setting: link⁻¹(xμ ± t(k − 1) √(x `predictive` x′)).

        Without that matrix they are the classical link⁻¹(xμ ± t(k − 2) √(x(T + covariance)x′)). There are no
        limits without T or below three studies.
        """
        centre, matrix, df = x @ np.array(self.coefficients), np.full((x.shape[1],) * 2, np.nan), 0
        if self.predictive is not None:
            matrix, df = np.array(self.predictive), self.n_studies - 1
        elif self.covariance is not None and self.between is not None:
            matrix, df = np.add(self.covariance, self.between), self.n_studies - 2
        reach = t_quantile(level, df) * np.sqrt((x @ matrix * x).sum(axis=1))
        limits = {"risk": centre, "lower": centre - reach, "upper": centre + reach}
        return pd.DataFrame({name: link.natural(values) for name, values in limits.items()})
