"""Studies that sampled by outcome, beside those that did not.

Sampling cases and controls apart moves a logistic model's intercept by an unknown amount and leaves its
effects alone (Prentice and Pyke 1979). So such a study has a further intercept, which is maximised out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from ipdma.stats.likelihood import Expansion, LogisticLikelihood, apply
from ipdma.stats.newton import Limits, minimise

LIMITS = Limits(tolerance=1e-6, max_steps=60, trusted=np.inf)


@dataclass(frozen=True, eq=False)
class WithCaseControls:
    extended: LogisticLikelihood
    """The further intercept comes first. It stays at 0 in the other studies."""
    case_control: np.ndarray
    stratified: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.case_control), self.extended.shape[1] - 1

    @property
    def one_sided(self) -> np.ndarray:
        return self.extended.one_sided * ~self.case_control

    @cached_property
    def _sampled(self) -> LogisticLikelihood:
        return self.extended.only(self.case_control)

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        (k, p), own = self.shape, self.case_control
        extended, basis = self._at_maximum(at), np.tile(np.eye(p + 1)[:, 1:], (k, 1, 1))
        if own.any():
            information = self._sampled.expand(extended[own]).information
            basis[own, 0] = -information[:, 0, 1:] / information[:, :1, 0].clip(1e-300)
        back = basis.swapaxes(1, 2)
        local = self.extended.expand(extended, None if spread is None else basis @ spread @ back)
        # Rounding must not leave a trace of information on the baseline risk.
        left = np.einsum("kpp->kp", back @ local.information @ basis)
        back = back * (left > 1e-10 * np.einsum("kpp->kp", local.information)[:, 1:])[..., None]
        information = back @ local.information @ back.swapaxes(1, 2)
        return Expansion(at, local.deviance, apply(back, local.score), information, apply(back, local.tilt))

    def only(self, kept: np.ndarray) -> "WithCaseControls":
        return WithCaseControls(self.extended.only(kept), self.case_control[kept])

    def reduce(self, basis: np.ndarray, offset: np.ndarray | None = None) -> "WithCaseControls":
        wider = block_diag(1, basis) if basis.ndim == 2 else np.array([block_diag(1, own) for own in basis])
        moved = None if offset is None else np.append(0, offset)
        return WithCaseControls(self.extended.reduce(wider, moved), self.case_control)

    def simulate(self, truth: np.ndarray, rng: np.random.Generator) -> "WithCaseControls":
        return WithCaseControls(self.extended.simulate(self._at_maximum(truth), rng), self.case_control)

    def _at_maximum(self, at: np.ndarray) -> np.ndarray:
        extended, own = np.column_stack([np.zeros(len(at)), at]), self.case_control
        if own.any():
            extended[own] = minimise(self._sampled.expand, _intercept_step, extended[own], LIMITS).end
        return extended


def _intercept_step(local: Expansion) -> tuple[np.ndarray, float]:
    step = np.zeros(local.at.shape)
    step[:, 0] = (local.score[:, 0] / local.information[:, 0, 0].clip(1e-300)).clip(-1, 1)
    return step, np.abs(step).max()
