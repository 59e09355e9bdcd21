"""All imputations as one weighted data set."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.cohort import Cohort
from ipdma.errors import DataError
from ipdma.stats.outcome import Outcome

# Rows times working columns. At this size, selection needs about 4 GB.
MAX_CELLS = 80_000_000
# Repeats within a study of n inflate the effects by 1 / n, which would pass for overfitting.
SMALL_STUDY, FEWEST_DRAWN_WHOLE = 100, 10


@dataclass(frozen=True, eq=False)
class Stack:
    """A participant with an imputed value has a row of weight 1/m per imputation. The others have one.

    Participants are in an order of their own values, so that the order of the data changes no random draw.
    """

    frame: pd.DataFrame
    outcome: Outcome
    study: np.ndarray
    copies: np.ndarray
    """Each participant's number of rows."""
    observed_share: dict[str, float]

    @classmethod
    def of(cls, cohort: Cohort, working_columns: int) -> "Stack":
        columns = [*cohort.predictors, *cohort.endpoint.all_columns]
        observed = cohort.frame.loc[cohort.analysed, columns]
        gaps = observed.isna()
        imputed = gaps.any(axis=1).to_numpy()
        n, n_imputed, m = len(observed), int(imputed.sum()), cohort.n_imputations
        if (rows := n + (m - 1) * n_imputed) * working_columns > MAX_CELLS:
            raise DataError(
                f"Selection and the bootstrap hold all imputations at once. Here that is {rows:,} rows, and "
                f"with these candidates the limit is {MAX_CELLS // working_columns:,}. Use fewer candidates "
                "or `missing.imputations`, or prespecify the model."
            )
        study = np.argsort(np.argsort(cohort.studies))[cohort.study_index]
        keys = [one.cat.codes if one.dtype == "category" else one for _, one in observed.items()]
        order = np.lexsort([*keys, study])
        copies = np.where(imputed, m, 1)[order]
        source = np.repeat(order, copies)
        number = np.arange(rows) - np.repeat(np.cumsum(copies) - copies, copies)
        parts = [frame[columns][imputed | (at == 0)] for at, frame in enumerate(cohort.completed())]
        later = n + (number - 1) * n_imputed + (np.cumsum(imputed) - 1)[source]
        frame = pd.concat(parts).iloc[np.where(number == 0, source, later)]
        shares = (1 - gaps.mean()).to_dict()
        return cls(frame.reset_index(drop=True), cohort.outcome(frame), study[source], copies, shares)

    @property
    def n(self) -> int:
        return len(self.copies)

    def imputation(self, number: int) -> np.ndarray:
        """Each participant's row in that imputation."""
        return np.cumsum(self.copies) - self.copies + number % self.copies

    def weights(self, counts: np.ndarray) -> np.ndarray:
        """Of the rows, when each participant is drawn so many times."""
        return np.repeat(counts / self.copies, self.copies)

    @property
    def drawn_whole(self) -> np.ndarray:
        """The numbers of the small studies, if there are enough of them to draw among."""
        small = np.flatnonzero(np.bincount(self.study[self.imputation(0)]) < SMALL_STUDY)
        return small if len(small) >= FEWEST_DRAWN_WHOLE else small[:0]

    def resample(self, rng: np.random.Generator) -> np.ndarray:
        """How often each participant is drawn: within their study or, if that is `drawn_whole`, with it."""
        study, whole = self.study[self.imputation(0)], self.drawn_whole
        sizes = np.bincount(study)
        draws = (np.cumsum(sizes) - sizes)[study] + (rng.random(self.n) * sizes[study]).astype(np.intp)
        of_study = np.bincount(rng.choice(whole, len(whole)), minlength=len(sizes))
        return np.where(np.isin(study, whole), of_study[study], np.bincount(draws, minlength=self.n))

    def folds(self, counts: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
        """Each row's fold, balanced over outcomes and studies. No participant is on both sides of a split."""
        rows = self.imputation(0)
        # A resample's folds must be even in their repeats too. Uneven numbers of events would inflate the
        # deviance's standard error, and so the penalty.
        order = np.lexsort(
            [rng.random(self.n), self.study[rows], counts, self.outcome.event[rows], counts == 0]
        )
        return np.repeat(np.argsort(order) % number, self.copies)
