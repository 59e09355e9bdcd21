"""A global model as the prior for each study's own (Steyerberg 2019, section 8.3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.performance import Validated
from ipdma.analysis.validation.performance import validate
from ipdma.analysis.validation.refitting import HeldOut, folds_within_studies
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.data.published import Model
from ipdma.data.roster import with_status
from ipdma.parallel import map_tasks
from ipdma.stats.mixed import posterior_modes
from ipdma.stats.rubin import combine_vectors


@dataclass(frozen=True)
class LocalModels:
    before: Validated
    after: Validated
    """Cross-validated within each study."""
    coefficients: pd.DataFrame
    """study, term, label, prior, prior_sd, estimate, se, status."""
    saved: SavedModel | None
    """An equation for each study."""
    n_folds: int


def local_models(cohort: Cohort, validated: Sequence[Validated], folds: int, seed: int) -> list[LocalModels]:
    """For each model from a file that says how its coefficients vary between settings."""
    results = []
    for one in validated:
        model = one.scorer
        if (
            isinstance(model, Model)
            and model.equation
            and model.equation.covariance
            and model.equation.between
        ):
            prior = np.add(model.equation.covariance, model.equation.between)
            results.append(_localise(cohort.restricted(one.rows), one, model, prior, folds, seed))
    return results


def _localise(
    cohort: Cohort, before: Validated, model: Model, prior: np.ndarray, folds: int, seed: int
) -> LocalModels:
    fold, level = folds_within_studies(cohort, folds, seed), before.performance.level

    def fit_imputation(number: int) -> list[tuple[np.ndarray, np.ndarray]]:
        sample = cohort.sample(number, model.coding)
        return [
            posterior_modes(sample.take(fold != held_out).likelihood(), model.coefficients, prior)
            for held_out in range(folds + 1)
        ]

    imputed = map_tasks(fit_imputation, range(cohort.n_imputations), "local models")
    in_folds = np.mean([[modes for modes, _ in fits[:-1]] for fits in imputed], axis=0)
    position = pd.Series(fold * len(cohort.studies) + cohort.study_index, cohort.frame.index[cohort.analysed])
    after = validate(
        cohort, model.name, HeldOut(model.coding, np.vstack(in_folds), position), before.rows, level
    )

    modes, covariances = (np.array([fits[-1][part] for fits in imputed]) for part in (0, 1))
    tables, equations = [], []
    for at, study in enumerate(cohort.studies):
        mode, covariance = combine_vectors(modes[:, at], covariances[:, at])
        names = {"study": study, "term": model.coding.names, "label": model.coding.labels}
        before_data = {"prior": model.coefficients, "prior_sd": np.sqrt(np.diag(prior))}
        tables.append(
            pd.DataFrame(names | before_data | {"estimate": mode, "se": np.sqrt(np.diag(covariance))})
        )
        numbers = {"coefficients": mode.tolist(), "covariance": covariance.tolist()}
        equations.append(Equation(group=study, horizon=cohort.endpoint.predicted_at, n_studies=1, **numbers))
    studies = [*model.developed_in, *cohort.studies]
    saved = model_of(cohort, model.coding, equations, studies, level, "study")
    table = with_status(pd.concat(tables, ignore_index=True))
    return LocalModels(before, after, table, saved, folds)
