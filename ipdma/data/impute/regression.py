"""A regression with coefficients for each study, on any likelihood of a linear predictor."""

import numpy as np

from ipdma.data.impute.batches import Batches, predict_all
from ipdma.data.impute.hierarchy import Hierarchy, by_role, tau_scales
from ipdma.stats.likelihood import apply
from ipdma.stats.row_likelihood import RowLikelihood

VAGUE_INTERCEPT, VAGUE_SLOPE = 10.0, 4.0
TAU_SCALE_INTERCEPT, TAU_SCALE_SLOPES = 1.0, 0.5
MAX_NEWTON_STEPS = 10
# The mean squared change of the linear predictor below which a further Newton step is lost in the draw.
SETTLED = 0.05


class Regression:
    """Each study's likelihood is expanded at its posterior mode, which exists under separation too.

    `inputs` are columns of the design, and `alone` is a mask of studies by inputs. A study's coefficients
    times its `basis` are those of the design's columns. It says nothing of a coefficient outside `informs`.
    """

    def __init__(
        self, inputs: np.ndarray, alone: np.ndarray, basis: np.ndarray, informs: np.ndarray | bool = True
    ) -> None:
        self.basis, self.informs = basis, np.broadcast_to(informs, alone.shape)
        self.hierarchy = Hierarchy(
            alone,
            by_role(inputs, VAGUE_INTERCEPT, VAGUE_SLOPE),
            tau_scales(inputs, TAU_SCALE_INTERCEPT, TAU_SCALE_SLOPES),
        )
        self.mode = np.zeros(alone.shape)

    def draw(
        self, design: np.ndarray, rows: Batches, likelihood: RowLikelihood, rng: np.random.Generator
    ) -> np.ndarray:
        """Studies by all columns of the design, from their posterior given these rows."""
        for attempt in range(MAX_NEWTON_STEPS):
            information, gradient, size, skew = self._derivatives(design, rows, likelihood)
            self.hierarchy.update(information, gradient + apply(information, self.mode), rng)
            step = self.hierarchy.mean - self.mode
            longest = 2 * 0.8**attempt
            self.mode += step * longest / np.maximum(np.abs(step).max(axis=1, keepdims=True), longest)
            if ((step * apply(information, step)).sum(axis=1) <= SETTLED * (size + 1)).all():
                break
        noise = self.hierarchy.draw - self.hierarchy.mean
        noise[:, 0] -= _drift(noise, information, skew)
        return self._of_columns(self.mode + noise)

    def _of_columns(self, coefficients: np.ndarray) -> np.ndarray:
        return (coefficients[:, None] @ self.basis)[:, 0]

    def _derivatives(
        self, design: np.ndarray, rows: Batches, likelihood: RowLikelihood
    ) -> tuple[np.ndarray, ...]:
        """Each study's information, gradient, and the totals of its rows' weights and third derivatives."""
        coefficients = self._of_columns(self.mode)
        if likelihood.has_baselines:
            likelihood = likelihood.given(predict_all(design, likelihood.study, coefficients))
        informations, gradients, skews = [], [], []
        for blocks, x in rows.slabs(design):
            lp = apply(x, coefficients[rows.study[blocks]])
            residual, weight, skew = likelihood.derivatives(lp, rows.rows[blocks])
            gradients.append((residual[:, None] @ x)[:, 0])
            informations.append(x.swapaxes(1, 2) @ (x * weight[..., None]))
            skews.append(np.vecdot(skew, x[..., 0]))
        information, gradient = rows.totals(informations), rows.totals(gradients)
        size = information[:, 0, 0].copy()
        if likelihood.has_baselines:
            means = information[:, 0] / size.clip(1e-12)[:, None]
            gradient -= means * gradient[:, :1]
            information -= means[:, :, None] * information[:, None, 0]
        used = self.basis * self.informs[..., None]
        return used @ information @ used.swapaxes(1, 2), apply(used, gradient), size, rows.totals(skews)


def _drift(noise: np.ndarray, information: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """How far noise in the slopes moves the log odds of the overall share, to second order.

    The true posterior's intercept makes up for it. Without that, a rare level is imputed far too often.
    Each study's moments get one unit of information from all studies, since it may have none.
    """
    total = max(information[:, 0, 0].sum(), 1e-12)
    weight = information[:, 0, 0] + 1
    moved = apply(information + information.sum(axis=0) / total, noise) / weight[:, None]
    variance = (noise * moved).sum(axis=1) - moved[:, 0] ** 2
    return (skew + skew.sum() / total) / weight * variance / 2
