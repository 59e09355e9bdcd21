import numpy as np
import pandas as pd
import pytest
from pytest import approx

import ipdma
from ipdma.analysis.review.literature import adapt_coefficients
from ipdma.data.review.literature import read_published
from ipdma.data.review.target import read_participants, read_target
from ipdma.errors import DataError, FitError, ParamsError
from ipdma.stats.binary import Binary
from ipdma.stats.literature import Coefficients
from ipdma.stats.logistic import fit_logistic
from ipdma.stats.synthesis import Population, implied_c, synthesise
from tests.review import invented
from tests.review.projects import example, models_of, with_tables

TRUTH = [invented.INTERCEPT, *invented.SLOPES.values()]


def test_aggregation_and_adaptation_agree_with_r():
    """From tests/r/review.R. The optimisers of rma.mv and nlm limit the agreement."""
    aggregated, adapted, _ = models_of(example("literature"))
    by_approach = dict(iter(pd.concat([aggregated.table, adapted.table]).groupby("approach")))
    assert list(by_approach["univariate"]["estimate"][1:]) == approx(
        [0.50400061, 0.1900069, 0.60478681], abs=1e-6
    )
    assert list(by_approach["adaptation"]["estimate"][1:]) == approx(
        [0.49734105, 0.16200595, 0.38076899], abs=1e-6
    )
    assert list(by_approach["multivariate"]["estimate"]) == approx(
        [-7.309941, 0.504116, 0.190195, 0.604058], abs=2e-4
    )
    assert aggregated.model.equation().coefficients == approx(
        [-7.354529, 0.513633, 0.188899, 0.608459], abs=2e-4
    )
    assert list(by_approach["bayesian"]["se"]) == approx([0.500493, 0.063525, 0.029503, 0.082576], abs=2e-4)


def test_every_approach_recovers_a_known_truth(tmp_path):
    rng = np.random.default_rng(3)
    published, own = invented.publications(rng, 30, 30, (4000, 6000)), invented.participants(rng, 8000)
    models = models_of(with_tables(tmp_path, published, own))
    for approach, rows in pd.concat([model.table for model in models]).groupby("approach"):
        if approach in ("univariate", "multivariate", "bayesian", "adaptation", "synthesis"):
            assert (abs(rows["estimate"] - TRUTH) < 3 * rows["se"]).all(), approach
            assert (rows["se"] < [0.25, 0.03, 0.02, 0.06]).all(), approach
    # The univariable slope of age, which the last two start from, is far from the truth.
    assert models[2].evidence["estimate"][0] > TRUTH[1] + 0.1
    own["smoker"] = own["smoker"].astype(str).astype("category")
    for model in models:
        assert model.model.predict(own)["risk"].mean() == approx(own["died"].mean(), abs=0.015)


def test_synthesis_is_exact_for_normal_predictors_even_with_strong_effects():
    rng, correlation = np.random.default_rng(4), np.array([[1, 0.6, -0.3], [0.6, 1, 0], [-0.3, 0, 1]])
    mean, sd, truth = np.array([1, 0, -2]), np.array([1, 2, 0.5]), np.array([0.5, 1.2, -0.4, 2.0])
    x = np.column_stack(
        [np.ones(400_000), rng.multivariate_normal(mean, correlation * np.outer(sd, sd), 400_000)]
    )
    y = (rng.logistic(size=len(x)) < x @ truth) * 1.0
    slopes = np.array([fit_logistic(x[:, [0, at]], y).coefficients[1] for at in (1, 2, 3)])
    population = Population(y.mean(), mean, sd, np.zeros(3, bool), correlation)
    assert synthesise(Coefficients(slopes, np.eye(3)), population).estimate == approx(truth, abs=0.04)
    assert implied_c(truth[1:], population) == approx(Binary(y).concordance(x @ truth)["c"].value, abs=0.003)
    with pytest.raises(FitError, match="more than perfectly"):
        synthesise(Coefficients(np.array([3, -3, 3]), np.eye(3)), population)


def test_synthesis_recovers_the_slopes_of_binary_predictors():
    rng, n, truth = np.random.default_rng(6), 600_000, np.array([-2.5, 0.7, 1.2, 0.6])
    rare, common = rng.random((2, n)) < [[0.1], [0.4]]
    x = np.column_stack([np.ones(n), rng.normal(0.5 * common), rare, common])
    y = (rng.logistic(size=n) < x @ truth) * 1.0
    slopes = np.array([fit_logistic(x[:, [0, at]], y).coefficients[1] for at in (1, 2, 3)])
    columns, binary = x[:, 1:].T, np.array([False, True, True])
    population = Population(y.mean(), columns.mean(axis=1), columns.std(axis=1), binary, np.corrcoef(columns))
    # Three standard errors of the rare predictor's slope.
    assert synthesise(Coefficients(slopes, np.eye(3)), population).estimate == approx(truth, abs=0.035)
    alone = Population(0.2, np.array([0.5]), np.array([0.5]), np.array([True]), np.eye(1))
    # By hand: risks of 0.1 and 0.3.
    by_hand = [np.log(1 / 9), np.log(27 / 7)]
    assert synthesise(Coefficients(np.array(by_hand[1:]), np.eye(1)), alone).estimate == approx(by_hand)


def test_a_predictor_without_publications_keeps_its_own_slope(tmp_path):
    published = pd.read_csv(example("literature").data).query("term != 'smoker'")
    settings = with_tables(tmp_path, published)
    own = read_participants(settings)
    table = adapt_coefficients(read_published(settings, own.coding, "adaptation"), own).table
    smoker = table[table["term"] == "smoker"].set_index("approach")[["estimate", "se"]]
    assert list(smoker.loc["adaptation"]) == approx(list(smoker.loc["own"]))
    with pytest.raises(DataError, match=r'no univariable coefficient for the terms "smoker"'):
        read_published(settings, own.coding, "synthesis")


def test_a_published_model_with_other_predictors_is_left_out_by_name(tmp_path):
    published = pd.read_csv(example("literature").data).replace({"term": {"age": "AGE"}})
    published.loc[2, "term"] = "diabetes"
    aggregated = models_of(with_tables(tmp_path, published))[0].published
    assert aggregated.studies[0] == "Paper 2"
    assert aggregated.unused == (
        "The model of Paper 1: diabetes is not a term of the model; it lacks smoker.",
    )


def test_incomplete_participants_are_counted_without_a_small_count(tmp_path):
    own = invented.participants(np.random.default_rng(5), 300).astype(float)
    own.loc[:1, "age"] = np.nan
    assert read_participants(with_tables(tmp_path, None, own)).left_out.startswith(
        "Fewer than 5 others lacked"
    )
    with pytest.raises(DataError, match="need 10 complete rows"):
        read_participants(with_tables(tmp_path, None, own[:20]))


@pytest.mark.parametrize(
    ("of_a", "message"),
    [
        ({"b": 0.9}, "one correlation between `a` and `c`"),
        ({"b": 0.9, "c": -0.9}, "No population can have"),
        ({"d": 0}, "no other predictor"),
    ],
)
def test_correlations_must_be_complete_and_possible(of_a, message):
    population = {"a": {"correlations": of_a}, "b": {"correlations": {"c": 0.9}}, "c": {}}
    population = {name: given | {"mean": 0, "sd": 1} for name, given in population.items()}
    with pytest.raises(ParamsError, match=message):
        read_target(example("literature", synthesis={"risk": 0.1, "population": population}))


def test_every_model_from_the_literature_carries_its_truncation_and_its_range():
    predictors = {"age": {"per": 10}, "pressure": {"per": 10, "derive": "min(pressure, 140)"}, "smoker": {}}
    patients = pd.DataFrame({"age": [60, 60, 160], "pressure": [140, 180, 140], "smoker": 0})
    for result in models_of(example("literature", predictors=predictors)):
        risks = ipdma.predict(result.model, patients)
        assert risks["risk"][0] == risks["risk"][1]
        assert [status.split(" outside")[0] for status in risks["status"]] == ["ok", "ok", "age"]
