"""What updating, stacking and added markers share: fit a recipe, cross-validate it and save it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ipdma.analysis.final_model import equation_of
from ipdma.analysis.global_model import suits_intercept_per_study
from ipdma.analysis.performance import Validated
from ipdma.analysis.validation.performance import validate
from ipdma.analysis.varying import fit_varying
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.errors import FitError
from ipdma.parallel import generator, map_tasks
from ipdma.stats.meta import Pooled
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.updating import Recipe, deal_folds
from ipdma.stats.variants import NEGLIGIBLE_SHIFT, GlobalFit, Structure, combine_global_fits, mapped, shifts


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
    coding: Coding
    recipe: Recipe
    validated: Validated
    """Cross-validated."""
    n_folds: int
    across_studies: bool
    """Whether the folds are groups of whole studies."""

    @property
    def n_studies(self) -> int:
        return len(self.validated.performance.roster.studies)

    def equation(self, cohort: Cohort) -> Equation:
        """In the cohort that it was fitted to."""
        coefficients = self.recipe.coefficients(self.fit.coefficients)
        fit = replace(mapped(self.fit, self.recipe.basis), coefficients=coefficients)
        varying = fit_varying(cohort, self.coding, held=coefficients)
        equation = equation_of(fit, varying, self.validated.performance.level, cohort.classical_intervals)
        between = equation.between if len(cohort.studies) > 1 else None
        return equation.model_copy(update={"horizon": cohort.endpoint.predicted_at, "between": between})

    def pooled_weights(self, cohort: Cohort) -> list[Pooled]:
        """The recipe's own parameters, if each may vary between studies."""
        model = fit_varying(cohort, self.coding, indices=self.recipe.basis).heterogeneity
        level = self.validated.performance.level
        return [model.pooled(row, level, cohort.classical_intervals) for row in np.eye(len(model.mean))]


def structure_of(cohort: Cohort) -> Structure:
    return Structure("common_effect", per_study_intercepts=suits_intercept_per_study(cohort))


def require_events(cohort: Cohort) -> None:
    roster = cohort.roster
    events = roster.predicted_events.sum()
    if min(events, roster.n.sum() - events) < FEW_EVENTS:
        raise FitError("Its studies hold too few events or non-events.")
    if roster.case_control.all():
        raise FitError("Its studies are all case-control samples, which give no baseline risk.")


def refit(
    cohort: Cohort, name: str, coding: Coding, recipe: Recipe, most_folds: int, seed: int, level: float
) -> Refit:
    """In the analysed participants. A fold's coefficients are averaged over the imputations."""
    require_events(cohort)
    structure = _unconfounded(cohort, coding, recipe)
    fold, across_studies = _folds(cohort, most_folds, seed)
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
    validated = validate(cohort, name, scorer, cohort.analysed, level)
    return Refit(fit, coding, recipe, validated, n_folds, across_studies)


def folds_within_studies(cohort: Cohort, folds: int, seed: int) -> np.ndarray:
    event = cohort.outcome(cohort.imputation(0)).event
    return deal_folds(event, cohort.study_index, folds, generator(seed, "updating folds"))


def _unconfounded(cohort: Cohort, coding: Coding, recipe: Recipe) -> Structure:
    """With effects from within studies, if differences between studies would move them."""
    across = structure_of(cohort)
    if across.per_study_intercepts:
        return across
    within, sample = replace(across, within_studies=True), cohort.sample(0, coding)
    if cohort.endpoint.is_censored:
        return within
    moved = shifts(recipe.fit(sample, across), recipe.fit(sample, within), np.eye(recipe.basis.shape[1])[1:])
    return within if (moved > NEGLIGIBLE_SHIFT).any() else across


def _folds(cohort: Cohort, most: int, seed: int) -> tuple[np.ndarray, bool]:
    """Whole studies, dealt out by their events, unless leaving some out would leave too few events."""
    roster = cohort.roster
    of_study = np.argsort(np.lexsort((np.array(roster.studies), -roster.n, -roster.rarer))) % most
    in_cohorts = roster.rarer * ~roster.case_control
    if in_cohorts.sum() - np.bincount(of_study, in_cohorts).max() >= FEW_EVENTS:
        return of_study[cohort.study_index], True
    return folds_within_studies(cohort, most, seed), False
