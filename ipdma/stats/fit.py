"""A regression fit that knows which of its coefficients the data could estimate."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

ALIAS_TOLERANCE = 1e-9
# In standard errors. A two-by-two table with a cell of 1 has a bias of under a half.
LARGEST_BIAS = 0.75


@dataclass(frozen=True)
class Fit:
    """One solution, with 0 for each aliased term. Only combinations orthogonal to `null` mean anything.

    Where a predictor is constant, say, neither its coefficient nor the intercept is estimable, but their
    sum at that constant is, and pooling uses it as such.
    """

    coefficients: np.ndarray
    covariance: np.ndarray
    null: np.ndarray
    """Terms by directions in which the data cannot tell coefficients apart."""
    firth: bool = False
    """The maximum-likelihood estimate ran away, or nearly, so this is Firth's."""

    @classmethod
    def impossible(cls, n_terms: int) -> "Fit":
        return cls(np.zeros(n_terms), np.zeros((n_terms, n_terms)), np.eye(n_terms))

    @classmethod
    def of_kept(
        cls, coefficients: np.ndarray, covariance: np.ndarray, kept: np.ndarray, null: np.ndarray, firth: bool
    ) -> "Fit":
        """From a fit to the columns that `find_aliases` kept."""
        spread = np.eye(len(kept))[:, kept]
        return cls(spread @ coefficients, spread @ covariance @ spread.T, null, firth)

    @property
    def estimable(self) -> np.ndarray:
        return np.abs(self.null).sum(axis=1) == 0

    @property
    def estimate(self) -> np.ndarray:
        return np.where(self.estimable, self.coefficients, np.nan)

    @property
    def se(self) -> np.ndarray:
        return np.where(self.estimable, np.sqrt(np.diag(self.covariance)), np.nan)

    def contrasts(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The estimate and standard error of each row of `weights`, or NaN where it is not estimable."""
        known = (np.abs(weights @ self.null) <= 1e-9 * (np.abs(weights) @ np.abs(self.null))).all(axis=1)
        variances = np.vecdot(weights @ self.covariance, weights).clip(0)
        return np.where(known, weights @ self.coefficients, np.nan), np.where(
            known, np.sqrt(variances), np.nan
        )

    def without(self, terms: np.ndarray) -> "Fit":
        """Give up the coefficients of a mask."""
        return replace(self, null=np.hstack([self.null, np.eye(len(terms))[:, terms]]))

    def information(self) -> np.ndarray:
        """The inverse covariance of what is estimable, as a matrix over all terms."""
        scale = np.sqrt(np.diag(self.covariance))
        scale = np.where(scale > 0, scale, 1)
        known = np.diag(1 / scale)
        if self.null.size:
            directions = self.null / scale[:, None]
            axes = null_space((directions / np.linalg.norm(directions, axis=0)).T, rcond=1e-7)
            # Rounding must not leave a trace of information on a term that has none.
            known = known @ np.where(np.linalg.norm(axes, axis=1, keepdims=True) > 1e-9, axes, 0)
        return known @ np.linalg.solve(known.T @ self.covariance @ known, known.T)


def is_nearly_separated(covariance: np.ndarray, firth_score: np.ndarray) -> bool:
    """Whether the maximum exists but lies far out: Firth's penalty would move it by much of its own error."""
    variances = np.diag(covariance)
    return not np.all((covariance @ firth_score) ** 2 <= LARGEST_BIAS**2 * variances)


def find_aliases(gram: np.ndarray, scale: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """From X'X: which columns are independent of those before them, and a null vector for each other one.

    A column counts as dependent when what it adds is negligible beside `scale`, by default its own length.
    """
    scale = np.sqrt(np.diag(gram)) if scale is None else scale
    scale = np.where(scale > 0, scale, 1)
    scaled = gram / np.outer(scale, scale)
    kept = np.zeros(len(gram), bool)
    remainder = scaled.copy()
    for column in range(len(gram)):
        pivot = remainder[column]
        kept[column] = pivot[column] > ALIAS_TOLERANCE
        if kept[column]:
            remainder = remainder - np.outer(pivot, pivot / pivot[column])
    null = np.eye(len(gram))[:, ~kept]
    if kept.any() and null.size:
        null[kept] = -np.linalg.solve(scaled[np.ix_(kept, kept)], scaled[np.ix_(kept, ~kept)])
        null[np.abs(null) < 1e-6] = 0
    return kept, null / scale[:, None]
