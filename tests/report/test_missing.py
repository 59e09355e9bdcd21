import numpy as np
import pandas as pd
import pytest

from ipdma.analysis.imputation_checks import check_imputations
from ipdma.analysis.missing import describe_gaps
from ipdma.report import missing as report
from ipdma.report import missing_figures as figures
from ipdma.report import style
from ipdma.report.blocks import Answer, Figure, Method
from tests.data.impute.gappy import never, people, run, without
from tests.stages import protected


def gaps_of(imputed):
    return protected(describe_gaps(imputed), imputed.cohort)


def blocks(imputed):
    gaps, checks = protected([describe_gaps(imputed), check_imputations(imputed)], imputed.cohort)
    found = [
        report.methods(gaps),
        report.handling(gaps),
        report.summary_table(gaps),
        report.study_table(gaps),
    ]
    found += [figures.gap_map(gaps), *figures.convergence(checks), *figures.distributions(checks)]
    return [block for block in (*found, *report.answer(gaps)) if block]


def words(imputed):
    return " ".join(getattr(block, "text", "") for block in blocks(imputed))


def with_counts(**counts):
    """Four studies of 300, each lacking the marker in this many rows."""
    data = people()
    lacking = data.groupby("study").cumcount() < data["study"].map(counts).fillna(0)
    return data.assign(marker=data["marker"].mask(lacking))


def marker_rows(data, **missing):
    gaps = gaps_of(run(data, **missing))
    total = gaps.totals.set_index("variable").loc["marker"]
    return gaps, gaps.table[gaps.table["variable"] == "marker"], total


def test_complete_data_gets_a_sentence_and_nothing_else():
    method, answer = blocks(run(people()))
    assert (type(method), type(answer)) == (Method, Answer)
    assert "all 1,200 eligible participants" in answer.text


def test_gaps_are_counted_by_study():
    gaps, rows, total = marker_rows(with_counts(S0=30, S1=300, S3=75), imputations=2)
    assert rows["pattern"].tolist() == ["sporadic", "systematic", "complete", "sporadic"]
    assert rows["percent"].tolist() == [10, 100, 0, 25]
    assert total[["missing", "studies_sporadic", "studies_systematic"]].tolist() == [405, 2, 1]
    assert report.study_table(gaps).shown["marker"].tolist() == ["30 (10.0)", "All", "75 (25.0)"]
    assert report.answer(gaps)[0].text.startswith("405 of 1,200 participants (34%)")


@pytest.mark.parametrize("small", [2, 298])
def test_a_small_count_makes_its_total_a_range(small):
    _, rows, total = marker_rows(with_counts(S0=small, S1=300, S2=40, S3=75), imputations=2)
    assert rows["status"].tolist() == ["hidden", "ok", "ok", "ok"]
    assert rows["missing"].isna().tolist() == [True, False, False, False]
    assert pd.isna(total["missing"]) and total["at_least"] == 415 + (1 if small == 2 else 296)


@pytest.mark.parametrize("method", ["auto", "complete_case"])
def test_nothing_tells_one_small_count_from_another(method):
    def shown(count):
        # Where they are left out, it is the number analysed that the reader knows.
        data = with_counts(S0=4).drop(index=range(4 - count if method == "complete_case" else 0))
        gaps, *_ = marker_rows(data if method == "complete_case" else with_counts(S0=count), method=method)
        colours = figures.gap_map(gaps).figure.axes[0].collections[-1].get_facecolor().tolist()
        return gaps.table.to_csv(), gaps.totals.to_csv(), report.answer(gaps)[0].text, colours

    assert shown(1) == shown(4)


def test_a_few_missing_outcomes_do_not_follow_from_the_denominators():
    data = with_counts(S1=50)
    gaps = gaps_of(run(data.assign(died=data["died"].mask(data.index < 2)), imputations=2))
    outcome = gaps.table[(gaps.table["variable"] == "died") & (gaps.table["study"] == "S0")]
    assert outcome[["n", "missing"]].isna().all(axis=None)
    assert gaps.totals.loc[0, ["n", "missing"]].isna().all()


def test_the_checks_show_no_extreme_and_no_few_values():
    data = without(people(), "marker")
    data.loc[data["marker"].first_valid_index(), "marker"] = 987
    data.loc[:2, "age"] = np.nan
    checks = check_imputations(run(data, imputations=3))
    assert ([each.name for each in checks.variables], checks.too_few) == (["marker"], ("age",))
    assert checks.table[["lower", "upper"]].abs().max(axis=None) <= 2
    assert checks.table[["observed", "imputed"]].sum().tolist() == pytest.approx([1, 1], abs=0.03)
    assert checks.traces[["imputation", "iteration"]].max().tolist() == [3, 5]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"imputations": 2}, "a multilevel model drew on the other studies"),
        ({"imputations": 2, "method": "within_study"}, "leave nobody to analyse in S1"),
        ({"method": "complete_case"}, "leave nobody to analyse in S1"),
        ({"imputations": 2, "top": {"workflow": "validate"}}, "were left missing"),
    ],
)
def test_the_text_says_what_became_of_a_study_that_lacks_a_predictor(settings, said):
    text = words(run(never(without(people(), "marker"), "S1", "stage"), **settings))
    assert "Never measured: stage in S1." in text
    assert said in text


def test_many_studies_and_thirty_predictors_fit_the_page():
    data, rng = people((12,) * 70), np.random.default_rng(7)
    more = {f"A rather long name, number {i}": rng.normal(size=len(data)) for i in range(26)}
    imputed = run(
        without(data.assign(**more), *more, "stage"), imputations=2, iterations=2, method="multilevel"
    )
    drawn = [block.figure for block in blocks(imputed) if isinstance(block, Figure)]
    assert len(drawn) == 3
    for figure in drawn:
        assert figure.get_figheight() <= style.MAX_HEIGHT + 1e-9
        assert all(axes.get_position().height * figure.get_figheight() > 0.4 for axes in figure.axes)


def test_nothing_tells_how_few_values_a_study_has():
    def shown(values):
        imputed = run(with_counts(S0=300 - values), imputations=2)
        gaps = gaps_of(imputed)
        return gaps.table.to_csv(), gaps.totals.to_csv(), words(imputed)

    assert shown(1) == shown(4)
    assert "1 study recorded “marker” for few or none" in shown(1)[-1]


@pytest.mark.parametrize(("method", "said"), [("auto", True), ("complete_case", False)])
def test_performance_is_said_to_assume_every_predictor_where_there_was_imputation(method, said):
    gaps = gaps_of(run(with_counts(S0=30), method=method))
    assert ("every predictor measured" in report.methods(gaps).text) == said
    assert ("assumes that every predictor is measured" in report.answer(gaps)[0].text) == said


def test_the_methods_name_further_terms_and_derived_variables():
    predictors = {"age": {}, "marker": {}, "square": {"derive": "marker^2", "label": "Square"}}
    text = words(run(with_counts(S0=30), predictors=predictors, imputations=2))
    assert "logistic regression on all the variables and the non-linear terms" in text
    assert "Gaps in Square were computed from the imputed inputs." in text
