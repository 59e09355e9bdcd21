"""What updating, stacking and added markers share: fit a recipe, cross-validate it and save it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ipdma.analysis.global_model import FEWEST_FOR_RANDOM_EFFECTS
from ipdma.analysis.performance import Validated
from ipdma.analysis.validation.performance import validate
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.errors import FitError
from ipdma.parallel import generator, map_tasks
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.updating import Recipe, deal_folds
from ipdma.stats.variants import GlobalFit, Structure, combine_global_fits


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Gives each participant the coefficients that were estimated without their fold."""

    coding: Coding
    coefficients: np.ndarray
    """Folds by terms."""
    fold: pd.Series = field(repr=False)
    """Indexed like the cohort's frame."""

    def linear_predictor(self, cohort: Cohort, frame: pd.DataFrame) -> np.ndarray:
        x, fold = self.coding.matrix(frame), self.fold.loc[frame.index].to_numpy()
        return (x * self.coefficients[fold]).sum(axis=1).round(10)


@dataclass(frozen=True)
class Refit:
    fit: GlobalFit
    """Of the recipe's own parameters."""
    equation: Equation
    validated: Validated
    """Cross-validated."""
    n_folds: int
    across_studies: bool
    """Whether the folds are groups of whole studies."""


def structure_of(cohort: Cohort) -> Structure:
    return Structure("common_effect", per_study_intercepts=len(cohort.studies) < FEWEST_FOR_RANDOM_EFFECTS)


def require_events(cohort: Cohort) -> None:
    roster, fewest = cohort.roster, max(FEW_EVENTS, cohort.min_cell_count)
    events = roster.predicted_events.sum()
    if min(events, roster.n.sum() - events) < fewest or roster.protected.all():
        raise FitError("Its studies hold too few events or non-events.")


def refit(
    cohort: Cohort, name: str, coding: Coding, recipe: Recipe, most_folds: int, seed: int, level: float
) -> Refit:
    """In the analysed participants. A fold's coefficients are averaged over the imputations."""
    require_events(cohort)
    structure, (fold, across_studies) = structure_of(cohort), _folds(cohort, most_folds, seed)
    n_folds = int(fold.max()) + 1

    def fit_imputation(number: int) -> list[GlobalFit]:
        sample, fits = cohort.sample(number, coding), []
        for held_out in range(n_folds + 1):
            training = sample.take(fold != held_out)
            present = np.bincount(training.study, minlength=sample.n_studies) > 0
            fits.append(recipe.fit(training if present.all() else training.only(present), structure))
        return fits

    imputed = map_tasks(fit_imputation, range(cohort.n_imputations), "updating")
    *in_folds, fit = map(combine_global_fits, zip(*imputed, strict=True))
    coefficients = np.array([recipe.coefficients(one.coefficients) for one in in_folds])
    scorer = HeldOut(coding, coefficients, pd.Series(fold, cohort.frame.index[cohort.analysed]))
    k, basis = len(cohort.studies), recipe.basis
    equation = Equation(
        horizon=cohort.endpoint.horizon,
        coefficients=recipe.coefficients(fit.coefficients).tolist(),
        covariance=(basis @ fit.covariance @ basis.T).tolist(),
        between=(basis @ fit.between @ basis.T).tolist() if k > 1 else None,
        n_studies=k,
    )
    return Refit(
        fit, equation, validate(cohort, name, scorer, cohort.analysed, level), n_folds, across_studies
    )


def folds_within_studies(cohort: Cohort, folds: int, seed: int) -> np.ndarray:
    event = cohort.outcome(cohort.imputation(0)).event
    return deal_folds(event, cohort.study_index, folds, generator(seed, "updating folds"))


def _folds(cohort: Cohort, most: int, seed: int) -> tuple[np.ndarray, bool]:
    """Whole studies, dealt out by their events, unless leaving some out would leave too few events."""
    roster = cohort.roster
    of_study = np.argsort(np.lexsort((np.array(roster.studies), -roster.n, -roster.rarer))) % most
    if roster.rarer.sum() - np.bincount(of_study, roster.rarer).max() >= FEW_EVENTS:
        return of_study[cohort.study_index], True
    return folds_within_studies(cohort, most, seed), False
