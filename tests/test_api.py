"""The calls of docs/python.md give the results of the notebooks, whatever the settings."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from ipdma.data.model_file import SavedModel
from ipdma.errors import ParamsError
from ipdma.report.blocks import ModelFile
from ipdma.run.plan import copy_templates
from tests.stages import run_on
from tests.validation.invented import SURVIVAL, invented_frame

FRAME = invented_frame(k=4, n=150)
FRAME = FRAME.assign(
    b=FRAME["b"].mask(FRAME.index % 15 == 0), design=np.where(FRAME["study"] < "S2", "A", "B")
)
BUILT = {
    "predictors": ["a", "b", "c", "noise"],
    "shapes": {"a": {"spline": 3}},
    "interactions": ["a:c"],
    "selection": {"method": "backward", "forced": ["a:c"]},
    "bootstrap": 10,
    "missing": {"imputations": 2},
    "model": {"held_out_intercept": "most_similar"},
    "confidence": 0.9,
    "seed": 7,
}
TIMED = {
    "outcome": SURVIVAL,
    "horizons": [1],
    "missing": {"method": "complete_case"},
    "model": {"variant": "single_fit", "separate_by": "design"},
    "prediction_interval": "classical",
}


@pytest.mark.parametrize("settings", [BUILT, TIMED])
def test_the_manuals_calls_give_the_commands_results(tmp_path, settings):
    shown = run_on(FRAME, tmp_path, **settings)
    cohort = ipdma.read_cohort(params=tmp_path / "params.yml")
    structure = ipdma.compare_variants(cohort).structure
    final = ipdma.fit_final_model(cohort, structure)
    tables = {
        "pooled_coefficients": ipdma.pool_coefficients(ipdma.fit_studies(cohort)).table,
        "iecv_pooled": ipdma.cross_validate(cohort, structure).table,
        "model_coefficients": final.table,
    }
    for name, table in tables.items():
        limits = ["estimate", "lower", "upper"]
        assert_allclose(table[limits], shown.tables[name][limits][: len(table)], rtol=1e-6, err_msg=name)

    (file,) = (block for block in shown.blocks if isinstance(block, ModelFile))
    ours, theirs = ipdma.saved_model(cohort, final), SavedModel.model_validate_json(file.json)
    assert ours.coding.names == theirs.coding.names
    pd.testing.assert_frame_equal(ipdma.predict(ours, FRAME), ipdma.predict(theirs, FRAME), rtol=1e-6)
    if settings is BUILT:
        assert final.shrinkage < 1
        assert "a[spline 1]:c" in ours.coding.names


@pytest.fixture
def params(tmp_path):
    settings = {"study": "study", "outcome": "y", "predictors": ["a", "c"], "shapes": {"a": "quadratic"}}
    (tmp_path / "params.yml").write_text(json.dumps(settings | {"model": {"variant": "single_fit"}}))
    return tmp_path / "params.yml"


def test_an_argument_overrules_only_what_it_sets(params):
    cohort = ipdma.read_cohort(FRAME, params=params, shapes=None)
    assert cohort.coding.names == ["intercept", "a", "c"]
    comparison = ipdma.compare_variants(cohort, ipdma.GlobalModel(rank_1_index="single_fit"))
    assert (comparison.structure.variant, comparison.structure.index_from_single_fit) == ("single_fit", True)


def test_a_setting_that_would_have_no_effect_is_refused_by_name(params, tmp_path):
    with pytest.raises(ParamsError, match="`separate_by` has no part"):
        ipdma.compare_variants(
            ipdma.read_cohort(FRAME, params=params), ipdma.GlobalModel(separate_by="design")
        )
    with pytest.raises(ParamsError, match="`extends` works only"):
        ipdma.read_cohort(FRAME, extends=params)

    copy_templates(tmp_path / "own")
    assert ipdma.read_cohort(FRAME, params=params, stages={"folder": "own"}).built
    (notebook,) = (tmp_path / "own").rglob("25_predictors.ipynb")
    notebook.write_text(notebook.read_text().replace("stage.settings, level)", "stage.settings, 0.5)"))
    with pytest.raises(ParamsError, match=r"`stages.folder` has its own 25_predictors"):
        ipdma.read_cohort(FRAME, params=params, stages={"folder": "own"})
