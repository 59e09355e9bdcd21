"""The model that is reported and saved: one equation, or one for each group of studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from ipdma.analysis.effects import fit_studies
from ipdma.analysis.global_model import FEWEST_FOR_RANDOM_EFFECTS
from ipdma.analysis.result import Result
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN, Roster
from ipdma.errors import FitError
from ipdma.parallel import map_tasks
from ipdma.stats.fit import Fit
from ipdma.stats.likelihood import StudyLikelihood
from ipdma.stats.meta import pool
from ipdma.stats.mixed import needs_diagonal
from ipdma.stats.scales import t_quantile, z_quantile
from ipdma.stats.variants import GlobalFit, Structure, combine_global_fits, fit_estimable, shrink


@dataclass(frozen=True, repr=False)
class FinalModel(Result):
    table: pd.DataFrame
    """group, term, estimate, se, lower, upper, tau, status."""
    fits: Mapping[str, GlobalFit]
    groups: Mapping[str, np.ndarray]
    separate_by: str | None
    structure: Structure
    shrinkage: float
    coding: Coding
    roster: Roster
    horizon: float | None

    def equations(self) -> list[Equation]:
        equations = []
        for group, fit in self.fits.items():
            members = self.groups[group]
            studies = zip(
                np.array(self.roster.studies)[members],
                fit.by_study,
                self.roster.protected[members],
                strict=True,
            )
            equation = Equation(
                group=group,
                horizon=self.horizon,
                variant=self.structure.variant,
                coefficients=fit.coefficients.tolist(),
                covariance=fit.covariance.tolist(),
                between=fit.between.tolist(),
                n_studies=int(members.sum()),
                by_study={str(study): own.tolist() for study, own, hidden in studies if not hidden},
            )
            equations.append(equation)
        return equations


def for_group(structure: Structure, members: np.ndarray, coding: Coding) -> Structure:
    """T is diagonal unless the group's studies outnumber the coefficients."""
    return replace(structure, diagonal=needs_diagonal(members.sum(), len(coding.names)))


def fit_final_model(
    cohort: Cohort,
    structure: Structure,
    separate_by: str | None = None,
    shrinkage: float = 1,
    level: float = 0.95,
) -> FinalModel:
    groups, coding, roster = cohort.groups(separate_by), cohort.coding, cohort.roster
    for group, members in groups.items():
        events, n = roster.predicted_events[members].sum(), roster.n[members].sum()
        if separate_by and min(events, n - events) < max(roster.min_cell_count, 1):
            raise FitError(
                f"The studies whose '{separate_by}' is '{group}' have too few events, or non-events, for a "
                "model of their own. Merge them with another group, or remove model.separate_by."
            )

    def fit_imputation(number: int) -> dict[str, GlobalFit]:
        likelihood = cohort.sample(number).likelihood()
        return {
            group: _fit_group(likelihood.only(members), for_group(structure, members, coding), shrinkage)
            for group, members in groups.items()
        }

    imputed = map_tasks(fit_imputation, range(cohort.n_imputations), "imputations")
    fits = {group: combine_global_fits([one[group] for one in imputed]) for group in groups}
    assumed = structure.variant == "common_effect" and len(cohort.studies) < FEWEST_FOR_RANDOM_EFFECTS
    own_fits = fit_studies(cohort).fits if assumed else ()
    parts = []
    for group, members in groups.items():
        least_reach = shrinkage * _two_stage_reach(list(compress(own_fits, members)), level) if assumed else 0
        parts.append(
            _coefficient_rows(fits[group], coding, members.sum(), level, least_reach).assign(group=group)
        )
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "group", table.pop("group"))
    return FinalModel(
        table, fits, groups, separate_by, structure, shrinkage, coding, cohort.roster, cohort.endpoint.horizon
    )


def saved_model(
    cohort: Cohort, model: FinalModel, level: float = 0.95, other_horizons: Sequence[Equation] = ()
) -> SavedModel:
    """What `model.json` holds."""
    equations = [*model.equations(), *other_horizons]
    return model_of(cohort, model.coding, equations, cohort.studies, level, model.separate_by)


def _two_stage_reach(fits: list[Fit], level: float) -> np.ndarray:
    """Half of each coefficient's random-effects interval.

    So few studies cannot test that effects are common. Where they are not, Wald intervals are too narrow.
    """
    by_term = np.array([(fit.estimate, fit.se) for fit in fits]).transpose(2, 1, 0)
    return np.array(
        [one.upper - one.estimate for one in (pool(values, ses, level) for values, ses in by_term)]
    )


def _coefficient_rows(
    fit: GlobalFit, coding: Coding, k: int, level: float, least_reach: np.ndarray | float
) -> pd.DataFrame:
    estimated = ~np.isin(np.arange(len(coding.names)), fit.dropped)
    estimate, se, tau = fit.coefficients, np.diag(fit.covariance) ** 0.5, np.diag(fit.between) ** 0.5
    # The mean of a coefficient that varies is estimated from k studies, however large they are.
    reach = np.fmax(se * np.where(tau > 0, t_quantile(level, k - 1), z_quantile(level)), least_reach)
    values = {
        "estimate": estimate,
        "se": se,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "tau": tau,
    }
    shown = {name: np.where(estimated, column, np.nan) for name, column in values.items()}
    return pd.DataFrame({"term": coding.names, **shown, "status": np.where(estimated, SHOWN, NOT_ESTIMABLE)})


def _fit_group(likelihood: StudyLikelihood, structure: Structure, shrinkage: float) -> GlobalFit:
    fit = shrink(likelihood, structure, fit_estimable(likelihood, structure), shrinkage)
    if structure.variant != "single_fit":
        return fit
    # A single fit assumes that settings never differ, but an interval for a new one must allow that they do.
    varying = fit_estimable(likelihood, replace(structure, variant="common_effect"))
    covariance = fit.covariance.copy()
    covariance[0, 0] = max(covariance[0, 0], varying.covariance[0, 0])
    return replace(fit, covariance=covariance, between=varying.between)
