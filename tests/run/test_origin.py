"""A notebook run by hand reads fresh files, or says why it cannot."""

import pytest

from ipdma.errors import ParamsError
from ipdma.run.stage import open_stage


def load(project, **overrides):
    stage = open_stage(project.params, overrides, "load", settings=["data", "predictors"], writes=["rows"])
    stage.write("rows", list(stage.settings.predictors))


def fit(project):
    stage = open_stage(project.params, {}, "fit", reads=["rows"], writes=["fits"])
    stage.write("fits", len(stage.read("rows")))


def show(project, **overrides):
    return open_stage(project.params, overrides, "show", reads=["fits"]).read("fits")


def test_a_removed_predictor_stops_a_later_notebook_until_each_before_it_has_run(project):
    project.configure(predictors=["x", "z"])
    load(project)
    fit(project)
    project.configure(predictors=["x", "z"], title="Of no concern to them")
    assert show(project) == 2

    project.configure(predictors=["x"])
    with pytest.raises(ParamsError, match=r"since the stage load ran.*ipdma run tiny\.yml"):
        show(project)
    load(project)
    with pytest.raises(ParamsError, match="the stage fit reads has changed"):
        show(project)
    fit(project)
    assert show(project) == 1


def test_changed_data_or_another_ipdma_stop_it_too(project, monkeypatch):
    load(project)
    with monkeypatch.context() as patch:
        patch.setattr("ipdma.run.origin.package_digest", lambda: "another")
        with pytest.raises(ParamsError, match="since the stage load ran"):
            fit(project)
    project.data.write_text("x\n2\n")
    with pytest.raises(ParamsError, match="since the stage load ran"):
        fit(project)


def test_it_follows_a_run_on_other_data_and_says_so(project, capsys):
    other = project.folder / "other.csv"
    other.write_text("x\n3\n")
    project.stage("10_fit", "stage.write('fits', 7)", declares="settings=['data'], writes=['fits']")
    project.run(data=other)
    assert show(project) == 7
    assert f"ran with --data {other.resolve()}" in capsys.readouterr().out
    with pytest.raises(ParamsError, match="since the stage fit ran"):
        show(project, data="data.csv")


def test_a_run_mends_what_a_notebook_wrote_under_other_settings(project):
    project.stage("10_fit", "stage.write('fits', 7)", declares="settings=['seed'], writes=['fits']")
    project.run()
    open_stage(project.params, {"seed": 5}, "fit", settings=["seed"], writes=["fits"]).write("fits", 7)
    assert project.run().executed == ("fit",)
    assert show(project) == 7


@pytest.mark.parametrize("now", [{}, {"title": "Set", "skip": ["extra"]}])
def test_the_file_of_a_stage_now_left_out_is_not_read(project, now):
    project.configure(title="Set")
    open_stage(project.params, {}, "extra", writes=["extra"], when="title").write("extra", "present")
    project.configure(**now)
    assert open_stage(project.params, {}, "use", reads=["extra"]).read("extra", "absent") == "absent"


def test_a_stage_left_out_keeps_what_its_alternative_wrote(project):
    open_stage(project.params, {}, "fit", writes=["fits"]).write("fits", 7)
    with pytest.raises(SystemExit):
        open_stage(project.params, {}, "other_fit", writes=["fits"], when="title")
    assert show(project) == 7


@pytest.mark.parametrize("edited", ["notebook", "module"])
def test_edited_code_stops_a_later_notebook_until_a_run_mends_it(project, edited):
    declares = "writes=['fits']"
    project.stage("10_fit", "stage.write('fits', 7)", declares=declares)
    project.run()
    path = project.stage("10_fit", "stage.write('fits', 7)", declares=declares, prose="# Reworded")
    path.write_text(path.read_text().replace("params.yml", "tiny.yml"))
    assert show(project) == 7

    if edited == "notebook":
        project.stage("10_fit", "stage.write('fits', 3 + 4)", declares=declares)
    else:
        (project.stages / "sums.py").write_text("SEVEN = 7")
    with pytest.raises(ParamsError, match="code of the stage fit has changed"):
        show(project)
    project.run()
    assert show(project) == 7
