"""Does performance hold in subgroups of participants, and without particular studies?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import LABELS, Estimates, Funnel, Influence, funnel, leave_one_out
from ipdma.analysis.moderators import Moderator, moderators
from ipdma.analysis.performance import Validated, scored_sample
from ipdma.analysis.result import Result, standings
from ipdma.analysis.validation.performance import large_enough, revalidate
from ipdma.data.cells import code_key
from ipdma.data.cohort import ALL, Cohort
from ipdma.data.extremes import safe_quantiles
from ipdma.data.roster import Roster
from ipdma.errors import ParamsError
from ipdma.params.document import BiasRatings
from ipdma.stats.meta_tests import MIN_FOR_ASYMMETRY, effective_size
from ipdma.stats.performance import MEASURES

EXAMINED = ("c", "slope", "citl")
NO_OR_YES = {"0": "no", "1": "yes"}
MEAN_LP, SD_LP = "Mean linear predictor", "SD of the linear predictor"
LOW_RISK, EVERY_STUDY = "Low risk of bias", "All studies"


@dataclass(frozen=True, repr=False)
class Repeated(Result):
    """Performance assessed again in parts of the participants."""

    table: pd.DataFrame
    """model, subgroup and the pooled measures. `part` is each row's place in `rosters`."""
    rosters: tuple[Roster, ...]
    standing: pd.Series
    """Of the estimates."""


@dataclass(frozen=True)
class Sensitivity:
    """From the studies that are large enough for inverse-variance weights."""

    influence: list[Influence]
    funnels: list[Funnel]
    moderators: list[Moderator]
    rosters: Mapping[str, Roster]
    """For each model that those results name."""
    without_small_studies: bool
    by_other_method: bool
    """Whether the main values were pooled by methods for small studies instead."""


@dataclass(frozen=True)
class _Part:
    """A model in the studies that its headline values pool. A model fitted by group has a part for each."""

    name: str
    model: Validated
    group: str
    studies: np.ndarray
    """A mask over its performance's studies."""

    def rows(self, cohort: Cohort) -> np.ndarray:
        return self.model.rows & cohort.study.isin(
            np.array(self.model.performance.roster.studies)[self.studies]
        )

    def pooled(self, cohort: Cohort, rows: np.ndarray) -> tuple[pd.DataFrame, Roster]:
        rows = rows & self.rows(cohort)
        result = revalidate(cohort, self.model, rows)
        table, group = result.performance.table, self.group if result is self.model else ALL
        kept = (table["group"] == group) & table["measure"].isin(EXAMINED)
        return table[kept].drop(columns="group").assign(model=self.name), result.performance.roster


def subgroup_performance(
    cohort: Cohort, validated: Sequence[Validated], subgroups: Mapping[str, Sequence[float]]
) -> Repeated:
    """In those whose value was recorded. The table also has the `variable` and the `participants`."""
    found, divided = [], {name: divide(cohort, name, cuts) for name, cuts in subgroups.items()}
    for part in _parts(validated):
        rows = part.rows(cohort) & cohort.analysed
        for name, groups in divided.items():
            for code in np.unique(groups.codes[rows & (groups.codes >= 0)]):
                table, roster = part.pooled(cohort, groups.codes == code)
                about = {
                    "variable": cohort.variables[name].label,
                    "subgroup": groups.categories[code],
                    "participants": roster.n.sum(),
                    "some_unrecorded": (rows & (groups.codes < 0)).any(),
                }
                found.append((table.assign(**about), roster))
    return _repeated(found, ["variable", "subgroup", "participants"])


def low_risk_performance(
    cohort: Cohort, validated: Sequence[Validated], ratings: Mapping[str, BiasRatings]
) -> Repeated:
    """The pooled measures in all studies and in those at low risk of bias. Unrated studies are not low."""
    low = cohort.study.isin([study for study, rating in _overall(cohort, ratings).items() if rating == "low"])
    found = []
    for part in _parts(validated) if ratings else ():
        for subgroup, rows in {EVERY_STUDY: cohort.analysed, LOW_RISK: low}.items():
            if (rows & part.rows(cohort) & cohort.analysed).any():
                table, roster = part.pooled(cohort, rows)
                found.append((table.assign(subgroup=subgroup), roster))
    return _repeated(found, ["subgroup"])


def study_sensitivity(
    cohort: Cohort,
    validated: Sequence[Validated],
    covariates: Sequence[str],
    ratings: Mapping[str, BiasRatings],
) -> Sensitivity:
    """Each study left out in turn and, from ten studies, funnel plots and meta-regression."""
    influence, funnels, regressions, without_small = [], [], [], False
    for part in _parts(validated):
        roster, level = part.model.performance.roster, part.model.performance.level
        large = large_enough(roster, part.studies)
        without_small |= bool((part.studies & ~large).any())
        estimates = list(_estimates(part, large)) if large.any() else []
        influence += [leave_one_out(one, level) for one in estimates]
        if enough := [one for one in estimates if one.usable.sum() >= MIN_FOR_ASYMMETRY]:
            characteristics = _characteristics(cohort, part.model, covariates, ratings)[large]
            characteristics = characteristics.loc[:, characteristics.nunique() > 1]
            funnels += [funnel(one, level) for one in enough]
            regressions += [result for one in enough for result in moderators(one, characteristics, level)]
    rosters = {part.name: part.model.performance.roster for part in _parts(validated)}
    by_other_method = any(model.performance.small_study_methods for model in validated)
    return Sensitivity(influence, funnels, regressions, rosters, without_small, by_other_method)


def _parts(validated: Sequence[Validated]) -> Iterator[_Part]:
    for model in validated:
        groups = model.performance.groups
        for group, members in groups.items():
            names = [model.name] * (len(validated) > 1) + [group] * (len(groups) > 1)
            if (studies := members & model.performance.in_pool).any():
                yield _Part(", ".join(names), model, group, studies)


def _estimates(part: _Part, kept: np.ndarray) -> Iterator[Estimates]:
    scores, roster = part.model.performance.scores, part.model.performance.roster
    for key in filter(scores.values.__contains__, EXAMINED):
        measure = MEASURES[key]
        size = roster.n if key == "citl" else effective_size(roster.n, roster.events)
        yield Estimates(
            key,
            LABELS[key],
            measure.scale,
            np.array(roster.studies)[kept],
            *measure.scale.to_link(scores.values[key][kept], scores.ses[key][kept]),
            size=size[kept],
            model=part.name,
            ideal=measure.ideal,
            classical_intervals=part.model.performance.classical_intervals,
        )


def _characteristics(
    cohort: Cohort, model: Validated, covariates: Sequence[str], ratings: Mapping[str, BiasRatings]
) -> pd.DataFrame:
    tested = cohort.restricted(model.rows)
    moments = []
    for number in range(tested.n_imputations):
        sample = scored_sample(tested, model.scorer, number)
        moments.append(pd.Series(sample.x[:, 1]).groupby(sample.study).agg(["mean", "std"]).to_numpy())
    facts = cohort.study_facts.loc[list(tested.studies), list(covariates)]
    facts[MEAN_LP], facts[SD_LP] = np.mean(moments, axis=0).T
    if ratings:
        facts["Risk of bias"] = pd.Series(_overall(cohort, ratings), dtype=object)
    return facts


def _overall(cohort: Cohort, ratings: Mapping[str, BiasRatings]) -> dict[str, str]:
    rated = {code_key(study): rating.overall for study, rating in ratings.items()}
    return {study: rated[code_key(study)] for study in cohort.studies if code_key(study) in rated}


def divide(cohort: Cohort, name: str, cuts: Sequence[float]) -> pd.Categorical:
    column, variable = cohort.frame[name], cohort.variables[name]
    if variable.kind != "continuous":
        if cuts:
            raise ParamsError(f"`{name}` under `subgroups` holds categories, so it takes no cut points.")
        return column.array.rename_categories(NO_OR_YES) if variable.levels == ("0", "1") else column.array
    edges = sorted(set(cuts)) or safe_quantiles(column[cohort.analysed].dropna().to_numpy(), [0.5]).tolist()
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(edges)]
    codes = np.where(column.isna(), -1, np.searchsorted(edges, column, "right"))
    return pd.Categorical.from_codes(codes, [f"under {edges[0]:g}", *between, f"{edges[-1]:g} or more"])


def _repeated(found: list[tuple[pd.DataFrame, Roster]], names: list[str]) -> Repeated:
    if not found:
        return Repeated(pd.DataFrame(), (), pd.Series())
    table = pd.concat([rows.assign(part=at) for at, (rows, _) in enumerate(found)], ignore_index=True)
    table = table[list(dict.fromkeys(["model", *names, *table.columns]))]
    return Repeated(table, tuple(roster for _, roster in found), standings(table["estimate"]))
