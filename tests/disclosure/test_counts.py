"""Whatever a table of counts shows, each small count in it could as well be another."""

from itertools import product

import numpy as np
import pytest

from ipdma.disclosure.counts import Counts, is_small


def shown(table):
    """Studies by levels, with the studies' sizes, the levels' totals and the grand total."""
    sizes = Counts.of(table.sum(axis=1), 5)
    cells = sizes.split(table)
    parts = sizes, sizes.total(), cells, cells.total(bool(sizes.total().exact))
    return [(part.lower.tolist(), part.upper.tolist()) for part in parts]


def neighbours(table):
    """Tables in which participants of up to two studies have changed their level."""
    k, levels = table.shape
    moves = list(product(range(k), range(levels), range(levels), range(4)))
    for pair in product(moves, moves):
        other = table.copy()
        for study, source, target, number in pair:
            other[study, source] -= number
            other[study, target] += number
        if (other >= 0).all():
            yield other


@pytest.mark.parametrize("seed", range(60))
def test_no_small_count_can_be_worked_out(seed):
    rng = np.random.default_rng(seed)
    table = rng.choice([0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 40], (rng.integers(1, 6), rng.integers(2, 4)))
    table[table.sum(axis=1) < 5, 0] += 5
    published, in_doubt = shown(table), ~is_small(table, 5)
    for other in neighbours(table):
        if in_doubt.all():
            break
        if ((other != table) & ~in_doubt).any() and shown(other) == published:
            in_doubt |= other != table
    assert in_doubt.all()


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_hold_the_truth(seed):
    table = np.random.default_rng(seed).choice([0, 1, 2, 4, 5, 7, 30], (8, 4))
    cells = Counts.of(table.sum(axis=1), 5).split(table)
    for counts in (cells, cells.total(), cells.total(may_be_exact=False)):
        assert ((counts.lower <= counts.true) & (counts.true <= counts.upper)).all()


@pytest.mark.parametrize(
    ("counts", "total"),
    [
        ([20, 30], (50, 50)),
        ([20, 3], (21, 24)),
        ([20, 1, 1], (22, 28)),
        ([1, 2, 3, 4], (10, 10)),
        ([1] * 9, (9, 13)),
    ],
)
def test_totals_by_hand(counts, total):
    assert Counts.of(counts, 5).total().bounds == total
