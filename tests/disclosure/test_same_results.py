"""Protection costs precision, and changes no result or conclusion."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

from ipdma.report.blocks import Answer, Figure, Table
from tests.disclosure.planted import NUMBER, SECRETS, consortium, report_on, settings_for, with_more

POOLED = {
    "develop": ["pooled_coefficients", "model_coefficients", "iecv_pooled", "prognostic_value"],
    "validate": [
        "validation_pooled",
        "head_to_head",
        "paired_differences",
        "added_value",
        "stacking_weights",
    ],
}


def awkward():
    """A study with 2 events in 74, one of a single participant, a few gaps, and a category of three."""
    frame = with_more(SECRETS["events"](consortium(), 2), 1, study="Tiny")
    frame.loc[[3, 4, 200], "age"] = np.nan
    return frame.assign(sex=frame["sex"].mask(frame.index.isin([7, 300, 500]), "X"))


def small_centres():
    """A rare outcome in forty centres of 40, and three large ones."""
    sizes = {f"Centre {at}": 40 for at in range(40)} | {"A": 600, "B": 500, "C": 400}
    frame = consortium(sizes=sizes)
    lp = 0.05 * (frame["age"] - 60) + 0.7 * frame["carrier"] - 3.3
    frame["y"] = 1 * (np.random.default_rng(1).random(len(frame)) < expit(lp))
    return frame.assign(
        ending=np.where(frame["y"], 1, 2 * (frame["ending"] == 2)),
        time=frame["time"].mask(frame["y"] == 1, frame["time"] % 2),
    )


def conclusions(report):
    """The answers without their numbers, but for those that only count the participants."""
    answers = [f"{block.text} {block.detail}" for block in report.blocks if isinstance(block, Answer)]
    answers = [text for text in answers if not text.startswith("The analysis has")]
    answers = [
        re.sub(r"(Follow-up (covered|did not cover)).*| of \d+ participants| participants(?= \()", "", text)
        for text in answers
    ]
    return [re.sub(r"#( to #)?", "#", NUMBER.sub("#", re.sub(r"[=<>] ?", "", text))) for text in answers]


@pytest.fixture(
    scope="module",
    params=[
        (awkward, "develop", "binary"),
        (awkward, "validate", "competing"),
        (small_centres, "develop", "survival"),
        (small_centres, "validate", "binary"),
    ],
    ids=lambda case: f"{case[0].__name__}-{case[1]}-{case[2]}",
)
def pair(request, tmp_path_factory):
    make, workflow, outcome = request.param
    folder, settings = tmp_path_factory.mktemp("pair"), settings_for(workflow, outcome)
    return workflow, *(report_on(make(), folder, **settings, min_cell_count=least) for least in (1, 5))


def test_pooled_results_differ_by_no_more_than_the_stated_rounding(pair):
    workflow, whole, protected = pair
    for name in [*POOLED[workflow], "participant_subgroups", "robustness_leave_one_out"]:
        exact, rounded = whole.tables[name], protected.tables[name]
        assert "rounded_to" not in exact
        assert name.startswith("robustness") or rounded["estimate"].isna().equals(exact["estimate"].isna()), (
            name
        )
        assert not (abs(rounded["estimate"] - exact["estimate"]) > rounded["rounded_to"] + 1e-9).any(), name
    exact, rounded = whole.tables["decision_curves"], protected.tables["decision_curves"]
    assert (abs(rounded["net_benefit"] - exact["net_benefit"]) <= rounded["rounded_to"]).all()


def test_every_interval_holds_the_true_one(pair):
    _, whole, protected = pair
    for name, exact in whole.tables.items():
        rounded = protected.tables[name]
        if "estimate" in exact and "lower" in exact and len(exact) == len(rounded):
            slack = 0.03 * (exact["upper"] - exact["lower"]).to_numpy()
            assert not (rounded["lower"].to_numpy() > exact["lower"].to_numpy() + slack).any(), name
            assert not (rounded["upper"].to_numpy() < exact["upper"].to_numpy() - slack).any(), name


def test_the_same_model_is_chosen_and_every_conclusion_is_the_same(pair):
    workflow, whole, protected = pair
    name = "model_comparison" if workflow == "develop" else "updating_test"
    assert protected.tables[name]["selected"].tolist() == whole.tables[name]["selected"].tolist()
    for ours, theirs in zip(conclusions(protected), conclusions(whole), strict=True):
        assert ours == theirs
    protected.check_well_formed()
    assert protected.uncited == set()


def test_the_largest_influence_takes_in_the_hidden_studies(pair):
    _, whole, protected = pair
    exact, rounded = (own.tables["robustness_leave_one_out"] for own in (whole, protected))
    assert (rounded["change"].abs() >= exact["change"].abs() - 1e-9).all()
    assert rounded["study"].tolist() == exact["study"].tolist()


def test_small_centres_are_shown_together(tmp_path):
    frame = small_centres()
    report = report_on(frame, tmp_path, **settings_for("develop", "binary"))
    events = frame.groupby("study")["y"].sum()
    small = events.index[events.between(1, 4)]
    printed = {block.name: block.shown for block in report.blocks if isinstance(block, Table)}
    for name in ("studies", "study_coefficients", "iecv_by_study", "setting_coefficients"):
        assert not printed[name].isin(list(small)).any(axis=None)
    others = printed["studies"].iloc[-2]
    assert (others["Participants"], others["Events"]) == (f"{40 * len(small):,}", str(events[small].sum()))
    together = report.tables["study_coefficients"].query("study == '40 smallest studies'")
    centres = frame[frame["study"].str.startswith("Centre")]
    expected = sm.Logit.from_formula("y ~ I(age / 10) + carrier + grade", centres).fit(disp=0)
    assert_allclose(together["estimate"][1:], expected.params[1:], atol=0.03)
    assert printed["iecv_by_study"].iloc[-1, 0] == "40 smallest studies"


def test_centres_that_are_shown_together_are_not_picked_by_their_events(tmp_path):
    frame = consortium(sizes={f"Centre {at}": 30 for at in range(80)} | {"A": 600, "B": 500})
    frame["y"] = 1 * (np.random.default_rng(1).random(len(frame)) < expit(0.05 * (frame["age"] - 60) - 3.7))
    truth = {"intercept": -6.7, "coefficients": {"age": 0.05}}
    settings = {"workflow": "validate", "outcome": "y", "predictors": ["age"], "models": {"True": truth}}
    report = report_on(frame, tmp_path, **settings)
    row = report.tables["validation_1"].query("study == '80 smallest studies' and measure == 'oe'").iloc[0]
    centres = frame[frame["study"].str.startswith("Centre")]
    expected = centres["y"].sum() / expit(0.05 * centres["age"] - 6.7).sum()
    assert row["estimate"] == pytest.approx(expected, abs=row["rounded_to"])
    assert row["lower"] < 1 < row["upper"]


def test_a_hidden_value_is_marked_in_figures_and_not_drawn_as_zero(tmp_path):
    frame = SECRETS["carriers"](consortium(), 2)
    report = report_on(frame, tmp_path, **settings_for("develop", "binary"))
    figures = {block.name: block for block in report.blocks if isinstance(block, Figure)}
    for name in ("distributions", "coefficients"):
        marked = [
            axes.get_title()
            for axes in figures[name].figure.axes
            for text in axes.texts
            if text.get_text() == "*"
        ]
        assert len(marked) == 1 and marked[0].startswith("carrier")
        assert "asterisk" in figures[name].caption


def test_where_nothing_is_hidden_no_estimate_is_rounded(tmp_path):
    settings = settings_for("develop", "binary")
    whole, protected = (
        report_on(consortium(), tmp_path, **settings, min_cell_count=least) for least in (1, 5)
    )
    for name in {*whole.tables} - {"decision_curves", "decision_curves_by_study"}:
        pd.testing.assert_frame_equal(
            protected.tables[name], whole.tables[name], check_frame_type=False, obj=name
        )
