"""Bias and coverage after imputing curves, interactions and unkind straight lines.

python -m tests.simulations.hard_imputation [replicates] [scenario ...]
"""

import sys
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ipdma.analysis.building.model import build_model
from ipdma.analysis.effects import fit_studies, pool_coefficients
from ipdma.analysis.validation.coverage import find_coverage
from ipdma.analysis.validation.performance import validate_models
from ipdma.data.expression import Expression
from ipdma.data.impute import impute
from ipdma.data.load import load_cohort
from ipdma.parallel import generator
from ipdma.params import Params


@dataclass(frozen=True)
class Scenario:
    """The outcome follows `formula` times `effect`, beside 0.4 age and 0.7 smoker."""

    formula: str = "x"
    effect: float = 0.7
    term: str = "x"
    """The name of the formula's coefficient under `settings`."""
    settings: dict = field(default_factory=dict)
    intercept: float = -1.5
    censored: bool = False
    n_studies: int = 5
    size: int = 1200
    share: float = 0.3
    """Of x and of smoker, missing more often with age, and x with the event and smoker without it."""
    n_lacking: int = 0
    """The studies that never measured x."""
    skewed: bool = False
    n_further: int = 0
    """More predictors, with small effects and a tenth missing."""

    def participants(self, rng):
        study = np.repeat(np.arange(self.n_studies), self.size)

        def by_study(sd):
            return rng.normal(0, sd, self.n_studies)[study]

        age = by_study(0.3) + rng.normal(size=len(study))
        smoker = (rng.random(len(study)) < expit(0.4 * age - 0.7)) * 1.0
        x = by_study(0.25) + 0.4 * age + 0.3 * (smoker - 0.35) + 0.9 * rng.normal(size=len(study))
        data = pd.DataFrame(
            {"study": study, "x": np.exp(x) if self.skewed else x, "age": age, "smoker": smoker}
        )
        lp = self.intercept + by_study(0.3) + 0.4 * age + 0.7 * smoker
        lp += self.effect * Expression(self.formula).evaluate(data)
        for number in range(self.n_further):
            data[f"further{number}"] = 0.4 * age + rng.normal(size=len(study))
            lp += 0.2 * (-1) ** number * data[f"further{number}"].to_numpy()
        if not self.censored:
            return data.assign(died=(rng.random(len(study)) < expit(lp)) * 1.0)
        occurs, leaves = rng.exponential(np.exp(-lp)), rng.exponential(4, len(study)).clip(max=2.5)
        return data.assign(died=(occurs < leaves) * 1.0, years=np.minimum(occurs, leaves))

    def with_gaps(self, data, rng):
        usual, died = 1.08 * logit(self.share) + 0.5 * data["age"], data["died"] - data["died"].mean()
        chances = {"x": expit(usual + died), "smoker": expit(usual - died)}
        chances["x"] += data["study"] < self.n_lacking
        chances |= dict.fromkeys(data.filter(like="further"), 0.1)
        gaps = {name: rng.random(len(data)) < chance for name, chance in chances.items()}
        return data.assign(**{name: data[name].mask(rows) for name, rows in gaps.items()})

    @property
    def as_in_smcfcs(self):
        """The outcome, with all follow-up."""
        return (
            {"column": "died", "time": "years", "horizon": 1, "follow_up": "all"} if self.censored else "died"
        )

    def params(self, **settings):
        """For `develop` or, with `models`, for `validate`."""
        outcome = {"column": "died", "time": "years", "horizon": 1} if self.censored else "died"
        predictors = ["x", "age", "smoker", *(f"further{number}" for number in range(self.n_further))]
        own = {"workflow": "validate"} if "models" in settings else {"predictors": predictors} | self.settings
        return Params(**{"study": "study", "outcome": outcome} | own | settings)

    def cohort(self, data, **settings):
        """Imputed, and with the model's terms."""
        params = self.params(**settings)
        cohort = impute(load_cohort(params, data), params).cohort
        return build_model(cohort, params).applied_to(cohort)

    def coefficient(self, data, **settings):
        """The row of `term` among the pooled coefficients."""
        table = pool_coefficients(fit_studies(self.cohort(data, **settings))).table
        return table.set_index("term").loc[self.term]

    @property
    def true_model(self):
        further = {f"further{number}": 0.2 * (-1) ** number for number in range(self.n_further)}
        coefficients = {self.formula: self.effect, "age": 0.4, "smoker": 0.7} | further
        return {"intercept": self.intercept, "coefficients": coefficients}

    def performance(self, data, models=None, **settings):
        """Of each published model, by default the true one."""
        params = self.params(models=models or {"True": self.true_model}, **settings)
        cohort = impute(load_cohort(params, data), params).cohort
        coverage = find_coverage(cohort, params.models, params.declared_columns())
        return [each.performance for each in validate_models(cohort, coverage)]


QUADRATIC = Scenario("x^2", 0.5, "x[power 2]", {"shapes": {"x": "quadratic"}})
INTERACTION = Scenario("x * age", 1.0, "x:age", {"interactions": ["x:age"]})
SHAPED = {
    "quadratic": QUADRATIC,
    "interaction": INTERACTION,
    "quadratic_censored": replace(QUADRATIC, censored=True),
    "interaction_censored": replace(INTERACTION, censored=True),
}
SCENARIOS = SHAPED | {
    "interaction_of_two_incomplete": Scenario("x * smoker", 1.0, "x:smoker", {"interactions": ["x:smoker"]}),
    "quadratic_never_measured": replace(QUADRATIC, n_studies=9, size=700, n_lacking=3),
    "strong": Scenario(effect=2.0),
    "strong_censored": Scenario(effect=1.5, censored=True),
    "skewed": Scenario(effect=0.4, skewed=True),
    "skewed_censored": Scenario(effect=0.4, skewed=True, censored=True),
    "rare_outcome": Scenario(effect=1.0, intercept=-5, size=3000),
    "mostly_missing": Scenario(share=0.7),
    "25_predictors": Scenario(n_further=22),
    "200_small_studies": Scenario(n_studies=200, size=30),
}


def simulate(name, replicates, imputations=5):
    """Means, with Monte Carlo errors for the estimates, of the pooled coefficient and calibration slope."""
    scenario, rows = SCENARIOS[name], []
    for number in range(replicates):
        rng = generator(1, name, number)
        full = scenario.participants(rng)
        gappy, settings = (
            scenario.with_gaps(full, rng),
            {"seed": number, "missing": {"imputations": imputations}},
        )
        effect = scenario.coefficient(gappy, **settings)
        slope = scenario.performance(gappy, **settings)[0].pooled("slope")
        rows.append(
            {
                "before_deletion": scenario.coefficient(full)["estimate"],
                "imputed": effect["estimate"],
                "covers": effect["lower"] < scenario.effect < effect["upper"],
                "slope": slope.estimate,
                "slope_covers": slope.lower < 1 < slope.upper,
            }
        )
    table = pd.DataFrame(rows)
    return {
        "truth": scenario.effect,
        **table.mean(),
        **table[["imputed", "slope"]].sem().add_suffix("_error"),
    }


if __name__ == "__main__":
    for name in sys.argv[2:] or SCENARIOS:
        found = simulate(name, int(sys.argv[1]) if sys.argv[1:] else 200)
        print(f"{name}:", ", ".join(f"{key} {value:.3f}" for key, value in found.items()), flush=True)
