"""Standard errors from how far the papers disagree, whatever the dependence within them.

This is the cluster-robust variance with Bell and McCaffrey's (2002) correction for leverage, and
Satterthwaite's degrees of freedom, which fall as a contrast comes to rest on few papers.
"""

from dataclasses import dataclass

import numpy as np

from ipdma.stats.likelihood import apply

# A paper that alone determines a contrast leaves no residual by which to judge it.
FULL_LEVERAGE = 1 - 1e-8


@dataclass(frozen=True)
class Sandwich:
    """Arrays are by paper, in coordinates in which the model's covariance, `root` · `root`′, is I."""

    root: np.ndarray
    leverage: np.ndarray
    correction: np.ndarray
    """(I − leverage) to the power −1/2."""
    scores: np.ndarray

    @classmethod
    def of(cls, information: np.ndarray, scores: np.ndarray) -> "Sandwich":
        """From each paper's X′V⁻¹X, and its X′V⁻¹r for the residuals r."""
        root = np.linalg.cholesky(np.linalg.inv(information.sum(axis=0)))
        leverage = root.T @ information @ root
        sizes, axes = np.linalg.eigh(leverage)
        stretch = np.where(sizes < FULL_LEVERAGE, 1 - sizes, np.inf) ** -0.5
        correction = axes * stretch[:, None] @ axes.swapaxes(1, 2)
        return cls(root, leverage, correction, apply(correction, scores @ root))

    def inflation(self, contrasts: np.ndarray) -> tuple[float, float]:
        """The robust variance over the model's, averaged over rows of contrasts, and its df."""
        basis = np.linalg.qr((np.atleast_2d(contrasts) @ self.root).T)[0]
        corrected = self.correction @ basis
        fitted = self.leverage @ corrected
        own, crossed = corrected.swapaxes(1, 2) @ fitted, fitted.swapaxes(1, 2) @ fitted
        mean = np.einsum("kqq->", own - crossed)
        half_variance = np.sum(own * (own - 2 * crossed)) + np.sum(
            np.einsum("kpq,krq->pr", fitted, fitted) ** 2
        )
        df = mean**2 / half_variance if half_variance > 1e-12 else 1
        return float(np.sum((self.scores @ basis) ** 2) / basis.shape[1]), max(float(df), 1)

    def shares(self) -> np.ndarray:
        """Papers by coefficients: each paper's share of the variance that the model gives."""
        parts = np.einsum("pa,kab,pb->kp", self.root, self.leverage, self.root, optimize=True).clip(0)
        return parts / parts.sum(axis=0)
