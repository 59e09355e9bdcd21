"""Reading, checking and drafting."""

import pytest
from pydantic import ValidationError

from ipdma.analysis.review.check import check_review
from ipdma.data.review.draft import draft_review
from ipdma.errors import DataError
from ipdma.params import Params, load_params
from tests.review.projects import EXAMPLES, example, review_of, settings_for

HEADER = "study,n,events,expected,c,c_se,c_lower,c_upper\nA,100,10,9,0.7,,0.6,0.8\n"


def test_all_bad_cells_are_named_by_row_at_once(tmp_path):
    rows = [
        "B,100,10,9,1.2,,,",
        "C,100,101,9,,,,",
        "D,100,10,9,0.7,,0.8,0.6",
        "E,100,10,9,0.9,,0.6,0.8",
        "F,100,10,9,0.7,0,,",
    ]
    with pytest.raises(DataError) as error:
        check_review(settings_for(tmp_path, HEADER + "\n".join(rows)))
    for expected in (
        "5 problems",
        "Line 3 of table.csv (B) has 1.2: `c` must lie between 0 and 1",
        "Line 4 of table.csv (C) has 101 and 100: there are more events",
        "Line 5 of table.csv (D) has 0.8 and 0.6: the limits `c_lower` and `c_upper` are reversed",
        "Line 6 of table.csv (E) has 0.9: the estimate lies outside",
        "Line 7 of table.csv (F) has 0: `c_se` must be above 0",
    ):
        assert expected in str(error.value)


def test_a_word_among_numbers_and_a_misspelt_column_are_errors(tmp_path):
    with pytest.raises(DataError, match=r'`c` should hold numbers, but holds "0.7 \(0.6-0.8\)" \(line 3'):
        check_review(settings_for(tmp_path, HEADER + "B,100,10,9,0.7 (0.6-0.8),,,"))
    with pytest.raises(DataError, match="Did you mean `events`"):
        check_review(settings_for(tmp_path, HEADER, columns={"c": "c", "events": "event"}))


def test_percentages_are_refused_with_a_remedy_that_works(tmp_path):
    table = "study,n,observed_risk,expected_risk\nA,100,12,0.1\nB,200,8,0.1\n"
    with pytest.raises(DataError, match=r"variables: \{observed_risk: \{factor: 0.01\}\}"):
        check_review(settings_for(tmp_path, table))
    review = review_of(settings_for(tmp_path, table, variables={"observed_risk": {"factor": 0.01}}))
    assert list(review.table["estimate"]) == pytest.approx([1.2, 0.8])
    assert review.validations.source.changes == ("observed_risk: Multiplied by 0.01",)


@pytest.mark.parametrize("label", ["Total", "POOLED estimate"])
def test_a_summary_row_is_not_pooled_as_a_study(tmp_path, label):
    with pytest.raises(DataError, match=r"Line 3 .* looks like a summary"):
        check_review(settings_for(tmp_path, HEADER + label + ",100,10,9,0.7,,,"))


def test_a_table_with_nothing_to_pool_fails_its_check(tmp_path):
    with pytest.raises(DataError, match="No row can be pooled"):
        check_review(settings_for(tmp_path, "study,c\nA,0.7\nB,0.8\n"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "describes its table by one of"),
        ({"columns": {"n": "n"}}, "nothing can be pooled"),
        ({"columns": {"c": "c"}, "drivers": ["design"]}, "needs `columns.model`"),
        ({"columns": {"c": "c"}, "eligibility": [{"keep": "n > 100"}]}, "is for participant data"),
        ({"columns": {"c": "c"}, "paper": "doi", "independent_rows": True}, "cannot go with"),
        ({"rule": {"n": "n"}}, "either `derivation`"),
        (
            {"literature": {"coefficient": "b", "se": "se"}, "adaptation": True},
            "need `literature.participants`",
        ),
        ({"columns": {"c": "c"}, "workflow": "develop"}, "needs `workflow: review`"),
        ({"columns": {"c": "c"}, "missing": {"method": "multilevel"}}, "review workflow has no use for it"),
        ({"columns": {"c": "c"}, "horizon_choice": {"others": "extrapolate"}}, "needs `at`"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Params(**{"workflow": "review"} | keys)


def drafted(table, folder):
    (folder / "draft.yml").write_text(draft_review(table, params_folder=folder), encoding="utf-8")
    return load_params(folder / "draft.yml")


@pytest.mark.parametrize("name", ["euroscore", "framingham"])
def test_a_draft_finds_the_columns_of_published_tables(name, public_data, tmp_path):
    draft, written = drafted(public_data / f"{name}.csv", tmp_path), example(name)
    assert (draft.study, draft.columns) == (written.study, written.columns)


def test_a_draft_tells_the_kinds_of_table_apart(tmp_path):
    for name, key in (("several_models", "columns"), ("clinical_rule", "rule")):
        assert getattr(drafted(example(name).data, tmp_path), key) == getattr(example(name), key)
    text = draft_review(EXAMPLES / "examples" / "invented_coefficients.csv", params_folder=tmp_path)
    assert "literature:\n  term: term\n" in text


def test_a_draft_of_an_untidy_table_passes_its_check(public_data, tmp_path):
    """The data's documentation counts 37 rows without an interval."""
    draft = drafted(public_data / "kidney_models.csv", tmp_path)
    assert (draft.study, draft.columns.c, draft.columns.c_lower) == ("Study", "est", "lowerci")
    assert "no standard error 37" in check_review(draft).summary


def test_a_slip_in_a_compared_word_is_refused(tmp_path):
    table = "study,c,c_se,design\nA,0.7,0.02,Cohort\nB,0.8,0.02,Trial\nC,0.75,0.03,Trial\n"
    variables = {"c_se": {"derive": "if_else(design == 'Trail', c_se * 2, c_se)"}}
    with pytest.raises(DataError, match='"Trail", but its values are "Cohort", "Trial"'):
        review_of(settings_for(tmp_path, table, study="study", variables=variables))
