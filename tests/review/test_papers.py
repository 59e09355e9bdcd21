"""Rows from one paper. Unless a test says otherwise, expected values come from tests/r/review.R.

rma.mv's optimiser limits the agreement to about 1e-5.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import logit
from scipy.stats import t

from ipdma.analysis.estimates import Estimates, funnel, leave_one_out, pool_counts
from ipdma.analysis.moderators import subgroups
from ipdma.analysis.review.check import check_review
from ipdma.analysis.review.drivers import find_drivers
from ipdma.analysis.review.performance import pool_performance
from ipdma.analysis.review.rule import calibrate_rule
from ipdma.analysis.review.sensitivity import examine_characteristics, pool_in_other_ways
from ipdma.data.review.draft import draft_review
from ipdma.data.review.rule import read_rule
from ipdma.errors import DataError
from ipdma.params import load_params
from ipdma.report.review import pooled as report
from ipdma.stats.papers import pool_papers
from ipdma.stats.scales import IDENTITY
from tests.review.projects import example, models_of, review_of, settings_for, with_tables
from tests.simulations.review import rows_of_papers, scored

TABLE = pd.read_csv(Path(__file__).with_name("papers.csv"))
LIMITS = ["estimate", "lower", "upper"]


@pytest.fixture
def review(tmp_path):
    return review_of(settings_for(tmp_path, TABLE, study_covariates=["age", "design"]))


def test_the_draft_for_tzoulakis_table_gives_metafors_three_level_result(public_data, tmp_path):
    (tmp_path / "draft.yml").write_text(draft_review(public_data / "tzoulaki.csv", params_folder=tmp_path))
    draft = load_params(tmp_path / "draft.yml")
    assert draft.columns == example("tzoulaki").columns
    row = pool_performance(review_of(draft)).table.iloc[0]
    assert list(row[["studies", "papers", *LIMITS, "tau_between", "tau_within"]]) == approx(
        [100, 27, 0.701345541, 0.667321133, 0.733280969, 0.378194230, 0.127648099], abs=1e-5
    )


def test_pooling_agrees_with_metafor(review):
    c = review.estimates[0].pool(0.95)
    assert (c.n_studies, c.n_rows) == (14, 37)
    assert (c.estimate, c.se, c.tau_between, c.tau_within, c.i2 / 100) == approx(
        (1.070444286, 0.069013087, 0.212190030, 0.169860664, 0.845366187), abs=1e-5
    )
    assert 0.921350575 - 0.01 < c.lower <= 0.921350575 + 1e-5


def test_the_classical_prediction_interval_has_t_on_two_less_than_the_papers(tmp_path):
    c = review_of(settings_for(tmp_path, TABLE, prediction_interval="classical")).estimates[0].pool(0.95)
    reach = t.ppf(0.975, 12) * np.linalg.norm([0.069013087, 0.212190030, 0.169860664])
    assert c.pi_upper - c.estimate == approx(reach, abs=1e-4)


def test_regressions_agree_with_metafor_and_clubsandwich(review):
    age, design, *_ = examine_characteristics(review, ("age", "design"))
    for result, expected in (
        (age, (-0.012561047, 0.061325939, 0.219070968, 0.172348361, 0.048140615, 5.017667417)),
        (design, (0.250554940, 0.129068089, 0.193010321, 0.165974268, 0.131787921, 11.375543888)),
    ):
        fit, se = result.fit, result.fit.wald_covariance[1, 1] ** 0.5
        inflation, df = fit.sandwich.inflation(np.array([0, 1]))
        found = (fit.coefficients[1], se, fit.tau_between, fit.tau_within, se * inflation**0.5, df)
        assert found == approx(expected, rel=1e-4)
    # The robust test is the strictest here.
    assert design.p_value == approx(0.082898691, abs=1e-5)
    assert list(logit(design.table["estimate"].sort_values())) == approx([0.92912397, 1.18769177], abs=1e-5)


def test_omissions_funnels_and_a_common_effect_go_by_paper(review):
    estimates = review.estimates[0]
    omitted = leave_one_out(estimates).table.set_index("study")
    assert len(omitted) == 14
    assert logit(omitted.loc["Paper 2", "estimate"]) == approx(1.06840258, abs=1e-5)
    assert funnel(estimates).test.slope == approx(0.232591443, abs=1e-4)
    common = estimates.common_effect(0.95)
    assert (common.estimate, common.lower) == approx((1.07075841, 1.00896686))


def test_the_poisson_model_is_near_lme4s(review):
    """lme4 maximises a Laplace likelihood, which gives smaller variances than REML."""
    observed, expected = (TABLE["events"] // 20).to_numpy(), (TABLE["expected"] / 20).to_numpy()
    pooled = pool_counts(review.estimates[1], observed, expected, 0.95)
    assert (pooled.estimate, pooled.se) == approx((-0.153771825, 0.100982143), abs=0.01)
    assert pooled.tau == approx(0.177364022, abs=0.04)
    assert pooled.n_studies == 14


def test_many_rows_from_few_papers_earn_no_test_and_no_quoted_interval(tmp_path):
    review = review_of(settings_for(tmp_path, TABLE[:10], study_covariates=["age"]))
    assert funnel(review.estimates[0]).test is None
    assert examine_characteristics(review, ("age",))[0].fit is None
    assert "With under 5 papers, the data cannot tell" in report.answer(pool_performance(review))[-1].text


def test_repeating_a_lone_papers_result_adds_nothing():
    """By hand: the Wald interval of one row."""
    pooled = pool_papers(np.full(6, 0.8), np.full(6, 0.1), np.zeros(6))
    assert (pooled.estimate, pooled.upper) == approx((0.8, 0.8 + 0.1959964))
    assert np.isnan(pooled.pi_upper)


def test_a_paper_with_nearly_all_the_weight_still_gives_intervals():
    pooled = pool_papers(np.array([1, 1, 1.2, 0.7]), np.array([1e-6, 1e-6, 1, 1]), np.array([0, 0, 1, 2]))
    assert pooled.pi_lower <= pooled.lower < pooled.estimate == approx(1)


def test_order_and_unit_change_nothing():
    values, ses, papers = (TABLE[name].to_numpy() for name in ("c", "c_se", "study"))
    order = np.random.default_rng(1).permutation(len(values))
    one, other = (
        pool_papers(values, ses, papers),
        pool_papers(5 + 1e3 * values[order], 1e3 * ses[order], papers[order]),
    )
    for name in ("estimate", "lower", "pi_upper"):
        assert 5 + 1e3 * getattr(one, name) == approx(getattr(other, name))


def test_intervals_cover_with_few_papers_of_very_unequal_length():
    """Against the simulated truth. Pooled as independent, the confidence intervals cover 56%."""
    rng, found = np.random.default_rng(1), []
    for _ in range(200):
        paper = rows_of_papers(rng, 5)
        ses = 0.12 * rng.lognormal(0, 0.5, len(paper))
        values = rng.normal(0, 0.25, 5)[paper] + rng.normal(0, np.hypot(0.1, ses))
        found.append(scored("", pool_papers(values, ses, paper), np.hypot(0.25, 0.1)))
    covered = pd.DataFrame(found)[["CI", "PI"]].mean()
    assert covered["CI"] >= 0.92
    assert 0.92 <= covered["PI"] <= 0.98


def test_a_comparison_that_two_papers_repeat_is_not_taken_for_many():
    """Each paper has its own difference, around 0. The model's own test rejects in 65%."""
    rng, paper = np.random.default_rng(1), np.repeat(np.arange(12), [20, 20, *[1] * 10])
    group, ses, rejected = np.arange(50) % 2, np.full(50, 0.1), 0
    for _ in range(60):
        values = rng.normal(rng.normal(0, 0.2, (12, 2))[paper, group] + rng.normal(0, 0.3, 12)[paper], ses)
        estimates = Estimates("slope", "", IDENTITY, paper, values, ses, papers=paper)
        rejected += subgroups(estimates, pd.Series(group)).p_value < 0.05
    assert rejected <= 7


def test_five_models_in_the_same_papers_tell_no_more_than_one(tmp_path):
    def width(models):
        table = pd.concat(TABLE.assign(model=model) for model in models)
        settings = settings_for(tmp_path, table, study="study", drivers="design")
        row = find_drivers(review_of(settings), settings.drivers).table.iloc[0]
        return row["upper"] - row["lower"]

    assert width("ABCDE") == approx(width("A"), rel=0.05)


def test_what_says_that_rows_share_a_paper(tmp_path):
    def pooled(table, **keys):
        return list(pool_performance(review_of(settings_for(tmp_path, table, **keys))).table.loc[0, LIMITS])

    dependent = pooled(TABLE)
    distinct = TABLE.assign(study=[f"Cohort {at}" for at in TABLE.index])
    independent = pooled(distinct)
    assert dependent != approx(independent, abs=1e-3)
    assert pooled(TABLE, independent_rows=True) == independent
    assert pooled(distinct.assign(source=TABLE["study"]), paper="source") == dependent
    assert pooled(TABLE.assign(source=TABLE.index), paper="source") == independent
    respelt = TABLE["study"].where(TABLE.index % 2 == 0, TABLE["study"].str.upper())
    assert pooled(TABLE.assign(study=respelt)) == approx(dependent)
    # Without `study`, a first column that has another use names no papers, and a later one may.
    assert pooled(TABLE.set_index("design").reset_index(), study_covariates="design") == dependent
    assert (
        pooled(TABLE.drop(columns="study").set_index("design").reset_index(), study_covariates="design")
        == independent
    )


def test_an_overlooked_column_of_papers_is_drafted_and_queried(tmp_path):
    table = TABLE.assign(study=TABLE.index, PMID=TABLE["study"].str[6:])
    settings = settings_for(tmp_path, table, study="study")
    assert [query.column for query in check_review(settings).queries if "paper" in query.text] == ["PMID"]
    assert "\npaper: PMID " in draft_review(settings.data, params_folder=tmp_path)
    with pytest.raises(DataError, match="`PMID` must name the paper in every row"):
        check_review(settings_for(tmp_path, table.replace({"PMID": {"2": "NR"}}), paper="PMID"))


def test_repeats_and_lopsided_intervals_are_brought_to_light(tmp_path):
    table = "study,c,c_lower,c_upper\nA,0.7,0.65,0.75\nA,0.7,0.65,0.75\nB,0.71,0.38,0.74\nC,0.95,0.8,0.99\n"
    review = review_of(settings_for(tmp_path, table))
    assert [query.study for query in review.validations.source.queries] == ["B"]
    ways = pool_in_other_ways(review).set_index("analysis")
    assert ways.loc["Repeated results counted once", "studies"] == 3


def test_a_rules_cohorts_can_share_a_paper(tmp_path):
    table = pd.read_csv(example("clinical_rule").data)
    table["source"] = table["study"].replace({"Cohort B": "Cohort A", "Cohort C": "Cohort A"})
    settings = settings_for(tmp_path, table, rule={"derivation": "Derivation cohort"}, paper="source")
    pooled = calibrate_rule(read_rule(settings)).table
    assert set(zip(pooled["effects"], pooled["studies"], pooled["papers"], strict=True)) == {
        (effects, 9, 7) for effects in ("fixed", "random", "poisson")
    }


def test_published_models_from_one_paper_agree_with_metafor(tmp_path):
    table = pd.read_csv(example("literature").data)
    table["source"] = table["study"].replace(dict.fromkeys(["Paper 1", "Paper 2", "Paper 3"], "First"))
    named = models_of(with_tables(tmp_path, table, paper="source"))[0]
    slopes = named.table.query("approach == 'univariate'")["estimate"][1:]
    assert list(slopes) == approx([0.493173558, 0.190006904, 0.604786808], abs=1e-5)
    assert (len(named.published.studies), named.published.n_papers) == (5, 3)

    with pytest.raises(DataError, match=r"gives this term twice.*`literature.model`"):
        models_of(with_tables(tmp_path, table, study="source"))
    columns = example("literature").literature.model_dump() | {"model": "study"}
    labelled = models_of(with_tables(tmp_path, table, study="source", literature=columns))[0]
    pd.testing.assert_frame_equal(labelled.table, named.table)
