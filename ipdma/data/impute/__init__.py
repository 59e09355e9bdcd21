"""Multiple imputation: from a cohort with gaps to one that yields completed copies of itself."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from ipdma.data.cohort import Cohort, Filling
from ipdma.data.impute.analysed import analysed_terms
from ipdma.data.impute.chain import Chain
from ipdma.data.impute.derived import find_derived
from ipdma.data.impute.design import Design
from ipdma.data.impute.plan import Plan, in_analysed_studies, plan_imputation
from ipdma.data.impute.store import Fillings, Saved, keep
from ipdma.data.impute.supplied import supplied_fillings
from ipdma.errors import DataError
from ipdma.parallel import generator, map_tasks
from ipdma.params import Params

# From here on a chain spends its time in numpy, and threads save copying the data to each worker.
ROWS_FOR_THREADS = 100_000


@dataclass(frozen=True)
class Imputed:
    cohort: Cohort = field(repr=False)
    plan: Plan
    borrowing: Mapping[str, int] = field(default_factory=dict)
    """For each imputed column, the number of studies whose gaps were filled with the help of the others."""
    traces: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    """For each imputed column, the mean of its imputed values as imputations by iterations."""
    derived: tuple[str, ...] = ()
    """The columns that were computed from their imputed inputs."""
    has_further_terms: bool = False
    """Whether the outcome model had more than main effects."""


def impute(cohort: Cohort, settings: Params, folder: Path | None = None) -> Imputed:
    """Fill the gaps as `settings.missing` says. With a `folder`, each imputation is a file in it."""
    plan, to_fill = plan_imputation(cohort, settings)
    cohort = replace(cohort, barely_measured=plan.barely_measured)
    if plan.method in ("complete", "complete_case"):
        return Imputed(cohort, plan)
    kept = {name: rows for name, rows in to_fill.items() if name not in plan.unimputed}
    if plan.method == "supplied":
        needed = {name: rows for name, rows in kept.items() if name in plan.needed}
        given = tuple(keep(filling, folder) for filling in supplied_fillings(cohort, settings, needed))
        if len(given) < 2:
            raise DataError(
                "`missing.imputed_data` needs at least two imputations to show their uncertainty."
            )
        return Imputed(replace(cohort, fillings=Fillings(given)), replace(plan, imputations=len(given)))

    design, chain = _prepare(cohort, settings, plan, to_fill)
    # Every imputation starts from the estimates of this one cycle, which saves most of their Newton steps.
    next(chain.cycles(design, generator(settings.seed, "imputation")))
    left_empty = () if chain.fills_outcomes else cohort.endpoint.columns
    kept = {name: rows for name, rows in kept.items() if rows.any() and name not in left_empty}
    task = partial(_impute_once, design, chain, cohort, kept, plan.iterations, settings.seed, folder)
    results = map_tasks(
        task, range(plan.imputations), "Imputations", threads=len(cohort.frame) >= ROWS_FOR_THREADS
    )
    fillings, traces = zip(*results, strict=True)
    borrowing = chain.borrowing(design)
    return Imputed(
        cohort=replace(cohort, fillings=Fillings(fillings)),
        plan=plan,
        borrowing={name: int(borrowing[name].sum()) for name in kept if name in borrowing},
        traces={name: np.array([trace[name] for trace in traces]) for name in traces[0]},
        derived=tuple(name for name in design.derived if name in kept),
        has_further_terms=bool(design.further),
    )


def _prepare(
    cohort: Cohort, settings: Params, plan: Plan, to_fill: Mapping[str, np.ndarray]
) -> tuple[Design, Chain]:
    """Over the rows of the analysed studies."""
    taking_part = in_analysed_studies(cohort)
    frame = cohort.frame[taking_part]
    study = cohort.study[taking_part].remove_unused_categories().codes.astype(np.intp)
    variables = [variable for name, variable in cohort.variables.items() if name in to_fill]
    measured = {each.name: cohort.measured[each.name].to_numpy() for each in variables}
    if not plan.fills_whole_studies:
        # A study's few values go too, so that the variable is a constant there.
        masked = {name: frame[name].where(studies[study]) for name, studies in measured.items()}
        frame = frame.assign(**masked)
    derived = find_derived(cohort, to_fill)
    design = Design.of(frame, variables, analysed_terms(cohort, settings), derived)
    lacks_outcomes = any(to_fill[name].any() for name in cohort.endpoint.columns)
    chain = Chain.of(
        design,
        cohort.outcome(frame).row_likelihoods(study, settings.horizons),
        {name: rows[taking_part] for name, rows in to_fill.items()},
        measured,
        fills_outcomes=plan.keeps_missing_outcomes and lacks_outcomes,
        within=plan.method == "within_study",
    )
    return design, chain


def _impute_once(
    design: Design,
    chain: Chain,
    cohort: Cohort,
    to_fill: Mapping[str, np.ndarray],
    iterations: int,
    seed: int,
    folder: Path | None,
    number: int,
) -> tuple[Filling | Saved, dict[str, list[float]]]:
    chain, taking_part = deepcopy(chain), in_analysed_studies(cohort)
    rows = {name: np.flatnonzero(mask[taking_part]) for name, mask in to_fill.items()}
    trace: dict[str, list[float]] = {name: [] for name in rows if name in cohort.variables}
    for table in islice(chain.cycles(design, generator(seed, "imputation", number)), iterations):
        drawn = {name: table.values(name, rows[name]) for name in trace}
        for name, values in drawn.items():
            trace[name].append(_traced(cohort, name, values))
    for name, values in drawn.items():
        if (np.isnan(values) if values.dtype == float else values < 0).any():
            raise DataError(
                f"No recorded value of its inputs gives `{name}` a value for some participants with a gap. "
                "Check its `derive`, and the inputs' units and `missing_codes`."
            )
    outcomes = zip(cohort.endpoint.columns, chain.outcome.likelihood.columns, strict=True)
    drawn |= {name: values[rows[name]] for name, values in outcomes if name in rows}
    filling = {}
    for name, values in drawn.items():
        wanted = to_fill[name][cohort.frame[name].isna().to_numpy()]
        filling[name] = np.full(len(wanted), np.nan if values.dtype == float else -1, values.dtype)
        filling[name][wanted] = values
    return keep(filling, folder), trace


def _traced(cohort: Cohort, name: str, values: np.ndarray) -> float:
    """The mean number or score, or the share in the second of two levels or the commonest of several."""
    variable = cohort.variables[name]
    if variable.kind in ("continuous", "binary"):
        return values.mean()
    if variable.kind == "scored":
        return np.take(variable.scores, values).mean()
    return np.mean(values == cohort.frame[name].value_counts(sort=False).argmax())
