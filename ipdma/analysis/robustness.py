"""Does performance hold in subgroups of participants, and without particular studies?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import LABELS, Estimates, Funnel, Influence, funnel, leave_one_out
from ipdma.analysis.moderators import Moderator, moderators
from ipdma.analysis.performance import POOLED_COLUMNS, Validated, scored_sample
from ipdma.analysis.validation.performance import large_enough, revalidate
from ipdma.data.cells import code_key
from ipdma.data.cohort import ALL, Cohort
from ipdma.data.roster import HIDDEN
from ipdma.errors import ParamsError
from ipdma.params.document import BiasRatings
from ipdma.stats.meta_tests import MIN_FOR_ASYMMETRY, effective_size
from ipdma.stats.performance import MEASURES

EXAMINED = ("c", "slope", "citl")
NO_OR_YES = {"0": "no", "1": "yes"}
LOW_RISK, EVERY_STUDY = "Low risk of bias", "All studies"


@dataclass(frozen=True)
class Sensitivity:
    """From the studies that are large enough for inverse-variance weights."""

    influence: list[Influence]
    funnels: list[Funnel]
    moderators: list[Moderator]
    without_small_studies: bool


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

    def pooled(self, cohort: Cohort, rows: np.ndarray) -> pd.DataFrame:
        rows = rows & self.rows(cohort)
        result = revalidate(cohort, self.model, rows)
        table, group = result.performance.table, self.group if result is self.model else ALL
        kept = (table["group"] == group) & table["measure"].isin(EXAMINED)
        return table[kept].drop(columns="group").assign(model=self.name)


def subgroup_performance(
    cohort: Cohort, validated: Sequence[Validated], subgroups: Mapping[str, Sequence[float]]
) -> pd.DataFrame:
    """model, variable, subgroup, participants and the pooled measures, in those whose value was recorded."""
    tables, event = [], cohort.endpoint.is_predicted_event(cohort.frame)
    divided = {name: divide(cohort, name, cuts) for name, cuts in subgroups.items()}
    for part in _parts(validated):
        rows = part.rows(cohort) & cohort.analysed
        for name, groups in divided.items():
            known = rows & (groups.codes >= 0)
            counts = np.bincount(
                2 * groups.codes[known].astype(int) + event[known], minlength=2 * len(groups.categories)
            )
            n, small = counts[::2] + counts[1::2], cohort.roster.is_small(counts)
            hidden = small[::2] | small[1::2]
            # A lone hidden subgroup would follow from the others, so the smallest of them joins it.
            if hidden.sum() == 1 and (others := ~hidden & (n > 0)).any():
                hidden[np.argmin(np.where(others, n, np.inf))] = True
            countable = not cohort.roster.is_small(np.array((rows & ~known).sum()))
            for code in np.flatnonzero(n):
                table = part.pooled(cohort, groups.codes == code).assign(
                    variable=cohort.variables[name].label,
                    subgroup=groups.categories[code],
                    participants=n[code] if countable and not hidden[code] else np.nan,
                    some_unrecorded=(rows & ~known).any(),
                )
                tables.append(
                    table.assign(**dict.fromkeys(POOLED_COLUMNS, np.nan), status=HIDDEN)
                    if hidden[code]
                    else table
                )
    return _model_first(tables, ["variable", "subgroup", "participants"])


def low_risk_performance(
    cohort: Cohort, validated: Sequence[Validated], ratings: Mapping[str, BiasRatings]
) -> pd.DataFrame:
    """The pooled measures in all studies and in those at low risk of bias. Unrated studies are not low."""
    low = cohort.study.isin([study for study, rating in _overall(cohort, ratings).items() if rating == "low"])
    tables = []
    for part in _parts(validated) if ratings else ():
        tables.append(part.pooled(cohort, cohort.analysed).assign(subgroup=EVERY_STUDY))
        if (low & part.rows(cohort) & cohort.analysed).any():
            tables.append(part.pooled(cohort, low).assign(subgroup=LOW_RISK))
    return _model_first(tables, ["subgroup"])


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
    return Sensitivity(influence, funnels, regressions, without_small)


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
            hidden=roster.protected[kept],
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
    facts["Mean linear predictor"], facts["SD of the linear predictor"] = np.mean(moments, axis=0).T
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
    edges = sorted(set(cuts)) or [float(f"{column[cohort.analysed].median():.3g}")]
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(edges)]
    codes = np.where(column.isna(), -1, np.searchsorted(edges, column, "right"))
    return pd.Categorical.from_codes(codes, [f"under {edges[0]:g}", *between, f"{edges[-1]:g} or more"])


def _model_first(tables: list[pd.DataFrame], names: list[str]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame()
    table = pd.concat(tables, ignore_index=True)
    return table[list(dict.fromkeys(["model", *names, *table.columns]))]
