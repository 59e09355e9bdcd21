"""Do baseline risk and predictor effects vary between studies?"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from ipdma.analysis.contrasts import Effects, readable_effects
from ipdma.analysis.result import Result
from ipdma.analysis.varying import fit_varying, unmeasured_terms
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN, Roster, with_status
from ipdma.errors import FitError
from ipdma.parallel import map_tasks
from ipdma.stats.fit import Fit, find_aliases
from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.likelihood import NormalLikelihood
from ipdma.stats.meta import Pooled, pool
from ipdma.stats.mixed import fit_mixed, needs_diagonal
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.rubin import combine_fits
from ipdma.stats.scales import t_quantile, z_quantile

# Each study's estimates are off by about coefficients / events, which pooling does not average out. So the
# bias, in standard errors, grows as coefficients × studies / √events. Up to here it is under a third of one.
MOST_TWO_STAGE_BIAS = 3.0
ALPHA = 0.05
# Even Firth's estimate says nothing if its standard error is this many times the most precise study's.
UNSTABLE, UNSTABLE_ERROR = "unstable", 20


@dataclass(frozen=True, repr=False)
class StudyFits(Result):
    table: pd.DataFrame
    """study, term, estimate, se, status, and whether the fit is `firth`'s."""
    by_effect: pd.DataFrame
    """The same for each of `effects`."""
    effects: Effects
    fits: tuple[Fit, ...]
    one_stage: Heterogeneity | None
    """What stands in for pooling these fits, where the studies are too small for that."""
    coding: Coding
    roster: Roster
    n_imputations: int
    endpoint: Endpoint
    classical_intervals: bool
    together: pd.DataFrame | None = None
    """Once protected: rows like `by_effect` for the withheld studies as one sample."""

    @property
    def by_firth(self) -> np.ndarray:
        return np.array([fit.firth for fit in self.fits])

    @property
    def informative(self) -> np.ndarray:
        return np.array([fit.information().any() for fit in self.fits])


@dataclass(frozen=True, repr=False)
class PooledCoefficients(Result):
    table: pd.DataFrame
    """term, estimate, se, lower, upper, tau, i2, pi_lower, pi_upper, n_studies, status."""
    by_effect: pd.DataFrame
    """The same for each of the readable effects."""
    heterogeneity: Heterogeneity | None
    """None if no study can estimate anything."""
    diagonal: bool
    level: float

    @property
    def pooled(self) -> list[Pooled]:
        """The rows of `by_effect`."""
        return [Pooled.of_row(row) for row in self.by_effect.to_dict("records")]


@dataclass(frozen=True)
class CompleteCases:
    pooled: PooledCoefficients | None
    """None if they are too few."""
    share: float
    """Of the analysed participants."""
    roster: Roster


def fit_studies(
    cohort: Cohort,
    coding: Coding | None = None,
    one_stage: bool | None = None,
    effects: Effects | None = None,
) -> StudyFits:
    """The model in each study alone. A study gives no coefficient for a predictor that it never measured.

    By default the studies' sizes decide whether they are to be pooled in `one_stage`.
    """
    coding = coding or cohort.coding

    def fit_imputation(number: int) -> list[Fit]:
        sample = cohort.sample(number, coding)
        return [sample.outcome.take(rows).fit(sample.x[rows]) for rows in sample.study_rows()]

    imputed = map_tasks(fit_imputation, range(cohort.n_imputations), "imputations")
    by_study = zip(zip(*imputed, strict=True), unmeasured_terms(cohort, coding), strict=True)
    fits = tuple(_combine_imputations(copies, terms) for copies, terms in by_study)
    effects = effects or readable_effects(cohort, coding)
    if one_stage is None:
        k, p = len(cohort.roster.studies), len(coding.names)
        # A diagonal T is far from right for a curve's terms, which are nearly collinear.
        one_stage = needs_one_stage(cohort.roster, p) or (needs_diagonal(k, p) and not effects.are_terms)
    table = _study_table(fits, Effects.of_terms(coding), cohort.roster)
    return StudyFits(
        table=table,
        by_effect=table if effects.are_terms else _study_table(fits, effects, cohort.roster),
        effects=effects,
        fits=fits,
        one_stage=fit_varying(cohort, coding).heterogeneity if one_stage else None,
        coding=coding,
        roster=cohort.roster,
        n_imputations=len(imputed),
        endpoint=cohort.endpoint,
        classical_intervals=cohort.classical_intervals,
    )


def pool_coefficients(fits: StudyFits, level: float = 0.95) -> PooledCoefficients:
    """By multivariate REML on the studies' estimates or, where those are biased, in one stage."""
    diagonal = needs_diagonal(fits.informative.sum(), len(fits.coding.names))
    model, unknown = (fits.one_stage, None) if fits.one_stage else _second_stage(fits.fits, diagonal)

    def pool_contrast(weights: np.ndarray) -> Pooled:
        if model is None:
            return Pooled(0)
        if unknown is None:
            return model.pooled(weights, level, fits.classical_intervals)
        return _pool_estimates(fits, model, weights, level, estimable=not unknown[weights != 0].any())

    of_terms = tuple(map(pool_contrast, np.eye(len(fits.coding.names))))
    of_effects = of_terms if fits.effects.are_terms else tuple(map(pool_contrast, fits.effects.weights))
    return PooledCoefficients(
        table=_pooled_table(fits.coding.names, of_terms),
        by_effect=_pooled_table(fits.effects.names, of_effects),
        heterogeneity=model,
        diagonal=diagonal,
        level=level,
    )


@dataclass(frozen=True, repr=False)
class PredictorTests(Result):
    table: pd.DataFrame
    """predictor, label, terms, n_studies, p_value, i2, p_heterogeneity, status."""
    varying: tuple[str, ...]
    """The predictors whose effects vary more than chance explains, with the highest I² first."""


def assess_predictors(cohort: Cohort, pooled: PooledCoefficients) -> PredictorTests:
    """Is there an effect, and does it vary? For each predictor's terms together, and each interaction's."""
    terms, model = cohort.coding.terms, pooled.heterogeneity
    subjects: list[tuple[str, ...]] = [(name,) for name in cohort.coding.columns]
    subjects += dict.fromkeys(term.columns for term in terms if len(term.columns) > 1)
    estimated, rows = pooled.table["estimate"].notna().to_numpy(), []
    for columns in subjects:
        own = estimated & [False, *(set(columns) <= set(term.columns) for term in terms)]
        label = " × ".join(cohort.variables[name].label for name in columns)
        row = {"predictor": ":".join(columns), "label": label, "terms": own.sum(), "status": NOT_ESTIMABLE}
        if model and own.any():
            contrasts, k = np.eye(len(own))[own], int(pooled.table["n_studies"][own].max())
            row |= {"n_studies": k, "p_value": model.p_value(contrasts, k), "status": SHOWN}
            if k > 1 and (variance := model.variance(contrasts)):
                row |= {"i2": variance.i2, "p_heterogeneity": variance.p_value}
        rows.append(row)
    numbers = ["n_studies", "p_value", "i2", "p_heterogeneity"]
    table = pd.DataFrame(rows, columns=["predictor", "label", "terms", *numbers, "status"])
    table = table.astype(dict.fromkeys(numbers, float))
    tested = table[table["predictor"].isin(cohort.coding.columns)].dropna(subset="p_heterogeneity")
    # Without Bonferroni's correction, some predictor would seem to vary in most reports.
    varying = tested[tested["p_heterogeneity"] * len(tested) < ALPHA].sort_values("i2", ascending=False)
    return PredictorTests(table, tuple(varying["predictor"]))


def pool_complete_cases(cohort: Cohort, fits: StudyFits, level: float = 0.95) -> CompleteCases | None:
    """The same analysis without imputed values. None if nothing was imputed."""
    needed = [*cohort.coding.columns, *cohort.endpoint.columns]
    complete = cohort.frame[needed].notna().all(axis=1).to_numpy()
    if complete[cohort.analysed].all():
        return None
    cases = replace(cohort.restricted(complete), fillings=({},))
    pooled = None
    if cases.analysed.any():
        with suppress(FitError):
            pooled = pool_coefficients(
                fit_studies(cases, None, fits.one_stage is not None, fits.effects), level
            )
    return CompleteCases(pooled, cases.analysed.sum() / cohort.analysed.sum(), cases.roster)


def needs_one_stage(roster: Roster, p: int) -> bool:
    """Whether the studies are too small for pooling their own estimates of `p` coefficients."""
    many_small = (roster.rarer < max(FEW_EVENTS, 5 * p)).mean() > 0.25
    return bool(many_small or p * len(roster.studies) > MOST_TWO_STAGE_BIAS * np.sqrt(roster.rarer.sum()))


def _combine_imputations(copies: tuple[Fit, ...], unmeasured: np.ndarray) -> Fit:
    """A wholly imputed term that is constant by chance would take the intercept with it: skip that copy."""
    usable = [fit for fit in copies if fit.estimable[unmeasured].all()]
    return combine_fits(usable if len(usable) > len(copies) / 2 else copies).without(unmeasured)


def _second_stage(fits: Sequence[Fit], diagonal: bool) -> tuple[Heterogeneity | None, np.ndarray]:
    """The multivariate meta-analysis, and a mask of the terms that it cannot tell apart."""
    n_studies, likelihood = np.sum([fit.estimable for fit in fits], axis=0), NormalLikelihood.of(fits)
    identified, null = find_aliases(likelihood.expand(np.zeros(likelihood.shape)).information.sum(axis=0))
    if not identified.any():
        return None, ~identified
    # A coefficient that only one study estimates has no between-study variance to estimate.
    varying = identified & (n_studies > 1)
    basis = np.eye(len(varying))[:, np.append(np.flatnonzero(varying), np.flatnonzero(identified & ~varying))]
    reduced = likelihood.reduce(basis)
    fit = fit_mixed(reduced, int(varying.sum()), diagonal, reml=True)
    return Heterogeneity.of(reduced, fit, basis), np.count_nonzero(null, axis=1) > 0


def _pool_estimates(
    fits: StudyFits, model: Heterogeneity, weights: np.ndarray, level: float, estimable: bool
) -> Pooled:
    values, ses = np.hstack([fit.contrasts(weights[None]) for fit in fits.fits])
    k = int(np.isfinite(values).sum())
    if not k or not estimable:
        return Pooled(k)
    own = weights @ model.basis
    se, tau = np.sqrt([weights @ model.covariance @ weights, own @ model.between @ own])
    half_width = se * (t_quantile(level, k - 1) if k > 1 else z_quantile(level))
    variance = None if fits.classical_intervals else model.variance(weights)
    pooled = Pooled.around(weights @ model.mean, se, half_width, tau, k, level, variance)
    return replace(pooled, i2=pool(values, ses, classical=True).i2)


def _study_table(fits: Sequence[Fit], effects: Effects, roster: Roster) -> pd.DataFrame:
    estimate, se = np.hstack([fit.contrasts(effects.weights) for fit in fits])
    names = {"study": np.repeat(roster.studies, len(effects.names)), "term": effects.names * len(fits)}
    table = with_status(pd.DataFrame(names | {"estimate": estimate, "se": se}))
    firth = np.repeat([fit.firth for fit in fits], len(effects.names)) & (table["status"] == SHOWN)
    vague = table["se"] > UNSTABLE_ERROR * table.groupby("term")["se"].transform("min")
    return table.assign(status=table["status"].mask(firth & vague, UNSTABLE), firth=firth)


def _pooled_table(names: Sequence[str], pooled: Sequence[Pooled]) -> pd.DataFrame:
    table = pd.DataFrame([{"term": name, **asdict(one)} for name, one in zip(names, pooled, strict=True)])
    table["n_studies"] = table.pop("n_studies")
    return with_status(table)
