"""The model in which every coefficient may vary, fitted to a cohort. Honest intervals come from it."""

from dataclasses import replace

import numpy as np

from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.errors import FitError
from ipdma.parallel import map_tasks
from ipdma.stats.fixed import UnestimableTerm
from ipdma.stats.likelihood import Expansion, StudyLikelihood
from ipdma.stats.varying import Modes, VaryingModel


def unmeasured_terms(cohort: Cohort, coding: Coding) -> np.ndarray:
    """Studies by coefficients: those of a predictor that the study never measured."""
    with_intercept = [(), *(term.columns for term in coding.terms)]
    return ~np.column_stack([cohort.fully_measured(columns) for columns in with_intercept])


def fit_varying(
    cohort: Cohort, coding: Coding, held: np.ndarray | None = None, indices: np.ndarray | None = None
) -> VaryingModel:
    """A term that these studies cannot estimate stays at its value in `held`, or else at 0.

    With `indices`, which are terms by columns, the coefficients are those of these sums of terms.
    """

    def likelihood(number: int) -> StudyLikelihood:
        sample = cohort.sample(number, coding)
        return (sample if indices is None else replace(sample, x=sample.x @ indices)).likelihood()

    first = likelihood(0)
    kept = np.ones(first.shape[1], bool)

    def of_kept(whole: StudyLikelihood) -> StudyLikelihood:
        if kept.all():
            return whole
        return whole.reduce(np.eye(len(kept))[:, kept], None if held is None else held * ~kept)

    while True:
        try:
            modes = Modes.of(of_kept(first))
            break
        except UnestimableTerm as error:
            if error.term >= kept.sum():
                raise FitError("The studies hold too few events to allow for their case mix.") from None
            kept[np.flatnonzero(kept)[error.term]] = False

    def expand(number: int) -> Expansion:
        return modes.expand(of_kept(likelihood(number) if number else first))

    imputed = map_tasks(expand, range(cohort.n_imputations), "imputations")
    unmeasured = unmeasured_terms(cohort, coding) if indices is None else np.zeros(first.shape, bool)
    return VaryingModel.of(modes, imputed, unmeasured[:, kept], np.eye(len(kept))[:, kept])
