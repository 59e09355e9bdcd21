"""Imputing a number: a drawn regression line plus the residual of a participant with a similar prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import digamma, ndtri, zeta

from ipdma.data.impute.batches import Batches, in_parts
from ipdma.data.impute.design import Column, Completed, Design
from ipdma.data.impute.discrete import Weigh
from ipdma.data.impute.hierarchy import Hierarchy, by_role, noise, standing_alone, tau_scales
from ipdma.stats.likelihood import apply

# In standard deviations of the column.
VAGUE_INTERCEPT, VAGUE_SLOPE, VAGUE_LOG_VARIANCE = 10.0, 2.0, 10.0
TAU_SCALE_INTERCEPT, TAU_SCALE_SLOPES, TAU_SCALE_LOG_VARIANCE = 0.5, 0.2, 0.5
SMALLEST_VARIANCE = 1e-6
# With less, the noise in a study's own line weakens the effect of what it imputes by several per cent.
FEWEST_ROWS, ROWS_PER_COEFFICIENT = 200, 30
WARM_UP = 3
# Weighing a handful of donors by the outcome could not reach the values that a strong effect calls for.
FEWEST_DONORS, SHARE_OF_DONORS = 200, 0.05
FEWEST_OWN_DONORS = 1000
SAMPLED_ROWS, LEAST_SKEWNESS = 20_000, 0.5
SMALLEST_HEAP = 0.01
TRIES = (2, 8, 32, 128, 512)
BINS, BINS_PER_SD = 128, 16


@dataclass(frozen=True)
class Proposal:
    """Each gap's distribution given the other variables alone. Values are on the working scale."""

    predicted: np.ndarray
    sd: np.ndarray
    first_donor: np.ndarray
    n_donors: np.ndarray
    given: np.ndarray
    """The donors' values, so ordered that each gap's donors are neighbours."""
    residuals: np.ndarray
    """Theirs, in units of their study's SD."""
    is_heaped: np.ndarray
    """Whether theirs is the lowest or highest value, and many have it."""
    support: np.ndarray
    """The distinct observed values of all studies, sorted."""

    def draw(self, gaps: np.ndarray, tries: int, rng: np.random.Generator) -> np.ndarray:
        """Gaps by tries: positions in `support`, so that ranges, signs and whole numbers are kept."""
        gaps = gaps[:, None]
        places = self.first_donor[gaps] + self.n_donors[gaps] * rng.random((len(gaps), tries))
        donors = places.astype(np.intp)
        given, value = self.given[donors], self.predicted[gaps] + self.sd[gaps] * self.residuals[donors]
        # The donor's own value keeps a heap at a limit, such as zero, and makes no new one.
        inside = (value > self.support[0]) & (value < self.support[-1]) & ~self.is_heaped[donors]
        return _nearest(self.support, np.where(inside, value, given))


class ContinuousSampler:
    """Coefficients and log residual variances each vary between studies, and are drawn in turn."""

    def __init__(self, design: Design, name: str, study: np.ndarray, gaps: Batches, within: bool) -> None:
        column = design.columns[name]
        self.name, self.place, self.study, self.gaps = name, column.place.start, study, gaps
        self.inputs = np.flatnonzero(~design.involving(name))
        self.support = _working_scale(column, design.observed, self.inputs, study)
        at_limits = np.bincount(column.observed[column.observed >= 0])[[0, -1]]
        self.heaps = self.support[[0, -1]][at_limits > max(1, SMALLEST_HEAP * np.sum(column.observed >= 0))]
        n_observed = np.bincount(study, column.observed >= 0)
        self.is_large = n_observed >= max(FEWEST_ROWS, ROWS_PER_COEFFICIENT * len(self.inputs))
        self.has_own_donors = n_observed >= FEWEST_OWN_DONORS
        alone, consulted = standing_alone((self.is_large & within)[:, None], gaps.counts > 0)
        shares_donors = (~self.has_own_donors & (gaps.counts > 0)).any()
        self.alone, self.consulted = alone[:, 0], consulted | shares_donors
        vague = by_role(self.inputs, VAGUE_INTERCEPT, VAGUE_SLOPE)
        tau_scale = tau_scales(self.inputs, TAU_SCALE_INTERCEPT, TAU_SCALE_SLOPES)
        self.line = Hierarchy(alone.repeat(len(vague), axis=1), vague, tau_scale)
        self.log_variance = Hierarchy(
            alone, np.array([VAGUE_LOG_VARIANCE]), np.array([TAU_SCALE_LOG_VARIANCE])
        )
        self.rounds = WARM_UP

    def draw(self, table: Completed, rows: np.ndarray, weigh: Weigh, rng: np.random.Generator) -> np.ndarray:
        """A state for each gap, from the model of `rows` times the likelihood of the outcome.

        A proposed value is accepted with that likelihood as its chance, which is exact. The few gaps that
        are left choose by it among so many values that the proposal hardly shows through.
        """
        proposal = self._proposal(table, rows & self.consulted[self.study], rng)
        states = np.full(len(proposal.predicted), -1)
        for tries in TRIES:
            left = np.flatnonzero(states < 0)
            for part in in_parts(len(left)):
                proposed = proposal.draw(left[part], tries, rng)
                chances = weigh(left[part], proposed)
                if tries == TRIES[-1]:
                    total = chances.cumsum(axis=1)
                    accepted = total >= total[:, -1:] * rng.random((len(total), 1))
                else:
                    accepted = rng.random(chances.shape) < chances
                first = proposed[np.arange(len(proposed)), accepted.argmax(axis=1)]
                states[left[part]] = np.where(accepted.any(axis=1), first, -1)
        return states

    def _proposal(self, table: Completed, used: np.ndarray, rng: np.random.Generator) -> Proposal:
        rows, gaps = Batches.of(used, self.study, len(self.gaps.counts)), self.gaps
        design, values = table.x, np.append(self.support[table.states[self.name]], 0)
        grams = []
        for blocks, x in rows.slabs(design):
            x[..., self.place] = values[rows.rows[blocks]]
            grams.append(x.swapaxes(1, 2) @ x)
        gram = rows.totals(grams)
        for _ in range(self.rounds):
            residual_df = self._update(gram, rows.counts, rng)
        self.rounds = 1
        spread = np.eye(design.shape[1])[self.inputs]
        predicted = gaps.predict(design, self.line.draw @ spread)
        sd = np.repeat(np.sqrt(self._variance()[:, 0]), gaps.counts)
        # A small study's shrunken line leaves residuals that rise with the prediction; a drawn line does not.
        lines = self.line.mean + ~self.is_large[:, None] * noise(self.line.covariance, rng)
        unfitted = np.where(self.is_large, residual_df / rows.counts.clip(1), 1)
        typical = np.sqrt(np.exp(self.log_variance.mean[:, 0]) * unfitted)
        fitted, given = rows.predict(design, lines @ spread), values[:-1][used]
        residuals = (given - fitted) / np.repeat(typical, rows.counts)
        donors, first, number = self._donors(fitted, rows.counts, predicted, rng)
        given = given[donors]
        return Proposal(
            predicted=predicted,
            sd=sd,
            first_donor=first,
            n_donors=number,
            given=given,
            residuals=residuals[donors],
            is_heaped=np.isin(given, self.heaps),
            support=self.support,
        )

    def _variance(self) -> np.ndarray:
        return np.exp(self.log_variance.draw).clip(SMALLEST_VARIANCE, 1 / SMALLEST_VARIANCE)

    def _update(self, gram: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the lines, then the variances. Returns each study's residual degrees of freedom."""
        inputs, place, variance = self.inputs, self.place, self._variance()
        xx, xy, yy = gram[:, inputs[:, None], inputs], gram[:, inputs, place], gram[:, place, place]
        information = xx / variance[..., None]
        self.line.update(information, xy / variance, rng)
        squares = yy - (self.line.mean * (2 * xy - apply(xx, self.line.mean))).sum(axis=1)
        df = (counts - np.einsum("sij,sij->s", self.line.covariance, information)).clip(0.01)
        # The exact mean and variance of the logarithm of a chi-squared variable.
        estimate = np.log(np.maximum(squares, SMALLEST_VARIANCE * df) / 2) - digamma(df / 2)
        # A few values that happen to be tied do not show that the variance is zero.
        weight = (df >= np.where(squares > SMALLEST_VARIANCE * df, 2, 10)) / zeta(2, df / 2)
        self.log_variance.update(weight[:, None, None], (weight * estimate)[:, None], rng)
        return df

    def _donors(
        self, fitted: np.ndarray, counts: np.ndarray, predicted: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_match`: from the same study if it has enough of them, and otherwise from all."""
        own = np.repeat(self.has_own_donors, self.gaps.counts)
        donors, first, number = np.empty(0, np.intp), np.empty(len(own)), np.empty(len(own))
        if own.any():
            needed = self.gaps.counts * self.has_own_donors
            donors, first[own], number[own] = _match(fitted, counts, predicted[own], needed, rng)
        if not own.all():
            everyone, needed = np.array([len(fitted)]), np.array([np.sum(~own)])
            pooled, start, number[~own] = _match(fitted, everyone, predicted[~own], needed, rng)
            donors, first[~own] = np.append(donors, pooled), len(donors) + start
        return donors, first, number


def _working_scale(column: Column, design: np.ndarray, inputs: np.ndarray, study: np.ndarray) -> np.ndarray:
    """Each state as a standardised number or, if that is skewed and explained less well, a normal score.

    A laboratory value tends to spread as it rises, which a line with one variance fits only on the second.
    """
    rows = np.flatnonzero(column.observed >= 0)
    counts = np.bincount(column.observed[rows])
    scales = np.column_stack([column.encoded[:-1, 0], ndtri((counts.cumsum() - counts / 2) / len(rows))])
    rows = rows[:: len(rows) // SAMPLED_ROWS + 1]
    both = pd.DataFrame(np.column_stack([scales[column.observed[rows]], design[rows][:, inputs]]))
    y, x = np.split((both - both.groupby(study[rows]).transform("mean")).to_numpy(), [2], axis=1)
    unexplained = (y - x @ np.linalg.lstsq(x, y)[0]).var(axis=0) / y.var(axis=0).clip(SMALLEST_VARIANCE)
    is_skewed = abs(np.mean(y[:, 0] ** 3)) > LEAST_SKEWNESS * y[:, 0].std() ** 3
    return scales[:, unexplained.argmin() if is_skewed else 0]


def _match(
    fitted: np.ndarray, sizes: np.ndarray, predicted: np.ndarray, needed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An order of `fitted`, and for each prediction the start and length of the nearest run in its group.

    Both come in group order. Binning the predictions lets the sort take linear time.
    """
    ends = sizes.cumsum()
    starts = ends - sizes
    padded = np.append(fitted, 0)
    mean, square = (np.add.reduceat(values, starts) / sizes.clip(1) for values in (padded, padded**2))
    per_unit = BINS_PER_SD / np.sqrt(np.maximum(square - mean**2, 1e-12))
    first_bin = (np.arange(len(sizes)) * BINS).astype(np.min_scalar_type(len(sizes) * BINS))

    def binned(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        position = values * np.repeat(per_unit, counts) + np.repeat(BINS / 2 - mean * per_unit, counts)
        return position.clip(0, BINS - 1).astype(first_bin.dtype) + np.repeat(first_bin, counts)

    theirs, wanted = binned(fitted, sizes), binned(predicted, needed)
    in_bin = np.bincount(theirs, minlength=len(sizes) * BINS)
    rank = in_bin.cumsum()[wanted] - in_bin[wanted] * rng.random(len(wanted))
    width = np.repeat(np.minimum(np.maximum(FEWEST_DONORS, SHARE_OF_DONORS * sizes), sizes), needed)
    lowest = np.clip(rank - width / 2, np.repeat(starts, needed), np.repeat(ends, needed) - width)
    # Ties are broken at random, since the rows may be in the order of their values or outcomes.
    shuffled = rng.permutation(len(theirs))
    return shuffled[np.argsort(theirs[shuffled], kind="stable")], lowest, width


def _nearest(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    # Searching for values in their own order is several times as fast.
    order, above = np.argsort(values, axis=None), np.empty(values.shape, np.intp)
    above.flat[order] = np.searchsorted(ordered[:-1], values.take(order))
    below = (above - 1).clip(0)
    return np.where(values - ordered[below] < ordered[above] - values, below, above)
