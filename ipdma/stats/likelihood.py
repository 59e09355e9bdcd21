"""Each study's likelihood as a function of its own coefficients. The global models need nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np
from scipy.special import expit

from ipdma.stats.fit import Fit

ROWS_IN_CACHE = 8192


@dataclass(frozen=True)
class Expansion:
    """Each study's −2 log-likelihood, score and information at its row of `at`."""

    at: np.ndarray
    deviance: np.ndarray
    score: np.ndarray
    information: np.ndarray
    tilt: np.ndarray
    """The gradient of trace(spread · information), which the Laplace approximation's determinant needs."""


class Likelihood(Protocol):
    @property
    def shape(self) -> tuple[int, int]:
        """Studies and terms."""

    @property
    def one_sided(self) -> np.ndarray:
        """+1 for a study without events, whose intercept would fall without end; −1 with only events."""

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion: ...


class StudyLikelihood(Likelihood, Protocol):
    stratified: ClassVar[bool]
    """Whether a free intercept in each study leaves the effects unbiased, as a partial likelihood does."""

    def only(self, kept: np.ndarray) -> Self:
        """The studies of a mask."""

    def reduce(self, basis: np.ndarray, offset: np.ndarray | None = None) -> Self:
        """As a function of t, where the coefficients are offset + basis · t. `basis` may differ by study."""

    def simulate(self, truth: np.ndarray, rng: np.random.Generator) -> "StudyLikelihood":
        """With new outcomes, drawn from each study's row of coefficients."""


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def marginal(information: np.ndarray, pull: np.ndarray, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each study says of μ, if its coefficients are N(μ, T): (T + H⁻¹)⁻¹ and likewise its pull.

    The pull is the information H times the study's estimate, and exists also where H is singular.
    """
    both = np.concatenate([information, pull[..., None]], axis=2)
    solved = np.linalg.solve(np.eye(len(between)) + information @ between, both)
    return solved[..., :-1], solved[..., -1]


def square_root(information: np.ndarray) -> np.ndarray:
    """R with R′R equal to each study's information, which may be singular. Each row is mostly one term."""
    scale = np.sqrt(np.einsum("kpp->p", information))
    scale = np.where(scale > 0, scale, 1)
    sizes, axes = np.linalg.eigh(information / np.outer(scale, scale))
    return (axes * np.sqrt(np.where(sizes > 1e-13, sizes, 0))[:, None]) @ axes.transpose(0, 2, 1) * scale


def logistic_loss(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """−ln P(no event), and its first two derivatives: the risk, and risk × (1 − risk).

    Given the log odds of the outcome that each row did not have, it is minus that row's log-likelihood.
    """
    odds = np.exp(np.minimum(log_odds, 300))
    total = odds + 1
    risk = odds / total
    return np.maximum(np.log(total), log_odds), risk, risk / total


def logistic_skew(risk: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The loss's third derivative, from the first two. `weight` may be any multiple of the second."""
    return weight * (1 - 2 * risk)


@dataclass(frozen=True, eq=False)
class LogisticLikelihood:
    """Rows are packed into equal blocks of one study each, so that any number of studies is one product.

    Each row is multiplied by 1 − 2y, which makes its deviance 2 ln(1 + exp(row · coefficients)) whatever
    its outcome. Rows of zeros pad the blocks.
    """

    blocks: np.ndarray
    """Blocks by terms by rows."""
    offset: np.ndarray | None
    sign: np.ndarray
    """Blocks by rows: 1 − 2y, and 0 for padding."""
    blocks_per_study: np.ndarray
    stratified: ClassVar[bool] = False

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, study: np.ndarray, n_studies: int) -> "LogisticLikelihood":
        sizes = np.bincount(study, minlength=n_studies)
        # A block costs about as much as 24 rows before it holds any.
        width = min(2 ** np.arange(4, 12), key=lambda width: np.ceil(sizes / width).sum() * (width + 24))
        per_study = np.maximum(-(-sizes // width), 1)
        padding = per_study * width - sizes
        place = np.arange(len(y)) + (np.cumsum(padding) - padding)[study]
        blocks = np.empty((per_study.sum(), x.shape[1], width))
        padded, sign = np.zeros(len(blocks) * width), 1 - 2 * y
        for term in range(x.shape[1]):
            padded[place] = x[:, term] * sign
            blocks[:, term] = padded.reshape(-1, width)
        padded[place] = sign
        return cls(blocks, None, padded.reshape(-1, width).astype(np.int8), per_study)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.blocks_per_study), self.blocks.shape[1]

    @cached_property
    def one_sided(self) -> np.ndarray:
        has_event, has_other = (self._sum((self.sign == sign).any(axis=1) * 1) > 0 for sign in (-1, 1))
        return has_other * 1 - has_event

    @cached_property
    def _padding_deviance(self) -> np.ndarray:
        return 2 * np.log(2) * self._sum((self.sign == 0).sum(axis=1))

    def _sum(self, by_block: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_block, np.cumsum(self.blocks_per_study) - self.blocks_per_study)

    def _per_block(self, by_study: np.ndarray) -> np.ndarray:
        return np.repeat(by_study, self.blocks_per_study, axis=0)

    def _linear(self, coefficients: np.ndarray, part: slice = slice(None)) -> np.ndarray:
        linear = (coefficients[part, None, :] @ self.blocks[part])[:, 0]
        return linear if self.offset is None else linear + self.offset[part]

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        count, p, width = self.blocks.shape
        deviance, score, tilt = np.empty(count), np.empty((count, p)), np.zeros((count, p))
        information = np.empty((count, p, p))
        coefficients, spreads = self._per_block(at), None if spread is None else self._per_block(spread)
        for start in range(0, count, ROWS_IN_CACHE // width):
            part = slice(start, start + ROWS_IN_CACHE // width)
            rows = self.blocks[part]
            loss, miss, weight = logistic_loss(self._linear(coefficients, part))
            weighted = rows * weight[:, None, :]
            deviance[part] = 2 * loss.sum(axis=1)
            score[part] = -apply(rows, miss)
            information[part] = weighted @ rows.transpose(0, 2, 1)
            if spreads is not None:
                leverage = np.einsum("bpr,bpr->br", spreads[part] @ rows, weighted)
                tilt[part] = apply(rows, logistic_skew(miss, leverage))
        deviance = self._sum(deviance) - self._padding_deviance
        return Expansion(at, deviance, self._sum(score), self._sum(information), self._sum(tilt))

    def only(self, kept: np.ndarray) -> "LogisticLikelihood":
        mask = self._per_block(kept)
        offset = None if self.offset is None else self.offset[mask]
        return LogisticLikelihood(self.blocks[mask], offset, self.sign[mask], self.blocks_per_study[kept])

    def reduce(self, basis: np.ndarray, offset: np.ndarray | None = None) -> "LogisticLikelihood":
        basis = basis if basis.ndim == 2 else self._per_block(basis)
        moved = self.offset if offset is None else self._linear(np.tile(offset, (len(self.blocks), 1)))
        return replace(self, blocks=basis.swapaxes(-1, -2) @ self.blocks, offset=moved)

    def simulate(self, truth: np.ndarray, rng: np.random.Generator) -> "LogisticLikelihood":
        changes = rng.random(self.sign.shape) < expit(self._linear(self._per_block(truth)))
        flip = np.where(changes, -1, 1).astype(np.int8)
        offset = None if self.offset is None else self.offset * flip
        return replace(self, blocks=self.blocks * flip[:, None, :], offset=offset, sign=self.sign * flip)


@dataclass(frozen=True, eq=False)
class NormalLikelihood:
    """The second stage of a two-stage analysis: each study's estimates are normal with a known covariance.

    The deviance of a study is |target − root · coefficients|², up to a constant that no model changes.
    """

    root: np.ndarray
    target: np.ndarray
    stratified: ClassVar[bool] = False

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "NormalLikelihood":
        root = square_root(np.array([fit.information() for fit in fits]))
        return cls(root, apply(root, np.array([fit.coefficients for fit in fits])))

    @classmethod
    def drawn(cls, at_truth: Expansion, rng: np.random.Generator) -> "NormalLikelihood":
        """Normal estimates for every study, with the information that it has at the truth."""
        return cls(square_root(at_truth.information), at_truth.at).simulate(at_truth.at, rng)

    @property
    def shape(self) -> tuple[int, int]:
        return self.root.shape[0], self.root.shape[2]

    @property
    def one_sided(self) -> np.ndarray:
        return np.zeros(len(self.root), int)

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        residual, transposed = self.target - apply(self.root, at), self.root.transpose(0, 2, 1)
        deviance, score = (residual**2).sum(axis=1), apply(transposed, residual)
        return Expansion(at, deviance, score, transposed @ self.root, np.zeros_like(score))

    def only(self, kept: np.ndarray) -> "NormalLikelihood":
        return NormalLikelihood(self.root[kept], self.target[kept])

    def reduce(self, basis: np.ndarray, offset: np.ndarray | None = None) -> "NormalLikelihood":
        return NormalLikelihood(
            self.root @ basis, self.target - (0 if offset is None else self.root @ offset)
        )

    def simulate(self, truth: np.ndarray, rng: np.random.Generator) -> "NormalLikelihood":
        noise = rng.standard_normal(self.target.shape) * self.root.any(axis=2)
        return NormalLikelihood(self.root, apply(self.root, truth) + noise)


@dataclass(frozen=True, eq=False)
class PoissonLikelihood:
    """Each study's events are Poisson with mean `expected` × exp(its one coefficient)."""

    observed: np.ndarray
    expected: np.ndarray
    stratified: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.observed), 1

    @property
    def one_sided(self) -> np.ndarray:
        return (self.observed == 0) * 1

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        mean = self.expected[:, None] * np.exp(np.minimum(at, 300))
        deviance = 2 * (mean[:, 0] - self.observed * at[:, 0])
        tilt = mean * (0 if spread is None else spread[:, 0])
        return Expansion(at, deviance, self.observed[:, None] - mean, mean[:, :, None], tilt)
