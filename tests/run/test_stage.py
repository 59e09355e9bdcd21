import pickle

import pandas as pd
import pytest

from ipdma.errors import ParamsError
from ipdma.params import Params
from ipdma.report.blocks import Export
from ipdma.run.digests import plain
from ipdma.run.stage import open_stage
from tests.disclosure.test_gate import make_cohort


def test_a_stage_sees_only_the_settings_that_it_declares(project):
    settings = open_stage(project.params, {"seed": 3}, "mine", settings=["seed"]).settings
    assert isinstance(settings, Params)
    for copy in (settings, settings.model_copy(), pickle.loads(pickle.dumps(settings))):
        assert (copy.seed, copy.min_cell_count) == (3, 5)
        with pytest.raises(ParamsError, match="'confidence' without declaring it"):
            getattr(copy, "confidence", None)
    with pytest.raises(ParamsError, match="extra_columns"):
        settings.extra_columns()


def test_a_stage_can_declare_one_key_of_a_section(project):
    model = {"separate_by": "design", "variant": "rank_1"}
    seen = open_stage(project.params, {"model": model}, "mine", settings=["model.separate_by"]).settings.model
    assert plain(seen, str) == {"separate_by": "design"}
    assert not hasattr(seen, "variant")
    with pytest.raises(ParamsError, match="no setting: varient"):
        open_stage(project.params, {}, "mine", settings=["model.varient"])


def test_a_notebook_finds_the_params_file_in_a_folder_above_it(project, monkeypatch):
    project.configure(seed=9)
    (project.folder / "below").mkdir()
    monkeypatch.chdir(project.folder / "below")
    stage = open_stage(project.params.name, {}, "mine", settings=["seed"])
    assert stage.settings.seed == 9
    assert stage.folder.is_relative_to(project.folder.resolve() / ".ipdma")


def test_extra_columns_are_declared_without_the_keys_behind_them(project):
    stage = open_stage(
        project.params, {"missing": {"auxiliary": ["bmi"]}}, "mine", settings=["extra_columns"]
    )
    assert stage.settings.extra_columns() == ("bmi",)


def test_files_must_be_declared(project):
    stage = open_stage(project.params, {}, "mine", reads=["a"], writes=["b"])
    with pytest.raises(ParamsError, match="Add it to reads="):
        stage.read("b")
    with pytest.raises(ParamsError, match="Add it to writes="):
        stage.write("a", 1)
    with pytest.raises(ParamsError, match="Run the stages before it"):
        stage.read("a")
    assert stage.read("a", None) is None


@pytest.mark.parametrize("value", ["text", pd.DataFrame({"a": [1]})])
def test_only_blocks_can_be_shown(project, value):
    with pytest.raises(ParamsError, match=f"not a {type(value).__name__}"):
        open_stage(project.params, {}, "mine").show(value)


def test_disclosure_control_follows_results_to_stages_that_read_no_cohort(project, monkeypatch):
    shown = []
    monkeypatch.setattr("ipdma.run.stage.display", lambda bundle, **_: shown.append(str(bundle)))
    open_stage(project.params, {}, "first", writes=["cohort"]).write("cohort", make_cohort())
    second = open_stage(project.params, {}, "second", reads=["cohort"], writes=["rates"])
    second.write("rates", pd.DataFrame({"study": ["A", "C"], "rate": [0.4321, 0.9876]}))
    third = open_stage(project.params, {}, "third", reads=["rates"])
    third.show(Export("rates", third.read("rates")))
    assert "0.4321" in shown[0]
    assert "0.9876" not in shown[0]
