"""Concordance of censored times with a risk score, in n log n."""

from dataclasses import dataclass

import numpy as np

from ipdma.stats.times import Times


@dataclass(frozen=True)
class Pairs:
    """For each kind of weight and each row, the weight of the pairs that the row is in.

    A pair is concordant if its event has the higher `lp`. Ties in `lp` count half.
    """

    agreeing: np.ndarray
    all: np.ndarray

    @classmethod
    def of(cls, times: Times, lp: np.ndarray, weights: np.ndarray) -> "Pairs":
        """Each event, with its weight, and anyone at risk then who has no event at that time."""
        n = len(lp)
        turn = 2 * np.unique(times.time, return_inverse=True)[1] + (times.event == 0)
        counts = _count(turn, lp, weights, np.ones(n))
        if times.entry is not None:
            # Take out again the pairs with those who had yet to enter.
            is_entry = np.arange(2 * n) >= n
            turn = 2 * np.unique(np.append(times.time, times.entry), return_inverse=True)[1] + is_entry
            missed = _count(turn, np.tile(lp, 2), np.pad(weights, ((0, 0), (0, n))), is_entry * 1.0)
            counts -= missed[..., :n] + missed[..., n:]
        return cls(*counts)

    def with_earlier(
        self, time: np.ndarray, lp: np.ndarray, cases: np.ndarray, others: np.ndarray
    ) -> "Pairs":
        """Also each case with each of the others who left before it, at the product of their weights."""
        turn = 2 * np.unique(-time, return_inverse=True)[1] + (others == 0)
        agreeing, pairs = _count(turn, lp, cases, others)
        return Pairs(self.agreeing + agreeing, self.all + pairs)

    def concordance(self) -> tuple[np.ndarray, np.ndarray]:
        """c and each row's influence, whose squares add up to c's variance."""
        total = self.all.sum(axis=1)
        total[total <= 1e-12 * np.abs(self.all).max(axis=1, initial=0)] = np.nan
        c = self.agreeing.sum(axis=1) / total
        return c.round(12), 2 * (self.agreeing - c[:, None] * self.all) / total[:, None]


def weight_below(lp: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of those with a lower `lp`, with ties counting half."""
    score = np.unique(lp, return_inverse=True)[1]
    sums = np.array([np.bincount(score, own) for own in weights])
    return (np.cumsum(sums, axis=1) - sums / 2).take(score, axis=1)


def _count(turn: np.ndarray, lp: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The two parts of `Pairs`, for each row with each that has a later turn."""
    n = len(turn)
    score = np.unique(lp, return_inverse=True)[1]
    # Rows of one turn are no pairs. In rising order of score, they are not concordant either.
    order = np.argsort(turn * n + score)
    turn, score, weights = turn[order], score[order], np.vstack([seconds, firsts]).take(order, axis=1)
    place = np.arange(n)
    by_score = np.argsort(score * n + place)
    rank = np.empty(n, np.intp)
    rank[by_score] = place

    # From here on, everything is in order of score.
    first, last = (bound[by_score] for bound in _runs(turn))
    earlier, higher = _sums_before(weights), _earlier_and_higher(rank, weights)
    weights, score = weights.take(by_score, axis=1), score[by_score]
    tie_first, tie_last = _runs(score)
    twin_first, twin_last = _runs(score * 2 * n + turn[by_score])
    lower = _sums_before(weights)
    later_and_lower = lower[0, :-1] - earlier[0, by_score] + higher[0]
    as_first = later_and_lower + (lower[0, tie_last] - lower[0, twin_last]) / 2
    as_second = higher[1:] + (lower[1:].take(twin_first, axis=1) - lower[1:].take(tie_first, axis=1)) / 2
    counts = np.empty((2, *firsts.shape))
    counts[0][:, order[by_score]] = weights[1:] * as_first + weights[0] * as_second
    later = earlier[0, -1] - earlier[0, last]
    counts[1][:, order[by_score]] = weights[1:] * later + weights[0] * earlier[1:].take(first, axis=1)
    return counts


def _runs(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each element's run of equal values starts and stops."""
    bounds = np.flatnonzero(np.diff(ordered, prepend=-1, append=-1))
    lengths = np.diff(bounds)
    return np.repeat(bounds[:-1], lengths), np.repeat(bounds[1:], lengths)


def _sums_before(weights: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=sums[:, 1:])
    return sums


def _earlier_and_higher(rank: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each rank of a permutation, the weight of the higher ranks that come before it.

    A radix sort from the top bit. Each pass splits every block into its lower and upper ranks, keeping their
    order, and credits each lower one with the upper ones that it overtakes.
    """
    n = len(rank)
    place, source = np.arange(n), np.empty(n, np.intp)
    credit = np.zeros(weights.shape)
    for bit in reversed(range((n - 1).bit_length())):
        half = 1 << bit
        is_upper = (rank & half) != 0
        lower, upper = np.flatnonzero(~is_upper), np.flatnonzero(is_upper)
        # Every block but the last has `half` of each kind, so positions follow by arithmetic.
        count = place[: len(lower)]
        in_earlier_blocks = count & -half
        lower_to = count + in_earlier_blocks
        source[lower_to] = lower
        source[lower_to[: len(upper)] + half] = upper
        sums = _sums_before(weights.take(upper, axis=1))
        overtaken = sums.take(lower - count, axis=1) - sums.take(in_earlier_blocks, axis=1)
        weights, credit, rank = weights.take(source, axis=1), credit.take(source, axis=1), rank[source]
        for row, gained in zip(credit, overtaken, strict=True):
            row[lower_to] += gained
    return credit
