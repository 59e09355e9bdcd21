"""Three ways to a model from the literature: Appendix B of Steyerberg 2019."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.coding import Coding
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel
from ipdma.data.review.literature import Published
from ipdma.data.review.target import Participants, Target
from ipdma.stats import literature
from ipdma.stats.literature import Coefficients
from ipdma.stats.logistic import fit_logistic
from ipdma.stats.meta import Pooled
from ipdma.stats.papers import pool_papers
from ipdma.stats.scales import t_quantile
from ipdma.stats.synthesis import implied_c, synthesise

OWN = "own"


@dataclass(frozen=True)
class LiteratureModel:
    published: Published
    level: float
    model: SavedModel
    table: pd.DataFrame
    """Each term's coefficient by each `approach`, of which the saved model is the one `selected`."""
    evidence: pd.DataFrame
    """Each term pooled over the publications alone."""
    firth: bool = False
    implied_c: float = np.nan

    @property
    def approach(self) -> str:
        return self.table.loc[self.table["selected"], "approach"].iloc[0]


def aggregate_models(
    published: Published, own: Participants, approach: str, level: float = 0.95
) -> LiteratureModel:
    """B.1. Every approach ends with the intercept of the participants' own setting."""
    fit = fit_logistic(own.x, own.y)
    slopes = literature.slopes_of(fit)
    together = literature.with_own(slopes, published.values, published.ses, published.papers)
    joint = literature.pool_jointly(*together, slopes.correlation)
    prior = literature.literature_prior(published.values, published.ses, published.papers, slopes.correlation)
    pooled = {
        "univariate": literature.pool_separately(*together, slopes.correlation),
        "multivariate": Coefficients(joint.mean, joint.covariance),
    }
    models = {
        OWN: Coefficients(fit.coefficients, fit.covariance),
        **{name: literature.with_local_intercept(own.x, own.y, one) for name, one in pooled.items()},
        "bayesian": literature.posterior_mode(own.x, own.y, prior),
    }
    saved = _saved(models[approach], approach, own, published, level)
    table = _tidy(models, approach, own.coding, level, dict.fromkeys(pooled, published.n_papers))
    return LiteratureModel(published, level, saved, table, _evidence(published, level), fit.firth)


def adapt_coefficients(published: Published, own: Participants, level: float = 0.95) -> LiteratureModel:
    """B.2."""
    columns = np.array([term.columns[0] for term in own.coding.terms])
    blocks = [1 + np.flatnonzero(columns == column) for column in own.coding.columns]
    result = literature.adapt(own.x, own.y, blocks, published.values, published.ses, published.papers, level)
    models = {
        "own univariable": result.univariable,
        "pooled univariable": _independent(result.pooled),
        OWN: result.multivariable,
        "adaptation": literature.with_local_intercept(own.x, own.y, result.adapted),
    }
    saved = _saved(models["adaptation"], "adaptation", own, published, level)
    table = _tidy(models, "adaptation", own.coding, level, {})
    return LiteratureModel(published, level, saved, table, _evidence(published, level), result.firth)


def synthesise_model(published: Published, target: Target, level: float = 0.95) -> LiteratureModel:
    """B.3. Two univariable slopes from one study are taken to be as correlated as their predictors."""
    values, ses, _ = literature.by_paper(published.values, published.ses, published.papers)
    slopes = literature.pool_separately(values, ses, target.population.correlation)
    model = synthesise(slopes, target.population)
    saved = _saved(model, "synthesis", target, published, level)
    models = {"pooled univariable": slopes, "synthesis": model}
    fewest = int(np.isfinite(values).sum(axis=0).min())
    table = _tidy(models, "synthesis", target.coding, level, dict.fromkeys(models, fewest - 1))
    c = implied_c(model.estimate[1:], target.population)
    return LiteratureModel(published, level, saved, table, _evidence(published, level), implied_c=c)


def _independent(pooled: Sequence[Pooled]) -> Coefficients:
    return Coefficients(np.array([one.estimate for one in pooled]), np.diag([one.se**2 for one in pooled]))


def _evidence(published: Published, level: float) -> pd.DataFrame:
    classical = published.source.classical_intervals
    table = pd.DataFrame(
        pool_papers(values, ses, published.papers, level, classical)
        for values, ses in zip(published.values.T, published.ses.T, strict=True)
    )
    table.insert(0, "term", published.terms)
    return table


def _tidy(
    models: Mapping[str, Coefficients], selected: str, coding: Coding, level: float, dfs: Mapping[str, int]
) -> pd.DataFrame:
    """An approach that is a meta-analysis of k studies has intervals from t, on its k − 1 `dfs`."""
    parts = []
    for approach, model in models.items():
        reach = model.se * t_quantile(level, dfs.get(approach) or np.inf)
        lower, upper = model.estimate - reach, model.estimate + reach
        names = {"approach": approach, "term": coding.names[-len(model.estimate) :]}
        numbers = {"estimate": model.estimate, "se": model.se, "lower": lower, "upper": upper}
        parts.append(pd.DataFrame(names | numbers | {"selected": approach == selected}))
    return pd.concat(parts, ignore_index=True)


def _saved(
    model: Coefficients,
    approach: str,
    setting: Participants | Target,
    published: Published,
    level: float,
) -> SavedModel:
    equation = Equation(
        variant=approach, coefficients=model.estimate.tolist(), covariance=model.covariance.tolist()
    )
    return SavedModel(
        outcome=setting.outcome,
        link="logit",
        confidence=level,
        studies=published.studies,
        derivations=setting.derivations,
        predictors=setting.variables,
        terms=setting.coding.terms,
        equations=(equation,),
    )
