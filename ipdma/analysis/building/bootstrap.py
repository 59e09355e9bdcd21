"""How much of a model's apparent performance is overfitting? (Harrell, Lee and Mark 1996)"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ipdma.analysis.building.workbench import Draft, Workbench
from ipdma.analysis.result import Result
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN
from ipdma.errors import FitError
from ipdma.parallel import generator, map_tasks
from ipdma.params.building import Bootstrap
from ipdma.stats.building.candidate import Model
from ipdma.stats.building.newton import maximise

BATCH = 10
# Within a cross-validation fold, resampling stops once the shrinkage factor is known this well.
FEWEST_IN_FOLD, SMALL_ERROR = 10, 0.01


@dataclass(frozen=True)
class Replicate:
    """A model developed on one resample, with its slope and its loss of c in the original data."""

    model: Model
    slope: float
    optimism: float
    is_incomplete: bool


@dataclass(frozen=True, repr=False)
class InternalValidation(Result):
    table: pd.DataFrame
    """measure, apparent, optimism, corrected, lower, upper, status. The limits are percentiles."""
    models: tuple[Model, ...]
    """Of the resamples that did not fail."""
    failures: dict[str, int]
    shrinkage: float
    level: float
    n_drawn_whole: int
    """The small studies that were drawn as wholes."""
    n_incomplete: int
    """The resamples that went without a term which they could not estimate."""


def validate_internally(bench: Workbench, draft: Draft, rules: Bootstrap, level: float) -> InternalValidation:
    batches = map_tasks(partial(_replicates, bench, draft, True), _batches(rules), "bootstrap")
    done, failures = _sort_out([one for batch in batches for one in batch], rules)
    stack, index = bench.stack, draft.index
    imputations = map(stack.imputation, range(stack.copies.max()))
    c = np.mean([_concordance(bench, index, rows) for rows in imputations])
    rows = []
    for measure, apparent, optimism in (
        ("c", c, np.array([one.optimism for one in done])),
        ("slope", 1.0, 1 - _slopes(done)),
    ):
        row = {"measure": measure, "apparent": apparent, "status": NOT_ESTIMABLE}
        if index.any() and len(optimism):
            lower, upper = apparent - np.quantile(optimism, [(1 + level) / 2, (1 - level) / 2])
            row |= {"optimism": optimism.mean(), "corrected": apparent - optimism.mean(), "status": SHOWN}
            row |= {"lower": lower, "upper": min(upper, 1) if measure == "c" else upper}
        elif measure == "slope":
            row["apparent"] = np.nan
        rows.append(row)
    table = pd.DataFrame(
        rows, columns=["measure", "apparent", "optimism", "corrected", "lower", "upper", "status"]
    )
    shrinkage = _shrinkage(done) if rules.shrink and index.any() else 1.0
    models = tuple(one.model for one in done)
    return InternalValidation(
        table,
        models,
        failures,
        shrinkage,
        level,
        n_drawn_whole=len(stack.drawn_whole),
        n_incomplete=sum(one.is_incomplete for one in done),
    )


def estimate_shrinkage(bench: Workbench, draft: Draft, rules: Bootstrap) -> float:
    """The factor alone, from no more resamples than its precision needs."""
    if not draft.index.any():
        return 1.0
    outcomes: list[Replicate | str] = []
    for batch in _batches(rules):
        outcomes += _replicates(bench, draft, False, batch)
        done, _ = _sort_out(outcomes, rules)
        slopes = _slopes(done)
        few_failed = len(done) >= (1 - rules.max_failed) * len(outcomes)
        if (
            few_failed
            and len(slopes) >= FEWEST_IN_FOLD
            and slopes.std(ddof=1) < SMALL_ERROR * len(slopes) ** 0.5
        ):
            break
    return _shrinkage(done)


def _batches(rules: Bootstrap) -> list[range]:
    return [range(rules.resamples)[start : start + BATCH] for start in range(0, rules.resamples, BATCH)]


def _replicates(bench: Workbench, original: Draft, with_c: bool, numbers: range) -> list[Replicate | str]:
    return [_replicate(bench, original, with_c, number) for number in numbers]


def _replicate(bench: Workbench, original: Draft, with_c: bool, number: int) -> Replicate | str:
    """Or the reason why it failed."""
    rng = generator(bench.recipe.seed, "bootstrap", number)
    counts = bench.stack.resample(rng)
    try:
        draft, is_incomplete = bench.redevelop(counts, rng, original)
    except FitError:
        return "too few events or different values were drawn"
    index = draft.index
    if not index.any():
        return Replicate(draft.model, np.nan, 0.0, is_incomplete)
    line = maximise(bench.objective, index[None], np.ones(1), original.fitted.fit)
    optimism = np.nan
    if with_c:
        rows = bench.stack.imputation(number)
        optimism = _concordance(bench, index, np.repeat(rows, counts)) - _concordance(bench, index, rows)
    return Replicate(draft.model, float(line.coefficients[0]), optimism, is_incomplete)


def _concordance(bench: Workbench, index: np.ndarray, rows: np.ndarray) -> float:
    # Equal rows must tie, whatever the order in which their products were summed.
    return bench.stack.outcome.take(rows).mean_c(bench.stack.study[rows], index[rows].round(9))


def _sort_out(
    outcomes: Sequence[Replicate | str], rules: Bootstrap
) -> tuple[list[Replicate], dict[str, int]]:
    failures = Counter(one for one in outcomes if isinstance(one, str))
    if failures.total() > rules.max_failed * rules.resamples:
        raise FitError(
            f"{failures.total()} of {len(outcomes)} bootstrap resamples failed, which is more than "
            f"{100 * rules.max_failed:g}%. Most often, {failures.most_common(1)[0][0]}. Use fewer "
            "knots or predictors, or raise `bootstrap.max_failed`."
        )
    return [one for one in outcomes if isinstance(one, Replicate)], dict(failures.most_common())


def _slopes(done: Sequence[Replicate]) -> np.ndarray:
    """A resample that selected nothing has no slope."""
    slopes = np.array([one.slope for one in done])
    return slopes[~np.isnan(slopes)]


def _shrinkage(done: Sequence[Replicate]) -> float:
    slopes = _slopes(done)
    return float(np.clip(slopes.mean(), 0, 1)) if len(slopes) else 1.0
