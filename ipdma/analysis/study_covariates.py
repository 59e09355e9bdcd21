"""Do characteristics of the studies explain why baseline risk and effects vary?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.final_model import FinalModel, fit_final_model
from ipdma.analysis.global_model import FEWEST_FOR_RANDOM_EFFECTS
from ipdma.analysis.performance import ENOUGH_EVENTS
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.errors import FitError
from ipdma.parallel import map_tasks
from ipdma.stats.fixed import fit_single, fit_within
from ipdma.stats.mixed import MixedFit, fit_mixed
from ipdma.stats.rubin import combine_vectors
from ipdma.stats.scales import t_quantile
from ipdma.stats.variants import Structure, index_basis

MOST_GROUPS = 4
PARTS = ("intercept", "slope")
EFFECT_COLUMNS = ["covariate", "contrast", "part", "estimate", "se", "lower", "upper"]
REMAINING_COLUMNS = ["covariate", "n_studies", "part", "tau_before", "tau_after"]


@dataclass(frozen=True, repr=False)
class CovariateEffects(Result):
    table: pd.DataFrame
    """`EFFECT_COLUMNS`: the change in the rank-1 model's intercept or slope for each contrast."""
    remaining: pd.DataFrame
    """`REMAINING_COLUMNS`: the between-study SD without and with the covariate, in the same studies."""
    skipped: dict[str, str]
    """The reason for each covariate that could not be examined."""
    n_studies: int
    level: float


@dataclass(frozen=True)
class _Design:
    known: np.ndarray
    """The studies that have a value."""
    columns: np.ndarray
    contrasts: list[str]


def explain_heterogeneity(
    cohort: Cohort, covariates: Sequence[str], structure: Structure, level: float = 0.95
) -> CovariateEffects:
    """Add each covariate in turn to the intercept and to the slope of the rank-1 model."""
    designs, skipped = {}, {}
    for name in covariates:
        design = _design(cohort.study_facts.loc[list(cohort.studies), name])
        if not design.contrasts:
            skipped[name] = "it is the same in every study"
        elif design.known.sum() < max(FEWEST_FOR_RANDOM_EFFECTS, len(design.contrasts) + 3):
            skipped[name] = "there are too few studies"
        elif not cohort.coding.terms:
            skipped[name] = "the model has no predictor"
        else:
            designs[name] = design

    def fit_imputation(number: int) -> dict[str, tuple[MixedFit, MixedFit]]:
        likelihood, fits = cohort.sample(number).likelihood(), {}
        fixed = (fit_single if structure.index_from_single_fit else fit_within)(likelihood)
        line = likelihood.reduce(index_basis(fixed.by_study[0]))
        for name, design in designs.items():
            known = line.only(design.known)
            with_ones = np.column_stack([np.ones(len(design.columns)), design.columns])
            try:
                fits[name] = (
                    fit_mixed(known, 2),
                    fit_mixed(known.reduce(np.kron(with_ones[:, None], np.eye(2))), 2),
                )
            except FitError:
                continue
        return fits

    imputed = map_tasks(fit_imputation, range(cohort.n_imputations), "imputations") if designs else []
    effects, remaining = [], []
    for name, design in designs.items():
        if not all(name in fits for fits in imputed):
            skipped[name] = "its model did not converge"
            continue
        before, after = zip(*(fits[name] for fits in imputed), strict=True)
        mean, covariance = combine_vectors(
            np.array([f.mean for f in after]), np.array([f.covariance for f in after])
        )
        k = int(design.known.sum())
        t = t_quantile(level, k - len(design.contrasts) - 1)
        labels = [(contrast, part) for contrast in design.contrasts for part in PARTS]
        for label, estimate, se in zip(labels, mean[2:], np.sqrt(np.diag(covariance))[2:], strict=True):
            effects.append((name, *label, estimate, se, estimate - t * se, estimate + t * se))
        taus = (
            np.sqrt(np.mean([np.diag(fit.between)[:2] for fit in fits], axis=0)) for fits in (before, after)
        )
        remaining += [(name, k, *row) for row in zip(PARTS, *taus, strict=True)]
    tables = pd.DataFrame(effects, columns=EFFECT_COLUMNS), pd.DataFrame(remaining, columns=REMAINING_COLUMNS)
    return CovariateEffects(*tables, skipped, len(cohort.studies), level)


def separate_models(
    cohort: Cohort, covariates: Sequence[str], final: FinalModel, level: float = 0.95
) -> FinalModel | None:
    """The final model if it is separate by group, or else a split by the first covariate that allows one."""
    if final.separate_by:
        return final
    for name in covariates:
        values = cohort.study_facts.loc[list(cohort.studies), name]
        sizes = values.value_counts().loc[lambda counts: counts > 0]
        in_cohorts = cohort.roster.rarer * ~cohort.roster.case_control
        events = pd.Series(in_cohorts, values.index).groupby(values, observed=True).sum()
        if (
            values.notna().all()
            and 1 < len(sizes) <= MOST_GROUPS
            and sizes.min() > 1
            and events.min() >= ENOUGH_EVENTS
        ):
            return fit_final_model(cohort, final.structure, name, final.shrinkage, level)
    return None


def _design(values: pd.Series) -> _Design:
    known, present = values.notna().to_numpy(), values.dropna()
    if pd.api.types.is_numeric_dtype(present) and present.nunique() > 1:
        # A power of ten near the spread keeps the effect's printed digits useful.
        per = 10.0 ** np.round(np.log10(present.std()))
        per = 1 if 0.2 < present.std() < 5 else per
        return _Design(known, (present - present.mean()).to_numpy(float)[:, None] / per, [f"per {per:g}"])
    reference, *others = list(present.value_counts().loc[lambda counts: counts > 0].index) or [None]
    columns = np.array([(present == level).to_numpy(float) for level in others]).T
    return _Design(known, columns, [f"{level} against {reference}" for level in others])
