"""The sentences of Methods that depend on the kind of outcome. Its nouns are on the `Endpoint`."""

from dataclasses import dataclass, replace

from ipdma.data.endpoint import Endpoint, Kind, TimedEndpoint
from ipdma.report.blocks import cite
from ipdma.report.tables import sentences
from ipdma.stats.cox_likelihood import EVENTS_PER_COEFFICIENT, FEWEST_TO_END_EARLY


@dataclass(frozen=True)
class Words:
    study_model: str
    global_models: str
    within_studies: str
    """How the common-effect model keeps differences between studies out of the effects, if in its own way."""
    working_model: str
    measures: str
    curves: str
    stacked_curve: str
    outcome_terms: str
    paired_variances: str
    observed_risks: str
    """Where the net benefit's come from, if they are not shares."""
    single_study_tests: str
    lack_of_fit: str
    lack_of_fit_note: str
    bare_risks: str = ""
    """How ready-made risks are updated, if not like other models."""
    meaning: str = ""
    """What a reader must know of every risk."""


_BINARY = Words(
    study_model="A logistic regression model was fitted in each study.",
    global_models="Random effects were fitted by maximum likelihood with the Laplace approximation.",
    within_studies="",
    working_model="a logistic model with an intercept per study",
    measures=f"Discrimination was measured by the c statistic, with DeLong’s variance {cite('delong1988')}. "
    "Calibration was measured by the calibration slope, by calibration-in-the-large (the intercept with the "
    "slope fixed at 1), and by the ratio of observed to expected events (O:E).",
    curves="restricted cubic splines of the linear predictor",
    stacked_curve="",
    outcome_terms="the outcome",
    paired_variances=f"for c by DeLong’s method {cite('delong1988')}",
    observed_risks="",
    single_study_tests="likelihood-ratio",
    lack_of_fit="−2 log-likelihood",
    lack_of_fit_note="",
)

_TIES = (
    f"Tied times were handled by Efron’s method {cite('efron1977')} or, where times were coarse, by the "
    f"likelihood for grouped times {cite('kalbfleisch1973')}."
)
_TIME_TO_EVENT = Words(
    study_model="A Cox model was fitted in each study; its intercept is the log cumulative baseline hazard "
    f"at the horizon. {_TIES}",
    global_models="The variants were fitted by maximum likelihood to the studies’ own estimates and their "
    f"covariances. A study with fewer than {EVENTS_PER_COEFFICIENT} events per coefficient, whose estimates "
    "would be biased, entered instead by its partial likelihood and its number of events by the horizon. "
    "The course of its baseline hazard was drawn towards that of all studies, so one with fewer than "
    f"{FEWEST_TO_END_EARLY} participants informs the baseline even if none of them was left at the horizon.",
    within_studies="In the model that is used, the effects come from the partial likelihood stratified by "
    "study, and the random intercept was then fitted beside them.",
    working_model="a Cox model stratified by study",
    measures=f"Discrimination was measured by Harrell’s c statistic {cite('harrell1996')}, and by Uno’s c "
    f"{cite('uno2011')} and the time-dependent area under the curve (AUC) {cite('blanche2013')}, which are "
    "weighted for each study’s own censoring. Calibration was measured by the slope of a Cox model on the "
    "linear predictor, by calibration-in-the-large (the log ratio of observed to predicted cumulative hazard "
    "at the horizon), and by the ratio of the Kaplan–Meier risk at the horizon to the mean predicted risk "
    "(O:E).",
    curves="Cox models with a restricted cubic spline of the linear predictor",
    stacked_curve="That for all studies together is a regression of the state at the horizon, weighted for "
    "each study’s censoring, in the studies that reach it.",
    outcome_terms="the outcome’s martingale residual",
    paired_variances="by the infinitesimal jackknife",
    observed_risks=f"Both came from Kaplan–Meier risks at the horizon {cite('vickers2008')}.",
    single_study_tests="Wald",
    lack_of_fit="Distance",
    lack_of_fit_note="The distance is −2 log-likelihood up to a constant, so only its differences have a "
    "meaning.",
)

_COMPETING_RISKS = replace(
    _TIME_TO_EVENT,
    study_model=f"A Fine–Gray model {cite('fine1999')} was fitted in each study, with that study’s own "
    "censoring weights and, given enough events, sandwich variances; its intercept is the log cumulative "
    f"baseline subdistribution hazard at the horizon. {_TIES}",
    working_model="a Fine–Gray model stratified by study",
    measures=f"Performance was measured as is advised for competing risks {cite('vangeloven2022')}, with "
    "each study’s own censoring weights. Discrimination was measured by Wolbers’ c statistic "
    f"{cite('wolbers2014')} and the time-dependent area under the curve (AUC) {cite('blanche2013')}; in "
    "both, a competing event counts as not having the event. Calibration was measured by the slope of a "
    "weighted complementary log–log regression of the state at the horizon on the linear predictor, by "
    "calibration-in-the-large (the log ratio of observed to predicted cumulative subdistribution hazard at "
    "the horizon), and by the ratio of the Aalen–Johansen risk at the horizon to the mean predicted risk "
    "(O:E).",
    curves="Fine–Gray models with a restricted cubic spline of the linear predictor",
    outcome_terms="the martingale residuals of both kinds of event",
    observed_risks=f"Both came from Aalen–Johansen risks at the horizon {cite('vickers2008')}.",
    bare_risks="Ready-made risks were updated by the regression that gives the calibration slope, since they "
    "need not come from a Fine–Gray model.",
    meaning="Every risk is a cumulative incidence: it allows that a competing event may come first.",
)

_WORDS: dict[Kind, Words] = {
    "binary": _BINARY,
    "time_to_event": _TIME_TO_EVENT,
    "competing_risks": _COMPETING_RISKS,
}


def words(endpoint: Endpoint) -> Words:
    return _WORDS[endpoint.kind]


def outcome_method(endpoint: Endpoint) -> str:
    analysed = f"The outcome, “{endpoint.label}”, was analysed as {endpoint.description}"
    if not isinstance(endpoint, TimedEndpoint):
        return f"{analysed}."
    return sentences(
        f"{analysed}, with a horizon of {endpoint.duration(endpoint.horizon)}.",
        "Effects use all follow-up, also after the horizon."
        if endpoint.all_follow_up
        else "Follow-up was censored there, so that effects are those up to the horizon.",
        endpoint.entry
        and "Participants were at risk only after their entry, which was taken to be unrelated to the "
        "outcome.",
        risk_meaning(endpoint),
    )


def risk_meaning(endpoint: Endpoint) -> str:
    """What goes with an equation wherever it is printed."""
    return sentences(
        isinstance(endpoint, TimedEndpoint)
        and endpoint.start
        and f"Risks are for someone who is {endpoint.event_free} at {endpoint.duration(endpoint.start)}.",
        words(endpoint).meaning,
    )
