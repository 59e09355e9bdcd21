"""Imputing a category: a multinomial model, as a logistic regression of each level against the commonest."""

from collections.abc import Callable

import numpy as np

from ipdma.data.impute.batches import Batches
from ipdma.data.impute.design import Completed, Design
from ipdma.data.impute.hierarchy import standing_alone
from ipdma.data.impute.regression import Regression
from ipdma.stats.row_likelihood import Bernoulli

# With less, the noise in a study's own model weakens the relations among its imputed values.
FEWEST_ON_EACH_SIDE, PER_COEFFICIENT = 20, 5

Weigh = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""For some gaps, by their positions, and a row of states for each: the likelihood of the outcome."""


class DiscreteSampler:
    """A regression for each level in `order` but the first."""

    def __init__(self, design: Design, name: str, study: np.ndarray, gaps: Batches, within: bool) -> None:
        self.name, self.study, self.gaps = name, study, gaps
        column, inputs = design.columns[name], ~design.involving(name)
        codes, k, places = column.observed, len(gaps.counts), np.flatnonzero(inputs)
        counts = np.bincount(codes[codes >= 0])
        self.order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        self.regressions, self.consulted, self.alone = [], [], np.ones(k, bool)
        for level in self.order[1:]:
            fewer = np.minimum(*(np.bincount(study, codes == side) for side in (level, self.order[0])))
            enough = fewer >= max(FEWEST_ON_EACH_SIDE, PER_COEFFICIENT * len(places))
            alone, consulted = standing_alone(np.outer(enough & within, places >= 0), gaps.counts > 0)
            regression = Regression(places, alone, np.eye(len(inputs))[None, places])
            regression.mode[:, 0] = np.log(counts[level] / counts[self.order[0]])
            self.regressions.append(regression)
            self.consulted.append(consulted)
            self.alone &= alone[:, 0]

    def draw(self, table: Completed, rows: np.ndarray, weigh: Weigh, rng: np.random.Generator) -> np.ndarray:
        """A code for each gap, from the model of `rows` times the likelihood of the outcome."""
        codes, n_gaps = table.states[self.name], self.gaps.counts.sum()
        chances = weigh(np.arange(n_gaps), np.tile(self.order, (n_gaps, 1)))
        utility = np.log(chances + 1e-320) + rng.gumbel(size=chances.shape)
        for position, (regression, consulted) in enumerate(
            zip(self.regressions, self.consulted, strict=True), 1
        ):
            has_level = codes == self.order[position]
            either = rows & (has_level | (codes == self.order[0])) & consulted[self.study]
            batches = Batches.of(either, self.study, len(consulted))
            coefficients = regression.draw(table.x, batches, Bernoulli(has_level, self.study), rng)
            utility[:, position] += self.gaps.predict(table.x, coefficients)
        return self.order[utility.argmax(axis=1)]
