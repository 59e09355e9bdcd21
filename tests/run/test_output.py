"""Whose folder a report goes to, and what may be replaced."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from ipdma.errors import ParamsError
from ipdma.run.output import OWNER
from tests.run.tiny import ROOT, Project


@pytest.fixture
def twins(project, tmp_path):
    """stroke/params.yml and sepsis/params.yml. They need no kernel, and their titles tell them apart."""
    projects = [Project(tmp_path / name, "params") for name in ("stroke", "sepsis")]
    for each in projects:
        each.configure(title=each.folder.name)
    return projects


def made_by(folder):
    return pd.read_json(Path(folder, "provenance.json"), typ="series")["settings"]["title"]


def test_params_files_of_one_name_get_a_folder_each_and_keep_it(command, twins):
    stroke, sepsis = twins
    for each in (stroke, sepsis, stroke, sepsis):
        status, _, said = command("run", each.params)
        assert status == 0
        assert ("Its report goes to" in said) == (each is sepsis)
    assert {path.name: made_by(path) for path in Path("reports").iterdir()} == {
        "params": "stroke",
        "sepsis-params": "sepsis",
    }
    shutil.rmtree("reports/params")
    assert Path(command("run", sepsis.params, "--to", "html")[1].strip()).parent.name == "sepsis-params"


def test_a_named_folder_of_another_project_is_refused(command, twins):
    stroke, sepsis = twins
    stroke.run()
    before = stroke.published()
    for arguments in (["run", sepsis.params], ["demo"], ["run", stroke.params, sepsis.params]):
        status, _, said = command(*arguments, "--output", stroke.output)
        assert (status, "another --output" in said) == (2, True)
    assert stroke.published() == before


def test_a_folder_taken_during_a_run_is_not_replaced(twins, monkeypatch):
    stroke, sepsis = twins
    with monkeypatch.context() as patch:

        def overtaken(*_):
            patch.undo()
            stroke.run()

        patch.setattr("ipdma.run.render.render_report", overtaken)
        with pytest.raises(ParamsError, match="another project's"):
            sepsis.run(output=stroke.output)
    assert made_by(stroke.output) == "stroke"


def test_a_project_that_moves_with_its_report_keeps_it(twins, tmp_path):
    twins[0].run()
    moved = Project(twins[0].folder.rename(tmp_path / "moved"), "params")
    moved.configure(title="moved")
    assert made_by(moved.run().output) == "moved"


def test_an_unmarked_report_is_known_by_its_files_and_outcome(twins):
    stroke, sepsis = twins
    stroke.run()
    (stroke.output / OWNER).unlink()
    sepsis.configure(outcome="septic")
    with pytest.raises(ParamsError, match="another project's"):
        sepsis.run(output=stroke.output)
    stroke.configure(title="again")
    assert made_by(stroke.run().output) == "again"


def test_the_index_follows_a_project_that_is_run_alone(command, twins):
    stroke, sepsis = twins
    stroke.stage(
        "10_any", "stage.show(Headline('Seed', f'#{stage.settings.seed}'))", declares="settings=['seed']"
    )
    assert command("run", stroke.params, sepsis.params)[0] == 0
    stroke.configure(title="stroke", seed=77)
    assert command("run", stroke.params, "--to", "html")[0] == 0
    index = Path("reports/index.html").read_text(encoding="utf-8")
    assert "#77<" in index
    assert '"sepsis-params/report.pdf"' in index
    assert '"params/report.pdf"' not in index
    assert command("run", stroke.params, "--output", "reports")[0] == 2


def test_a_mended_project_leaves_the_indexs_failures(command, twins):
    stroke, sepsis = twins
    stroke.configure(sead=1)
    assert command("run", stroke.params, sepsis.params)[0] == 2
    assert "<li>params</li>" in Path("reports/index.html").read_text(encoding="utf-8")
    stroke.configure()
    assert command("run", stroke.params)[0] == 0
    index = Path("reports/index.html").read_text(encoding="utf-8")
    assert "failed" not in index
    assert '"params/report.html"' in index
    assert '"sepsis-params/report.html"' in index


@pytest.mark.parametrize(
    "settings",
    [
        {"data": "../shared/raw/rows.csv"},
        {"data": {"A": "data.csv", "B": "../shared/raw/rows.csv"}, "study": None},
        {"stages": {"files": {"costs": "../shared/raw/rows.csv"}}},
        {"missing": {"imputed_data": "../shared/raw/rows.csv"}},
    ],
)
def test_the_output_cannot_hold_the_data(command, twins, tmp_path, settings):
    (tmp_path / "shared/raw").mkdir(parents=True)
    (tmp_path / "shared/raw/rows.csv").write_text("x\n1\n")
    twins[1].configure(**settings)
    for files in ([twins[1].params], [each.params for each in twins]):
        for output in ("shared", "shared/raw"):
            status, _, said = command("run", *files, "--output", output)
            assert (status, "safe to send" in said) == (2, True), said
    assert [path.name for path in (tmp_path / "shared").rglob("*")] == ["raw", "rows.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege there")
def test_the_output_cannot_hold_a_link_to_the_data(project):
    project.output.mkdir()
    (project.output / "rows.csv").symlink_to(project.data)
    with pytest.raises(ParamsError, match="safe to send"):
        project.run()


def test_the_output_cannot_hold_another_projects_work_folder(twins):
    stroke, sepsis = twins
    stroke.run()
    with pytest.raises(ParamsError, match="safe to send"):
        sepsis.run(output=stroke.folder)


@pytest.fixture
def predict(command):
    Path("patients.csv").write_bytes((ROOT / "tests/data/released_risks.csv").read_bytes())
    model = ROOT / "tests/data/released_model.json"
    return lambda output: command("predict", model, "patients.csv", "--derived", "all", "--output", output)


def test_predict_replaces_only_its_own_earlier_file(predict):
    Path("risks.csv").touch()
    for _ in range(2):
        status, _, said = predict("risks.csv")
        assert status == 0, said
    pd.read_csv("risks.csv").assign(notes="seen").to_csv("annotated.csv", index=False)
    Path("params.yml").write_text("title: Mine\n")
    for path in map(Path, ("annotated.csv", "params.yml")):
        before = path.read_bytes()
        status, _, said = predict(path)
        assert (status, "will not replace" in said, path.read_bytes()) == (2, True, before)
    assert not list(Path().glob("*.partial"))


def test_predict_puts_no_rows_in_a_reports_folder(predict, twins):
    status, _, said = predict(twins[0].run().output / "new/risks.csv")
    assert (status, "safe to send" in said) == (2, True)
    assert not (twins[0].output / "new").exists()
