"""Every form of published model becomes the same thing: terms and their coefficients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ipdma.data.cells import NO, YES, code_key
from ipdma.data.coding import Coding, Factor, Formula, Linear, Score, Term, Threshold
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.data.file_columns import own_column
from ipdma.data.magnitudes import check_offset, far_from_the_rest
from ipdma.data.model_file import SavedModel, load_model
from ipdma.data.spelling import as_number
from ipdma.data.variable import Variable
from ipdma.errors import DataError, ParamsError
from ipdma.params.data import VariableParams
from ipdma.params.text import some, suggestion
from ipdma.params.validate import PublishedModel, columns_of
from ipdma.stats.scales import Scale

# What a risk that was rounded to 0% is on average, roughly.
WIDEST_MARGIN = 0.002
MOST_ADDED_EVENTS = 0.05
LARGEST_LP = 100
Declared = Mapping[str, VariableParams]


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    coding: Coding = field(repr=False)
    coefficients: np.ndarray = field(repr=False)
    """The intercept first."""
    given: PublishedModel = field(repr=False)
    developed_in: tuple[str, ...] = ()
    equation: Equation | None = field(default=None, repr=False)
    """Of a model file."""
    predictors: tuple[Variable, ...] = field(default=(), repr=False)
    """As a model file describes them, under the cohort's names."""
    stand_ins: Mapping[int, float] = field(default_factory=dict, repr=False)
    """What risks of exactly 0 and 1 were taken as, if the model gives any."""
    score: "Model | None" = field(default=None, repr=False)
    """Of a score with a risk table: its points alone, which rank more finely than its bands."""
    saved: SavedModel | None = field(default=None, repr=False)

    @property
    def gives_risks(self) -> bool:
        """A score without a risk table only ranks the participants."""
        return bool(self.given.risks or not self.given.points)

    def linear_predictor(self, cohort: Cohort, frame: pd.DataFrame) -> np.ndarray:
        earlier = self.saved.earlier(self.equation) if self.saved and self.equation else []
        coefficients = np.array([self.coefficients, *(equation.coefficients for equation in earlier)])
        # Summed term by term, since a matrix product may round equal rows differently and so break ties.
        totals = np.repeat(coefficients[:, :1], len(frame), axis=1)
        for term, weights in zip(self.coding.terms, coefficients.T[1:], strict=True):
            totals += np.outer(weights, term.uncentred(frame) - term.centre)
        return totals.max(axis=0).round(10)


def published_models(
    cohort: Cohort, given: Mapping[str, PublishedModel], declared: Declared
) -> tuple[Model, ...]:
    """It needs no imputation, so a check of the settings can call it too."""
    if not given:
        raise ParamsError("The validate workflow needs `models` in the params file.")
    return tuple(_published_model(name, one, cohort, declared) for name, one in given.items())


def _published_model(name: str, given: PublishedModel, cohort: Cohort, declared: Declared) -> Model:
    link = cohort.endpoint.link
    studies: tuple[str, ...] = ()
    predictors: tuple[Variable, ...] = ()
    stand_ins: dict[int, float] = {}
    saved, equation, intercept = None, None, 0.0
    try:
        if given.file:
            terms, saved, predictors = _from_file(name, given, cohort)
            equation, studies = saved.equation(given.group, cohort.endpoint.predicted_at), saved.studies
            intercept, *weights = equation.coefficients
        elif given.risk:
            stand_ins = _stand_ins(_given_risks(given.risk, cohort, declared))
            terms, weights = [_risk_term(given.risk, cohort, stand_ins)], [1.0]
        else:
            terms, weights = _weighted_terms(given.coefficients or given.points, cohort, declared)
        developed_in = (
            _known_studies(given.developed_in, cohort)
            if "developed_in" in given.model_fields_set
            else studies
        )
    except (ParamsError, DataError) as error:
        raise type(error)(f"Model `{name}`: {error}") from None
    if given.coefficients:
        survival = given.baseline_survival
        survival = survival[cohort.endpoint.predicted_at or 0] if isinstance(survival, dict) else survival
        intercept = (link.link(1 - survival) if survival else given.intercept or 0) - given.centre
    coding, coefficients = Coding(terms=tuple(terms)), np.array([intercept, *weights])
    model = Model(
        name, coding, coefficients, given, developed_in, equation, predictors, stand_ins, saved=saved
    )
    if not given.risk:
        _check_magnitudes(model, cohort)
    return _with_risk_table(model, cohort, link) if given.risks else model


def _check_magnitudes(model: Model, cohort: Cohort) -> None:
    if model.gives_risks and not model.given.risks:
        with np.errstate(all="ignore"):
            absurd = np.abs(model.linear_predictor(cohort, cohort.frame))[cohort.analysed] > LARGEST_LP
        if absurd.any():
            rows = cohort.frame[cohort.analysed][absurd]
            parts = np.abs(model.coding.matrix(rows) * model.coefficients)[0]
            raise DataError(
                f"Model `{model.name}` gives {absurd.sum():,} participant(s), the first in study "
                f'"{cohort.studies[cohort.study_index[absurd][0]]}", a risk that is 0 or 1 to over forty '
                f"decimals, mostly through `{model.coding.names[parts.argmax()]}`. Check its coefficient, "
                "and the column's unit and `missing_codes`."
            )
    check_terms(model.coding, cohort)


def check_terms(coding: Coding, cohort: Cohort) -> None:
    """Refuse a term whose coefficient could not be estimated in floating point. They are not centred."""
    for term in coding.terms:
        values = term.uncentred(cohort.frame)[cohort.analysed]
        check_offset(values, term.name)
        if isinstance(term.factors[0], Formula) and (far := far_from_the_rest(values)).any():
            raise DataError(
                f"`{term.name}` is thousands of times further out for {far.sum():,} participant(s) than for "
                f'the rest, first in study "{cohort.studies[cohort.study_index[far][0]]}". Check the '
                "expression, and the column's `missing_codes`."
            )


def _with_risk_table(points: Model, cohort: Cohort, link: Scale) -> Model:
    name, given = points.name, points.given
    lowest, risks = zip(*sorted(given.risks.items()), strict=True)
    bands = Coding(
        terms=tuple(_band(points.coding.terms, points.coefficients[1:], name, total) for total in lowest[1:])
    )
    band = bands.matrix(cohort.frame)[:, 1:].sum(axis=1)
    stand_ins = _stand_ins(np.append(risks, np.take(risks, band[~np.isnan(band)].astype(int))))
    coefficients = np.diff(link.link(np.array([stand_ins.get(risk, risk) for risk in risks])), prepend=0)
    score = replace(points, name=f"{name} (points)", given=given.model_copy(update={"risks": {}}))
    return replace(points, coding=bands, coefficients=coefficients, stand_ins=stand_ins, score=score)


def plain_term(text: str, cohort: Cohort, declared: Declared) -> Term:
    """A column as it stands, or an expression."""
    if columns_of(text, declared) != (text,):
        return Term(name=text, label=text, factors=(Formula(text=text),))
    variable = cohort.variables[text]
    if variable.kind == "continuous":
        return Term(name=text, label=variable.label, factors=(Linear(column=text),))
    numbers = [as_number(level) for level in variable.levels]
    settings = declared.get(text) or VariableParams(per=1)
    says_which = settings.scores or (variable.kind == "binary" and (settings.levels or settings.reference))
    yes_or_no = {level.casefold() for level in variable.levels} <= {*YES, *NO} - {"0", "1"}
    if variable.scores and (says_which or yes_or_no) and (settings.scores or np.isnan(numbers).any()):
        numbers = list(variable.scores)
    if np.isnan(numbers).any():
        raise ParamsError(
            f"`{text}` has the categories {some(variable.levels)}, so say which of them the weight is for, "
            f'as in `{text}: {{"{variable.levels[-1]}": 0.5}}`.'
        )
    scores = dict(zip(variable.levels, numbers, strict=True))
    label = variable.indicator_label if numbers == [0, 1] else variable.label
    return Term(name=text, label=label, factors=(Score(column=text, scores=scores),))


def joined(models: Sequence[Model], extra: Sequence[Term] = ()) -> tuple[Coding, np.ndarray]:
    """The terms of all the models, each once, and a row of coefficients over them for each model."""
    terms: list[Term] = []
    places = []
    for term in [*(term for model in models for term in model.coding.terms), *extra]:
        known = [other.factors for other in terms]
        if term.factors not in known:
            taken = term.name in (other.name for other in terms)
            name = f"{term.name} ({len(terms) + 1})" if taken else term.name
            terms.append(term.model_copy(update={"name": name, "centre": 0.0}))
        places.append(1 + [other.factors for other in terms].index(term.factors))
    rows, place = np.zeros((len(models), len(terms) + 1)), iter(places)
    for row, model in zip(rows, models, strict=True):
        row[0] = model.coefficients[0]
        for term, coefficient in zip(model.coding.terms, model.coefficients[1:], strict=True):
            row[next(place)] += coefficient
            row[0] -= coefficient * term.centre
    return Coding(terms=tuple(terms)), rows


def _weighted_terms(
    weights: Mapping[str, float | dict[str, float]], cohort: Cohort, declared: Declared
) -> tuple[list[Term], list[float]]:
    pairs = []
    for text, weight in weights.items():
        if isinstance(weight, dict):
            variable = cohort.variables[text]
            pairs += [(_indicator(variable, level), number) for level, number in weight.items() if number]
        else:
            pairs.append((plain_term(text, cohort, declared), weight))
    return [term for term, _ in pairs], [number for _, number in pairs]


def _indicator(variable: Variable, level: str) -> Term:
    name, levels = variable.name, variable.levels
    scores = {other: float(variable.key(other) == variable.key(level)) for other in levels}
    if variable.kind == "continuous" and not np.isnan(as_number(level)):
        factor: Factor = Formula(text=f"`{name}` == {as_number(level)!r}")
    elif any(scores.values()):
        factor = Score(column=name, scores=scores)
    else:
        holds = f"the categories {some(levels)}" if levels else "numbers"
        raise ParamsError(
            f'`{name}` holds {holds}, and not "{level}".{suggestion(level, levels)} If the category exists '
            "but no participant has it, list it in the column's `levels` under `variables`."
        )
    return Term(name=f"{name}[{level}]", label=f"{variable.label}: {level}", factors=(factor,))


def _band(terms: Sequence[Term], points: np.ndarray, model: str, at_least: float) -> Term:
    parts = [term.factors[0] for term in terms]
    threshold = Threshold.model_validate({"parts": parts, "points": points.tolist(), "at_least": at_least})
    return Term(name=f"{model} >= {at_least:g}", label=f"{model} ≥ {at_least:g}", factors=(threshold,))


def _given_risks(text: str, cohort: Cohort, declared: Declared) -> np.ndarray:
    risks = plain_term(text, cohort, declared).uncentred(cohort.frame)
    if ((risks < 0) | (risks > 1)).any():
        raise DataError(
            f"`{text}` holds values outside 0 to 1, which are no risks. For percentages, write "
            f'`risk: "{text} / 100"`; declare any code for a missing value under `missing_codes`.'
        )
    return risks[~np.isnan(risks)]


def _stand_ins(risks: np.ndarray) -> dict[int, float]:
    """Risks of 0 and 1 have no linear predictor, so each is moved by a margin that keeps its rank."""
    margins = {bound: _margin(np.abs(risks - bound)) for bound in (0, 1) if (risks == bound).any()}
    return {bound: min(abs(bound - margin), math.nextafter(1, 0)) for bound, margin in margins.items()}


def _margin(distances: np.ndarray) -> float:
    """A fifth of the last decimal that the risks may have been rounded to.

    Any smaller would give these participants the weight to flatten the calibration slope. It is smaller
    only where they are so many that it would add noticeably to the expected events.
    """
    others = distances[distances > 0]
    if not len(others):
        return WIDEST_MARGIN
    rounding = 10.0 ** np.floor(np.log10(others.min()) + 1e-9) / 5
    harmless = MOST_ADDED_EVENTS * others.sum() / (len(distances) - len(others))
    return float(f"{max(min(WIDEST_MARGIN, rounding, harmless), 1e-300):.1g}")


def _risk_term(text: str, cohort: Cohort, stand_ins: Mapping[int, float]) -> Term:
    risk = f"`{text}`" if text in cohort.variables else f"({text})"
    for bound, limit in stand_ins.items():
        risk = f"{'min' if bound else 'max'}({risk}, {limit!r})"
    name, formula = f"{cohort.endpoint.link.name}({text})", cohort.endpoint.link_formula.format(risk=risk)
    return Term(name=name, label=name, factors=(Formula(text=formula),))


def _from_file(
    name: str, given: PublishedModel, cohort: Cohort
) -> tuple[list[Term], SavedModel, tuple[Variable, ...]]:
    saved, endpoint = load_model(given.file or ""), cohort.endpoint
    theirs, ours = saved.endpoint.as_saved(), endpoint.as_saved()
    if theirs["link"] != ours["link"]:
        raise ParamsError(
            f"it predicts {saved.endpoint.description}, but this project has {endpoint.description}."
        )
    if saved.time_unit and ours["time_unit"] and saved.time_unit != ours["time_unit"]:
        raise ParamsError(f"it counts time in {saved.time_unit}, but this project in {ours['time_unit']}.")
    if given.group is None and len(saved.groups) > 1:
        raise ParamsError(
            f"it has an equation for each of {some(saved.groups)}. List the file once for each that you "
            "want to test, and name it under `group`. Each is then tested in every study."
        )
    if saved.competing and not ours["competing"]:
        raise ParamsError(
            "its risks allow for a competing event. List that event's codes in `outcome.competing`."
        )
    if theirs.get("start") != ours.get("start"):
        raise ParamsError(f"its risks start at {saved.start:g}, but this project's at {ours['start']:g}.")
    names = {variable.name: own_column(variable.name, name) for variable in saved.predictors}
    names = {column: own if own in cohort.variables else column for column, own in names.items()}
    terms = saved.coding.renamed(names).with_factors(lambda factor: _respelt(factor, cohort)).terms
    predictors = tuple(one.model_copy(update={"name": names[one.name]}) for one in saved.predictors)
    return list(terms), saved, predictors


def _respelt(factor: Factor, cohort: Cohort) -> Factor:
    """The same factor for these data, which may spell its categories differently."""
    if not isinstance(factor, Score):
        return factor
    variable = cohort.variables[factor.column]
    spelling = {variable.key(level): level for level in variable.levels}
    scores = {spelling.get(variable.key(level), level): score for level, score in factor.scores.items()}
    return Score(column=factor.column, scores=scores)


def _known_studies(names: Sequence[str], cohort: Cohort) -> tuple[str, ...]:
    """A misspelt name would let a model be tested in its own development data."""
    studies = {code_key(study): study for study in cohort.study.categories}
    for name in names:
        if code_key(name) not in studies:
            raise ParamsError(
                f'`developed_in` names "{name}", which is not among the eligible studies.'
                + (suggestion(name, studies.values()) or f" They are {some(studies.values())}.")
            )
    return tuple(studies[code_key(name)] for name in names)
