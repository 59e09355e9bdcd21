"""The model that is reported and saved: one equation, or one for each group of studies."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ipdma.analysis.contrasts import Effects, readable_effects
from ipdma.analysis.result import Result
from ipdma.analysis.varying import fit_varying
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN, Roster, with_status
from ipdma.errors import FitError
from ipdma.parallel import map_tasks
from ipdma.stats.likelihood import StudyLikelihood
from ipdma.stats.mixed import needs_diagonal
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.scales import z_quantile
from ipdma.stats.variants import GlobalFit, Structure, combine_global_fits, fit_estimable, shrink
from ipdma.stats.varying import VaryingModel


@dataclass(frozen=True, repr=False)
class FinalModel(Result):
    table: pd.DataFrame
    """group, term, estimate, se, lower, upper, tau, status."""
    by_effect: pd.DataFrame
    """The same for each of `effects`."""
    effects: Effects
    by_study: pd.DataFrame
    """study, term, estimate, status: the coefficients for each setting that was included."""
    fits: Mapping[str, GlobalFit]
    by_group: Mapping[str, Equation]
    varying: Mapping[str, VaryingModel]
    """For each group, the model that the intervals come from."""
    groups: Mapping[str, np.ndarray]
    separate_by: str | None
    structure: Structure
    shrinkage: float
    coding: Coding
    roster: Roster
    endpoint: Endpoint
    level: float
    classical_intervals: bool
    others: tuple["FinalModel", ...] = ()
    """The same terms, fitted for each further horizon."""

    def equations(self) -> list[Equation]:
        known = self.by_study.dropna(subset="estimate").groupby("study", sort=False)["estimate"].agg(tuple)
        equations = []
        for group, equation in self.by_group.items():
            members = np.array(self.roster.studies)[self.groups[group]]
            about = {
                "group": group,
                "horizon": self.endpoint.predicted_at,
                "variant": self.structure.variant,
                "by_study": known[known.index.isin(members)].to_dict(),
            }
            equations.append(equation.model_copy(update=about))
        return equations + [equation for other in self.others for equation in other.equations()]


def equation_of(fit: GlobalFit, varying: VaryingModel, level: float, classical: bool) -> Equation:
    """With the interval for a new setting, which allows every effect to vary unless it is `classical`."""
    k = varying.heterogeneity.n_informing(np.eye(len(fit.coefficients))[0])
    predictive = None if classical else varying.predictive(fit.coefficients, k, level)
    return Equation(
        coefficients=fit.coefficients.tolist(),
        covariance=fit.covariance.tolist(),
        between=fit.between.tolist(),
        predictive=None if predictive is None else predictive.tolist(),
        n_studies=k,
    )


def for_group(structure: Structure, members: np.ndarray, coding: Coding) -> Structure:
    """T is diagonal unless the group's studies outnumber the coefficients."""
    return replace(structure, diagonal=needs_diagonal(members.sum(), len(coding.names)))


def fit_final_model(
    cohort: Cohort,
    structure: Structure,
    separate_by: str | None = None,
    shrinkage: float = 1,
    level: float = 0.95,
    horizons: Sequence[float] = (),
) -> FinalModel:
    """Each of `horizons` gets its own fit, since effects may fade. One that is too scarce for the variant
    gets common effects."""

    def at_horizon(horizon: float) -> FinalModel:
        own = cohort.predicting(cohort.endpoint.at_horizon(horizon))
        try:
            if own.roster.predicted_events.sum() < FEW_EVENTS:
                raise FitError("Too few events occur by then.")
            with suppress(FitError):
                return _fit_model(own, structure, separate_by, shrinkage, level)
            simpler = replace(structure, variant="common_effect", within_studies=True)
            return _fit_model(own, simpler, separate_by, shrinkage, level)
        except FitError as error:
            cause = str(error).split(". ")[0].rstrip(".")
            raise FitError(
                f"There is no model for a horizon of {horizon:g}. {cause}. Take it out of `horizons`."
            ) from None

    model = _fit_model(cohort, structure, separate_by, shrinkage, level)
    return replace(
        model, others=tuple(map(at_horizon, sorted(set(horizons) - {cohort.endpoint.predicted_at})))
    )


def _fit_model(
    cohort: Cohort, structure: Structure, separate_by: str | None, shrinkage: float, level: float
) -> FinalModel:
    groups, coding, roster = cohort.groups(separate_by), cohort.coding, cohort.roster
    for group, members in groups.items():
        events, n = roster.predicted_events[members].sum(), roster.n[members].sum()
        if separate_by and (roster.case_control | ~members).all():
            raise FitError(
                f"The studies whose '{separate_by}' is '{group}' are all case-control samples, which give no "
                "baseline risk. Merge them with another group, or remove model.separate_by."
            )
        if separate_by and events in (0, n):
            raise FitError(
                f"The studies whose '{separate_by}' is '{group}' have too few events, or non-events, for a "
                "model of their own. Merge them with another group, or remove model.separate_by."
            )

    def fit_imputation(number: int) -> dict[str, GlobalFit]:
        likelihood = cohort.sample(number).likelihood()
        fits = {}
        for group, members in groups.items():
            try:
                fits[group] = _fit_group(
                    likelihood.only(members), for_group(structure, members, coding), shrinkage
                )
            except FitError as error:
                if not separate_by:
                    raise
                raise FitError(f"Among the studies whose '{separate_by}' is '{group}': {error}") from None
        return fits

    imputed = map_tasks(fit_imputation, range(cohort.n_imputations), "imputations")
    fits = {group: combine_global_fits([one[group] for one in imputed]) for group in groups}
    varying = {group: fit_varying(cohort.only(members), coding) for group, members in groups.items()}

    def rows_for(effects: Effects) -> pd.DataFrame:
        parts = {group: _coefficient_rows(fits[group], varying[group], effects, level) for group in groups}
        return pd.concat(parts, names=["group"]).reset_index("group").reset_index(drop=True)

    table, effects = rows_for(Effects.of_terms(coding)), readable_effects(cohort)
    estimates = np.empty((len(roster.studies), len(coding.names)))
    for group, members in groups.items():
        estimates[members] = fits[group].by_study
    estimates[roster.case_control] = np.nan
    names = {"study": np.repeat(roster.studies, len(coding.names)), "term": coding.names * len(estimates)}
    return FinalModel(
        table=table,
        by_effect=table if effects.are_terms else rows_for(effects),
        effects=effects,
        by_study=with_status(pd.DataFrame(names | {"estimate": estimates.ravel()})),
        fits=fits,
        by_group={g: equation_of(fits[g], varying[g], level, cohort.classical_intervals) for g in groups},
        varying=varying,
        groups=groups,
        separate_by=separate_by,
        structure=structure,
        shrinkage=shrinkage,
        coding=coding,
        roster=roster,
        endpoint=cohort.endpoint,
        level=level,
        classical_intervals=cohort.classical_intervals,
    )


def saved_model(cohort: Cohort, model: FinalModel, level: float = 0.95) -> SavedModel:
    """What `model.json` holds."""
    return model_of(cohort, model.coding, model.equations(), cohort.studies, level, model.separate_by)


def _coefficient_rows(fit: GlobalFit, varying: VaryingModel, effects: Effects, level: float) -> pd.DataFrame:
    """A variant's own interval holds only if it is right about what varies, which the data seldom settle."""
    rows = []
    for effect in effects.rows:
        weights = effect.weights
        if weights[list(fit.dropped)].any():
            rows.append({"term": effect.name, "status": NOT_ESTIMABLE})
            continue
        estimate = weights @ fit.coefficients
        se, tau = np.sqrt([weights @ fit.covariance @ weights, max(weights @ fit.between @ weights, 0)])
        allowing, reach = varying.heterogeneity.pooled(weights, level, classical=True), z_quantile(level) * se
        limits = {
            "lower": np.fmin(estimate - reach, allowing.lower),
            "upper": np.fmax(estimate + reach, allowing.upper),
        }
        rows.append(
            {"term": effect.name, "estimate": estimate, "se": se, **limits, "tau": tau, "status": SHOWN}
        )
    return pd.DataFrame(rows, columns=["term", "estimate", "se", "lower", "upper", "tau", "status"])


def _fit_group(likelihood: StudyLikelihood, structure: Structure, shrinkage: float) -> GlobalFit:
    fit = shrink(likelihood, structure, fit_estimable(likelihood, structure), shrinkage)
    if structure.variant != "single_fit":
        return fit
    # A single fit assumes that settings never differ, but an interval for a new one must allow that they do.
    varying = fit_estimable(likelihood, replace(structure, variant="common_effect"))
    covariance = fit.covariance.copy()
    covariance[0, 0] = max(covariance[0, 0], varying.covariance[0, 0])
    return replace(fit, covariance=covariance, between=varying.between)
