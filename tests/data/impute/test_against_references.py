import numpy as np
import pandas as pd
import pytest

from ipdma.analysis.effects import fit_studies
from ipdma.data.impute import impute
from ipdma.data.impute.hierarchy import Hierarchy
from tests.benchmarks.imputation import ist_with_gaps
from tests.benchmarks.timing import R_SCRIPTS
from tests.simulations.imputation import simulate


@pytest.mark.parametrize(
    ("gaps", "borrowing"), [("own", []), ("added", ["AUSL", "ITAL", "NORW", "POLA", "SWIT"])]
)
def test_ist_agrees_with_mice(public_data, gaps, borrowing):
    """tests/r/imputation.R, with 50 imputations. Where glm ran away, Firth's fit cannot be set beside it.

    With added gaps, all but the UK borrow for the few unconscious patients, which mice does not.
    """
    mice = pd.read_csv(R_SCRIPTS / f"imputation_{gaps}.csv")
    mice = mice[mice.groupby("study")["within"].transform("max") < 100]
    ours = fit_studies(impute(*ist_with_gaps(public_data, 50, gaps)).cohort).table
    ours = ours[ours["term"] != "intercept"].set_index("study").loc[mice["study"].unique()]
    assert len(ours) == len(mice) == 48
    difference, se = ours["estimate"].to_numpy() - mice["estimate"], np.sqrt(mice["within"] + mice["between"])
    z = (difference / np.sqrt(2 * mice["between"] / 50))[~mice["study"].isin(borrowing)]
    # Monte Carlo error alone gives a root mean square of 1 and, over these values, none beyond 4.
    assert np.sqrt((z**2).mean()) < 1.5
    assert z.abs().max() < 4
    assert (difference.abs() < se / 2).all()
    assert (ours["se"].to_numpy() / se).mean() == pytest.approx(1, abs=0.03)


def test_pooled_coefficients_recover_a_simulated_truth():
    results = simulate(25).loc["two-stage"]
    imputed = results.loc["imputed"]
    assert (imputed["bias"].abs() < 3 * imputed["error"]).all()
    assert imputed["coverage"].mean() > 0.88
    assert results.loc[("complete cases", "age"), "bias"] < -0.15


def test_the_hierarchy_gives_the_posterior_of_the_eight_schools():
    """The normal model of Rubin (1981), against direct integration over tau with the same priors."""
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    tau = np.linspace(0.01, 120, 4000)[:, None]
    weights = 1 / (se**2 + tau**2)
    total = weights.sum(axis=1, keepdims=True)
    mu = (weights * y).sum(axis=1, keepdims=True) / total
    density = np.sqrt(weights.prod(axis=1) / total[:, 0]) * np.exp(-(weights * (y - mu) ** 2).sum(axis=1) / 2)
    density *= (1 + (tau[:, 0] / 10) ** 2 / 3) ** -2
    pull = weights * se**2
    given_tau = y + pull * (mu - y)
    mean = np.average(given_tau, 0, density)
    variance = np.average(se**2 * (1 - pull) + pull**2 / total + (given_tau - mean) ** 2, 0, density)

    hierarchy, rng, draws = (
        Hierarchy(np.zeros((8, 1), bool), np.array([1e3]), np.array([10.0])),
        np.random.default_rng(0),
        [],
    )
    for _ in range(3000):
        hierarchy.update((se**-2)[:, None, None], (y / se**2)[:, None], rng)
        draws.append(hierarchy.draw[:, 0])
    assert np.mean(draws, axis=0) == pytest.approx(mean, abs=0.45)
    assert np.std(draws, axis=0) == pytest.approx(np.sqrt(variance), rel=0.06)
