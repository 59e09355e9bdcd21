"""Rare categories, predictors and combinations: never named, never estimated, and never in the way."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from typer.testing import CliRunner

import ipdma
from ipdma.cli import app
from ipdma.data.check import check_project
from ipdma.data.load import load_cohort
from ipdma.data.model_file import load_model
from ipdma.data.published import published_models
from ipdma.data.recipe import write_recipe
from ipdma.params import load_params
from ipdma.report.blocks import ModelFile
from ipdma.run.foresee import foresee
from tests.consortia import as_cohort, simulate_frame
from tests.data.projects import load
from tests.stages import run_on, run_stages

FRAME = simulate_frame(k=4, n=150)
ROW = np.arange(len(FRAME))
FEW = np.isin(ROW, [3, 160, 470])
PLACE = np.where(FEW, "Zanzibar", np.where(ROW % 3, "North", "South"))
CODE = np.where(FEW, 7, np.where(ROW % 3, 1, 2))


def project(folder, frame, **settings):
    frame.to_csv(folder / "data.csv", index=False)
    usual = {"data": "data.csv", "study": "study", "outcome": "y"}
    (folder / "params.yml").write_text(json.dumps(usual | settings))
    return load_params(folder / "params.yml")


def test_min_cell_count_changes_neither_terms_nor_imputations():
    frame = FRAME.assign(place=PLACE, few=FEW * 1, b=FRAME["b"].mask(ROW % 75 == 0))
    cohorts = [
        as_cohort(frame, ["a", "b", "place", "few"], shapes={"a": {"spline": 7}}, min_cell_count=least)
        for least in (0, 1, 5)
    ]
    for cohort in cohorts:
        assert (cohort.coding, cohort.n_imputations) == (cohorts[0].coding, 5)
        for ours, theirs in zip(cohort.completed(), cohorts[0].completed(), strict=True):
            pd.testing.assert_frame_equal(ours, theirs)
    assert as_cohort(frame, ["a", "place"], min_cell_count=500).coding.names[2:] == ["place"]


@pytest.mark.parametrize(
    ("values", "given"),
    [
        (FEW * 1, {}),
        (FEW * ROW * 1e4, {}),
        (np.where(FEW, ROW.astype(str), "none"), {"type": "categorical"}),
        (FEW * 2, {"scores": {0: 0, 1: 1, 2: 3}}),
    ],
)
def test_a_rare_predictor_is_described_but_not_modelled(values, given):
    frame = FRAME.assign(few=pd.Series(values).mask(ROW % 7 == 0), b=FRAME["b"].mask(ROW % 50 == 0))
    settings = {"study": "study", "outcome": "y", "min_cell_count": 0}
    cohort = ipdma.read_cohort(frame, predictors={"a": {}, "few": given, "b": {}}, **settings)
    without = as_cohort(frame, ["a", "b"])
    assert (cohort.predictors, cohort.coding) == (("a", "b"), without.coding)
    assert "few" in cohort.variables


def test_a_rare_predictor_is_left_out_of_every_rule_and_said_to_be(tmp_path):
    frame = FRAME.assign(few=FEW * ROW)
    rules = {
        "predictors": ["a", "b", "c", "few"],
        "shapes": {"few": "spline"},
        "interactions": ["few:b"],
        "selection": {"method": "backward", "forced": ["few", "few:b"]},
    }
    settings = project(tmp_path, frame, **rules)
    assert "few: Left out of the model" in check_project(settings, tmp_path, foresee).summary
    recipe = write_recipe(load_cohort(settings), settings)
    assert (recipe.names, recipe.shapes) == (["a", "b", "c"], {})
    assert list(filter(recipe.is_forced, recipe.names)) == ["b"]
    shown = run_on(frame, tmp_path, **rules)
    shown.check_well_formed()
    assert shown.tables["harmonisation"]["step"].str.startswith("Left out of the model").sum() == 1
    assert "The model leaves out few, in which under 5" in shown.text


def test_no_effect_is_adjusted_for_a_rare_predictor(tmp_path):
    rules = {"predictors": ["a", "b", "few"], "candidates": {"adjust_for": ["a", "few"]}}
    shown = run_on(FRAME.assign(few=FEW * 1), tmp_path, **rules)
    assert "a and few" not in shown.text


@pytest.mark.parametrize("rules", [{}, {"selection": "lasso", "bootstrap": 20}])
def test_a_rare_predictor_alone_leaves_an_intercept(tmp_path, rules):
    shown = run_on(FRAME.assign(few=FEW * 1), tmp_path, predictors=["few"], **rules)
    shown.check_well_formed()
    assert "It therefore has only an intercept." in shown.text


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("second", [0, 1])
def test_an_interaction_needs_five_in_each_combination(first, second):
    d = np.where(FRAME["c"] == first, 1 - second, ROW % 2)
    d[np.flatnonzero(FRAME["c"] == first)[:4]] = second
    assert "c:d" not in as_cohort(FRAME.assign(d=d), "acd", interactions=["c:d"]).coding.names
    d[np.flatnonzero(FRAME["c"] == first)[4]] = second
    assert "c:d" in as_cohort(FRAME.assign(d=d), "acd", interactions=["c:d"]).coding.names


@pytest.mark.parametrize("rules", [{}, {"selection": "backward", "bootstrap": 20}])
def test_only_the_rare_term_of_an_interaction_is_left_out(tmp_path, rules):
    group = np.array(["x", "y", "z"])[ROW % 3]
    c = FRAME["c"].mask(group == "z", np.isin(ROW, [2, 152]) * 1)
    frame, predictors = FRAME.assign(group=group, c=c), ["a", "c", "group"]
    names = as_cohort(frame, predictors, interactions=["group:c"]).coding.names
    assert [name for name in names if ":" in name] == ["group[y]:c"]
    shown = run_on(frame, tmp_path, predictors=predictors, interactions=["group:c"], **rules)
    shown.check_well_formed()
    assert "group: z × c was left out of the model" in shown.text
    assert "No interaction was estimated for group: z × c" in shown.text


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"selection": {"method": "backward", "forced": ["local"]}, "bootstrap": 20},
        {"interactions": ["a:local"]},
    ],
)
def test_a_predictor_of_one_study_alone_is_cross_validated(tmp_path, rules):
    shown = run_on(FRAME.assign(local=(ROW < 20) * 1), tmp_path, predictors=["a", "b", "local"], **rules)
    shown.check_well_formed()
    assert shown.tables["iecv_by_study"].dropna(subset="estimate")["study"].nunique() == 4


TIMED = {"column": "y", "time": "t", "horizon": 8, "event": 1, "censored": 0}
OUTCOMES = {"binary": "y", "timed": TIMED, "competing": TIMED | {"column": "status", "competing": 2}}
FOLLOWED = FRAME.assign(
    t=1 + ROW * 37 % 101 / 10, status=FRAME["y"].mask((FRAME["y"] == 0) & (ROW % 5 == 0), 2)
)


def carriers(number, among):
    """Spread over the studies."""
    rows = np.flatnonzero(among)
    return np.isin(ROW, rows[:: len(rows) // number][:number])


def loaded(frame, predictors, outcome="y", **settings):
    return load(frame, study="study", outcome=outcome, predictors=predictors, **settings)


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("level", ["A", "Z"])
def test_few_carriers_without_an_event_get_no_term(tmp_path, kind, level):
    few = carriers(12, FRAME["y"] == 0)
    place = pd.Series(np.where(few, level, np.where(ROW % 3, "North", "South"))).mask(ROW % 97 == 1)
    frame = FOLLOWED.assign(few=carriers(6, FRAME["y"] == 0) * 1, place=place)
    rules = {"outcome": OUTCOMES[kind], "predictors": ["a", "few", "place"], "interactions": ["a:place"]}
    settings = project(tmp_path, frame, **rules)
    summary = check_project(settings, tmp_path, foresee).summary
    assert "few: Left out of the model, since under 30" in summary
    assert f'place: "{level}" counts as "North" in the model' in summary
    assert load_cohort(settings).coding.names == ["intercept", "a", "place[South]"]
    shown = run_on(frame, tmp_path, **rules)
    shown.check_well_formed()
    assert f"The model leaves out few and place: {level}" in shown.text
    (tmp_path / "model.json").write_text(next(one.json for one in shown.blocks if isinstance(one, ModelFile)))
    patients = pd.DataFrame({"a": 1, "place": pd.Categorical([level, "North"])})
    risks = load_model(tmp_path / "model.json").predict(patients)
    assert risks["risk"][0] == risks["risk"][1]


@pytest.mark.parametrize(
    ("kind", "number", "among", "times", "is_kept"),
    [
        ("binary", 29, "y == 1", None, False),
        ("binary", 30, "y == 1", None, True),
        ("binary", 6, "a > 0", None, True),
        ("timed", 6, "y == 1 and t < 8", None, True),
        ("timed", 6, "y == 1", 0.5, False),
        ("timed", 6, "y == 1 and t > 8", None, False),
        ("timed", 6, "y == 0", 0.5, False),
        ("competing", 6, "status == 2", None, False),
    ],
)
def test_the_likelihood_decides_whether_few_carriers_have_an_effect(kind, number, among, times, is_kept):
    few = carriers(number, FOLLOWED.eval(among))
    frame = FOLLOWED.assign(few=few * 1, t=FOLLOWED["t"].mask(few & bool(times), times))
    assert ("few" in loaded(frame, ["a", "few"], OUTCOMES[kind]).predictors) == is_kept


def test_a_combination_of_few_without_an_event_gets_no_term(tmp_path):
    few = carriers(8, FRAME.eval("c == 1 and y == 0")) | carriers(40, FRAME["c"] == 0)
    shown = run_on(FRAME.assign(d=few * 1), tmp_path, predictors=["a", "c", "d"], interactions=["c:d"])
    assert "No interaction was estimated for c × d" in shown.text


@pytest.mark.parametrize("kind", OUTCOMES)
def test_six_carriers_stop_no_bootstrap(tmp_path, kind):
    few = carriers(1, FOLLOWED.eval("y == 1 and t < 8")) | carriers(5, FRAME["y"] == 0)
    rules = {"outcome": OUTCOMES[kind], "predictors": ["a", "few"], "bootstrap": 20}
    shown = run_on(FOLLOWED.assign(few=few * 1), tmp_path, **rules)
    assert "resamples, a term could not be estimated and the model went without it" in shown.text


def secret_frame():
    """Each name that begins with Z belongs to three analysed participants, or to none."""
    lost = ROW % 60 == 1
    return FRAME.assign(
        y=np.where(lost, "", np.where(FRAME["y"], "dead", np.where(FEW, "Zoo", "home"))),
        b=FRAME["b"].mask(ROW % 50 == 0),
        place=np.where(lost, "Zambia", PLACE),
        pair=np.where(FEW, np.where(ROW < 100, "ZEBRA", "Zebra"), "horse"),
        helper=np.where(lost, "Zither", "piano"),
        raw=np.where(FEW | lost, "Zinnia", np.where(ROW % 2, "rose", "lily")),
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"predictors": {"a": {}, "b": {}, "place": {}, "pair": {}, "rose": {"derive": 'raw == "rose"'}}},
        {
            "workflow": "validate",
            "predictors": [],
            "models": {
                "M": {
                    "intercept": -1,
                    "coefficients": {"b": -0.5, "place": {"South": 0.3}, 'raw == "rose"': 0.1},
                }
            },
            "markers": ["pair"],
        },
    ],
)
def test_no_rare_name_is_shown(tmp_path, settings):
    outcome = {"column": "y", "event": "dead"}
    further = {"subgroups": ["pair", "place"], "missing": {"auxiliary": ["helper"]}, "min_cell_count": 0}
    shown = run_on(secret_frame(), tmp_path, outcome=outcome, **further, **settings)
    tables = [table.to_csv() for table in shown.tables.values()]
    everything = " ".join([shown.text, *tables, *map(repr, shown.blocks)]).lower()
    assert "format_version" in everything
    assert [
        name for name in ("zoo", "zambia", "zanzibar", "zebra", "zither", "zinnia") if name in everything
    ] == []


@pytest.mark.parametrize(
    ("values", "weights", "given", "by_hand", "levels"),
    [
        (PLACE, {"x": {"North": 1}}, {}, PLACE == "North", ("North", "South", "Other")),
        (PLACE, {"x": {"Zanzibar": 1}}, {}, FEW, ("North", "South", "Zanzibar")),
        (PLACE, {'x == "Zanzibar"': 1}, {}, FEW, ("North", "South", "Zanzibar")),
        (PLACE, {"x == twin": 1}, {}, ~FEW, ("North", "South", "Zanzibar")),
        (
            np.char.replace(PLACE, "South", "Other"),
            {"x": {"Other": 1}},
            {},
            PLACE == "South",
            ("North", "Other", "Other (rare)"),
        ),
        (np.where(FEW, "Aland", "North"), {"x": 1}, {"reference": "North"}, FEW, ("North", "Other")),
        (np.where(FEW, "yes", "no"), {"x": 1}, {}, FEW, ("no", "yes")),
        (np.where(FEW, 3, 1), {"x": 1}, {}, 1 + 2 * FEW, ("1", "3")),
        (CODE, {"x": {2: 1}}, {"type": "categorical"}, CODE == 2, ("1", "2", "Other")),
    ],
)
def test_a_published_model_keeps_its_risks(tmp_path, values, weights, given, by_hand, levels):
    frame = FRAME.assign(x=values, twin=np.where(FEW, "Elba", PLACE))
    models = {"M": {"intercept": -1, "coefficients": weights}}
    settings = project(tmp_path, frame, workflow="validate", models=models, variables={"x": given})
    cohort = load_cohort(settings)
    (model,) = published_models(cohort, settings.models, settings.declared_columns())
    assert_allclose(model.linear_predictor(cohort, cohort.frame), by_hand - 1.0)
    assert cohort.variables["x"].levels == levels


def test_supplied_imputations_may_make_a_rare_category_common(tmp_path):
    gaps = ROW % 100 == 5
    copies = [
        FRAME.assign(place=np.where(gaps, filling, PLACE), copy=1 + (filling == "North"))
        for filling in ("Zanzibar", "North")
    ]
    pd.concat(copies).to_csv(tmp_path / "copies.csv", index=False)
    missing = {"imputed_data": [tmp_path / "copies.csv"], "imputation_column": "copy"}
    cohort = as_cohort(FRAME.assign(place=np.where(gaps, "", PLACE)), ["a", "place"], missing=missing)
    assert set(cohort.imputation(0)["place"][gaps]) == {"North"}


RAW = FRAME.assign(
    place=PLACE,
    code=CODE,
    labelled=CODE,
    lost=np.where(ROW == 9, "Zambia", PLACE),
    y=FRAME["y"].mask(ROW == 9),
)
NAMES = {1: "North", 2: "South", 7: "Far"}
COLUMNS = {
    "place": {},
    "lost": {},
    "code": {"type": "categorical"},
    "labelled": {},
    "listed": {"source": "place", "levels": ["North", "South", "Zanzibar"]},
    "mapped": {"source": "code", "map": NAMES},
    "mapped_label": {"source": "labelled", "map": NAMES},
    "derived": {"derive": 'if_else(code == 7, "Far", if_else(code == 1, "North", "South"))'},
    "of_mapped": {"derive": 'mapped != "North"'},
    "of_derived": {"derive": 'derived != "North"'},
    "of_label": {"derive": "labelled in [2, 7]"},
}


def run_on_raw(folder, name, **settings):
    """Its cohort, and its model with the risks that `ipdma predict` gives the raw file."""
    usual = {"data": "raw.sav", "study": "study", "outcome": "y"}
    (folder / f"{name}.yml").write_text(json.dumps(usual | settings))
    blocks = run_stages(folder / f"{name}.yml").blocks
    path, risks = folder / f"{name}.json", folder / f"{name}.csv"
    path.write_text(next(block.json for block in blocks if isinstance(block, ModelFile)))
    arguments = ["predict", path, folder / "raw.sav", "--output", risks, "--raw", "all"]
    CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert "Zanzibar" not in path.read_text() or "listed" in path.read_text()
    return load_cohort(load_params(folder / f"{name}.yml")), load_model(path), pd.read_csv(risks)["risk"]


@pytest.mark.parametrize("name", COLUMNS)
def test_a_model_scores_the_raw_file_that_it_was_developed_or_updated_on(tmp_path, name):
    labels = {"labelled": NAMES | {7: "Zanzibar"}}
    pyreadstat.write_sav(RAW, tmp_path / "raw.sav", variable_value_labels=labels)
    inputs = {key: COLUMNS[key] for key in ("mapped", "derived") if name == f"of_{key}"}
    own = {name: COLUMNS[name], **inputs}
    described = {"variables": inputs, "subgroups": list(inputs)}
    cohort, model, risks = run_on_raw(
        tmp_path, "developed", predictors={"a": {}, name: own[name]}, **described
    )
    assert risks.notna().all()
    assert_allclose(risks, model.predict(cohort.frame)["risk"])

    validate = {"workflow": "validate", "updating": {"method": "refit"}}
    level = cohort.variables[name].levels[1]
    written = {"M": {"intercept": -1, "coefficients": {"a": 1, name: {level: 0.5}}}}
    cohort, updated, again = run_on_raw(
        tmp_path, "written", models=written, variables=own, subgroups=list(inputs), **validate
    )
    assert again.notna().all()
    assert_allclose(again, updated.predict(cohort.frame)["risk"])

    file = {"M": {"file": "developed.json", "developed_in": [], "raw": "all"}}
    validate["updating"] = {"method": "intercept"}
    _, _, again = run_on_raw(tmp_path, "file", models=file, subgroups=["place", "labelled"], **validate)
    assert_allclose(np.ptp(logit(again) - logit(risks)), 0, atol=1e-6)
