"""Each of these is a way in which a reader could work a secret out with a calculator."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import ipdma
from ipdma.data.model_file import SavedModel
from ipdma.errors import DataError
from tests.disclosure.planted import SECRETS, consortium, report_on, settings_for, with_more
from tests.review import invented
from tests.review.projects import EXAMPLES
from tests.stages import run_stages

# The stages that these routes do not pass through.
QUICK = {"skip": ["predictions", "robustness", "candidates"]}


def reports(secret, folder, counts=(1, 4), workflow="develop", outcome="binary", **settings):
    settings = settings_for(workflow, outcome) | {"stages": QUICK if workflow == "develop" else {}} | settings
    return [report_on(SECRETS[secret](consortium(), count), folder, **settings) for count in counts]


def model_of(report):
    return json.loads(next(block.json for block in report.blocks if hasattr(block, "json")))


def assert_alike(first, second, *names):
    for name in names:
        pd.testing.assert_frame_equal(first.tables[name], second.tables[name], obj=name)


def test_neither_the_size_of_a_tiny_study_nor_the_age_of_its_one_participant_comes_back(tmp_path):
    frame = with_more(consortium(sizes={"A": 100, "B": 90, "C": 80}), 1, study="Tiny", age=83.0)
    report = report_on(frame, tmp_path, **settings_for("develop", "binary"))
    studies = report.tables["studies"].set_index("study")
    assert studies["n"].fillna(-1).tolist() == [100, 90, 80, -1]
    assert "271 to 274 participants" in report.text and "271 participants" not in report.text
    means = report.tables["characteristics_by_study"].query("variable == 'age'").dropna(subset="mean")
    centre = 10 * model_of(report)["terms"][0]["centre"]
    overall = report.tables["characteristics"].set_index("variable").loc["age"]
    assert len(means) == 3 and centre == pytest.approx(overall["mean"])
    # Even with the size known, the age that is left over is uncertain by more than its SD.
    uncertainty = (271 * overall["rounded_to"] + means["rounded_to"] @ [100, 90, 80]) / 2
    assert uncertainty > 3 * overall["sd"]


@pytest.mark.parametrize("workflow", ["develop", "validate"])
def test_carriers_do_not_follow_from_the_mean_linear_predictor_or_the_centre(tmp_path, workflow):
    one, four = reports("carriers", tmp_path, workflow=workflow)
    assert_alike(one, four, "characteristics", "characteristics_by_study")
    name, column = ("case_mix", "lp_mean") if workflow == "develop" else ("linear_predictor", "mean")
    assert_allclose(*(own.tables[name].query("study == 'Small'")[column] for own in (one, four)), atol=0.05)
    if workflow == "develop":
        assert_alike(one, four, "coding")
        own = one.tables["study_coefficients"].query("study == 'Small'").set_index("term")
        assert own["status"].to_dict() == {"intercept": "ok", "age": "ok", "carrier": "hidden", "grade": "ok"}
    else:
        assert one.tables[name][column].equals(four.tables[name][column])


def test_a_total_of_events_does_not_follow_from_the_information_criteria(tmp_path):
    sizes = []
    for report in reports("events", tmp_path, outcome="survival"):
        row = report.tables["model_comparison"].iloc[0]
        sizes.append(np.exp((row["bic"] - row["minus_2_log_lik"]) / row["parameters"]))
    assert sizes[0] == pytest.approx(sizes[1])


def test_gaps_do_not_follow_from_the_denominator_of_a_mean(tmp_path):
    (report,) = reports("gaps", tmp_path, counts=[2])
    mean = (
        report.tables["characteristics_by_study"]
        .query("study == 'Small' and variable == 'age'")["mean"]
        .item()
    )
    possible = [gaps for gaps in range(1, 5) if np.isclose((mean * (74 - gaps)) % 1, [0, 1]).any()]
    assert len(possible) != 1 and mean == round(mean, 1)


def test_the_count_of_a_third_value_does_not_follow_from_mean_and_sd(tmp_path):
    (report,) = reports("third value", tmp_path, counts=[1])
    rows = report.tables["characteristics_by_study"].query("variable == 'grade'").set_index("study")
    assert rows["sd"].isna().tolist() == [False] * 4 + [True]
    # The other studies would give it back from the overall SD.
    assert (rows["rounded_to"] * [170, 140, 190, 150, 74] > 2).all()


def one_predictor(cells):
    rows = [
        (study, x, y)
        for study, own in cells.items()
        for (x, y), n in zip(np.ndindex(2, 2), own, strict=True)
        for _ in range(n)
    ]
    return pd.DataFrame(rows, columns=["study", "x", "y"])


def test_a_cell_of_a_two_by_two_table_does_not_follow_from_its_odds_ratio(tmp_path):
    cells = {"A": (60, 20, 30, 25), "B": (70, 15, 25, 20), "C": (55, 25, 35, 30), "Small": (50, 20, 14, 1)}
    report = report_on(one_predictor(cells), tmp_path, predictors=["x"], candidates={})
    for name in ("study_coefficients", "iecv_by_study", "setting_coefficients"):
        assert report.tables[name].query("study == 'Small'")["estimate"].isna().all()
    assert report.tables["case_mix"].query("study == 'Small'")["own_lp_sd"].isna().all()
    # With the others' tables known exactly, the pooled odds ratio would give it back.
    own = report.tables["study_coefficients"].query("term == 'x' and study != 'Small'")
    assert (own["rounded_to"] >= 0.2).all()
    assert report.tables["pooled_coefficients"].query("term == 'x'")["rounded_to"].item() >= 0.1


def test_a_model_that_is_a_table_with_a_small_cell_is_not_published(tmp_path):
    frame = one_predictor({"A": (60, 20, 30, 1), "B": (70, 15, 25, 1)})
    with pytest.raises(DataError, match=r"would give it away.*--unprotected"):
        report_on(frame, tmp_path, predictors=["x"])
    assert model_of(report_on(frame, tmp_path, predictors=["x"], min_cell_count=1))


def test_no_two_thresholds_enclose_a_small_count(tmp_path):
    frame = consortium()
    report = report_on(frame, tmp_path, **settings_for("validate", "binary"))
    risk = expit(-4.4 + 0.06 * frame["age"])
    for study, rows in report.tables["decision_curves_by_study"].query("model == 'Plain'").groupby("study"):
        own, odds = frame["study"] == study, rows["threshold"] / (1 - rows["threshold"])
        treated = risk[own].to_numpy() >= rows[["threshold"]].to_numpy()
        true, false = (treated @ (frame["y"][own] == y).to_numpy(int) / own.sum() for y in (1, 0))
        step = round((rows["rounded_to"] / (1 + odds)).iloc[0], 6)
        assert step * own.sum() > 2.5
        assert (abs(rows["net_benefit"] - (true - false * odds)) <= step * (1 + odds) / 2 + 1e-9).all()
        # It is made of whole steps, counted from none or from all.
        events, whole = frame["y"][own].mean(), np.arange(60)[:, None] * step
        possible = (
            np.append(whole, events - whole)[:, None, None]
            - np.append(whole, 1 - events - whole)[:, None] * odds.to_numpy()
        )
        assert np.isclose(possible, rows["net_benefit"], atol=1e-9).any(axis=(0, 1)).all()


def test_the_events_between_two_horizons_do_not_follow_from_the_settings_intercepts(tmp_path):
    frame = consortium()
    between = frame.index[(frame["study"] == "Small") & (frame["ending"] == 1) & frame["time"].between(1, 2)]
    frame.loc[between[2:], "time"] = 0.5
    report = report_on(frame, tmp_path, **settings_for("develop", "survival"), stages=QUICK)
    for equation in model_of(report)["equations"]:
        assert equation["by_study"]["Small"][0] == round(equation["by_study"]["Small"][0], 2)


def test_a_few_in_one_studys_subgroup_do_not_follow_from_its_pooled_performance(tmp_path):
    (report,) = reports("subgroup", tmp_path, counts=[3], workflow="validate")
    assert report.tables["participant_subgroups"]["rounded_to"].notna().all()


def test_a_value_beyond_a_cap_does_not_follow_from_two_means(tmp_path):
    frame = with_more(
        consortium().assign(age=lambda rows: rows["age"].clip(upper=84)), 1, study="A", age=93.0
    )
    predictors = {"capped": {"derive": "min(age, 85)"}, "carrier": {}}
    report = report_on(frame, tmp_path, predictors=predictors, subgroups=["age"], stages=QUICK)
    rows = report.tables["characteristics_by_study"].query("study == 'A'").set_index("variable")
    assert (171 * rows.loc[["capped", "age"], "rounded_to"] > 30).all()
    models = {"M": {"intercept": -4, "coefficients": {"age": 0.05, "max(age - 85, 0)": 0.08}}}
    report = report_on(frame, tmp_path, workflow="validate", predictors={}, models=models)
    assert report.tables["linear_predictor"].query("study == 'A'")["mean"].isna().all()


def test_a_small_band_of_a_score_does_not_follow_from_the_expected_events(tmp_path):
    score = {"points": {"age >= 60": 1, "age >= 84": 1}, "risks": {0: 0.113, 1: 0.217, 2: 0.471}}
    report = report_on(consortium(), tmp_path, workflow="validate", predictors={}, models={"Score": score})
    rows = report.tables["validation_by_study"].query("model == 'Score' and measure == 'oe'")
    few = consortium().query("age >= 84")["study"].value_counts().loc[lambda counts: counts < 5].index
    assert len(few) and (rows.set_index("study").loc[few, "rounded_to"] >= 0.02).all()
    assert rows["estimate"].notna().all()


def test_a_saved_model_gives_nearly_the_same_risks_and_limits(tmp_path):
    frame = SECRETS["carriers"](consortium(), 2)
    settings = settings_for("develop", "binary") | {"shapes": {"age": "spline"}, "stages": QUICK}
    rounded, whole = (
        ipdma.predict(
            SavedModel.model_validate(model_of(report_on(frame, tmp_path, **settings, min_cell_count=least))),
            frame,
        )
        for least in (5, 1)
    )
    width = whole["upper"] - whole["lower"]
    assert (abs(rounded["risk"] - whole["risk"]) < 0.05 * width).all()
    assert_allclose(*(logit(own["upper"]) - logit(own["lower"]) for own in (rounded, whole)), rtol=0.1)


def test_a_small_cell_of_a_reviews_own_participants_does_not_follow_from_their_odds_ratio(tmp_path):
    own = invented.participants(np.random.default_rng(0), 400)
    own.loc[own.index[(own["smoker"] == 1) & (own["died"] == 1)][2:], "died"] = 0
    own.to_csv(tmp_path / "own.csv", index=False)
    literature = {"participants": "own.csv"}
    (tmp_path / "params.yml").write_text(
        json.dumps({"extends": str(EXAMPLES / "literature.yml"), "literature": literature})
    )
    report = run_stages(tmp_path / "params.yml", audience="teaching")
    report.check_well_formed()
    table = report.tables["adaptation_coefficients"].set_index(["term", "approach"])
    assert table["estimate"].isna()["smoker"].to_dict() == {
        "own univariable": True,
        "pooled univariable": False,
        "own": True,
        "adaptation": False,
    }
    assert table["rounded_to"].dropna().gt(0).all()


def with_events(sizes, events):
    frame = consortium(sizes=sizes)
    return frame.assign(y=1 * (frame.groupby("study").cumcount() < frame["study"].map(events)))


def test_two_models_rows_of_small_studies_do_not_differ_by_one_study(tmp_path):
    events = {"A": 60, "B": 50} | {f"Small {at}": 2 + at % 2 for at in range(6)}
    frame = with_events({study: 400 if count > 4 else 60 for study, count in events.items()}, events)
    model = {"intercept": -5.5, "coefficients": {"age": 0.05}}
    models = {"All": model, "Most": model | {"developed_in": ["Small 0"]}}
    settings = {"workflow": "validate", "outcome": "y", "predictors": ["age"], "models": models}
    tables = report_on(frame, tmp_path, **settings).tables
    assert "6 smallest studies" in set(tables["validation_1"]["study"])
    assert not tables["validation_2"]["study"].str.contains("smallest").any()


@pytest.mark.parametrize("separate", [False, True])
def test_a_large_study_s_calibration_does_not_give_back_the_events_that_its_model_came_from(
    tmp_path, separate
):
    sizes, events = {"Large": 1500, "Middle": 200, "Small": 80}, {"Large": 70, "Middle": 8, "Small": 2}
    if separate:
        events |= {"A": 60, "B": 50} | {f"West {at}": 2 + at % 2 for at in range(5)}
        sizes = dict.fromkeys(events, 90) | sizes | {"A": 900, "B": 800}
    frame = with_events(sizes, events)
    frame["region"] = np.where(frame["study"].isin(["Large", "Middle", "Small"]), "East", "West")
    model = {"separate_by": "region"} if separate else {}
    report = report_on(frame, tmp_path, outcome="y", predictors=["age"], model=model, stages=QUICK)
    row = report.tables["iecv_by_study"].query("study == 'Large' and measure == 'oe'").iloc[0]
    # Its expected events are in proportion to the others' events, 8 and the secret.
    assert row["rounded_to"] / row["estimate"] > 0.5 * np.log((8 + 4) / (8 + 1))


def test_a_rounded_model_gives_no_narrower_intervals(tmp_path):
    frame = with_events({"A": 500, "B": 400, "C": 450, "Small": 200}, {"A": 70, "B": 30, "C": 90, "Small": 3})
    widths = []
    for least in (1, 5, 10):
        report = report_on(
            frame, tmp_path, outcome="y", predictors=["age"], min_cell_count=least, stages=QUICK
        )
        risks = SavedModel.model_validate(model_of(report)).predict(frame)
        widths.append(logit(risks["upper"]) - logit(risks["lower"]))
    assert (np.array(widths[1:]) > 0.99 * np.array(widths[0])).all()
