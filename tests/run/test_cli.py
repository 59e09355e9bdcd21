"""The commands, as a user types them."""

import errno
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ipdma.report.document.elements import TEMPLATES
from ipdma.run import kernel
from tests.run.tiny import ROOT, Project, write_stage


@pytest.fixture
def data(tmp_path):
    """Six simulated studies of 200, of which F has only two deaths."""
    random = np.random.default_rng(1)
    age = random.integers(20, 90, 1200)
    died = (random.random(1200) < age / 150).astype(int)
    died[1000:] = np.arange(200) < 2
    frame = pd.DataFrame({"site": np.repeat(list("ABCDEF"), 200), "age": age, "died": died})
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame


def test_help_lists_the_commands_and_loads_nothing_heavy():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import ipdma.cli as c; c.main()"
    said = subprocess.run([sys.executable, "-c", code, "--help"], cwd=ROOT, capture_output=True, text=True)
    assert said.returncode == 0
    assert {"demo", "init", "check", "run", "predict", "templates", "setup"} < set(said.stdout.split())
    assert not {"numpy", "pydantic", "papermill", "rich"} & set(said.stdout.split())


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"sead": 1}, [], "seed"),
        ({}, ["--to", "html,word"], "not 'word'"),
        ({}, ["--audience", "everyone"], "teaching"),
        ({}, ["--data", "absent.csv"], "absent.csv"),
        ({"text": "absent.md"}, [], "absent.md"),
        ({"stages": {"folder": "absent"}}, [], "no folder"),
    ],
)
def test_bad_settings_are_refused_before_any_kernel(
    command, project, monkeypatch, settings, options, message
):
    monkeypatch.setattr(kernel, "Kernel", None)
    project.stage("10_any", declares="settings=['data']")
    project.configure(**settings)
    status, _, said = command("run", project.params, *options)
    assert status == 2
    assert message in said
    assert "Traceback" not in said


def test_a_failed_write_is_a_plain_message_and_the_next_run_succeeds(command, project, monkeypatch):
    project.stage("10_any", "stage.show(Text('new'))")
    project.run()
    before = project.published()
    project.configure(title="New")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device", "report.html")

    with monkeypatch.context() as patch:
        patch.setattr("ipdma.run.render.render_report", full)
        status, _, said = command("run", project.params, "--output", project.output)
    assert (status, said.splitlines()[-1]) == (2, "Error: No space left on device: report.html")
    assert project.published() == before
    assert command("run", project.params, "--output", project.output)[0] == 0


def test_several_projects_go_on_past_failures_and_get_an_index(command, project, tmp_path):
    project.stage(
        "10_any", "stage.show(Headline('Ratio', f'{6 / stage.settings.seed}'))", declares="settings=['seed']"
    )
    projects = [Project(project.folder, name) for name in ("crashes", "misspelt", "works")]
    for each, settings in zip(
        projects, ({"seed": 0}, {"sead": 1}, {"seed": 4, "extends": "house.yml"}), strict=True
    ):
        each.configure(**settings)
    (project.folder / "house.yml").write_text("title: A & B")
    files = [project.folder / "house.yml", *(each.params for each in projects)]
    status, printed, said = command("run", *files, "--to", "html")
    assert status == 1
    assert "ZeroDivisionError" in said
    assert "Projects that failed: 2" in said
    index = (tmp_path / printed.strip()).read_text()
    for text in ("A &amp; B", "<td>1.5</td>", '"works/report.html"', "<li>crashes</li><li>misspelt</li>"):
        assert text in index
    assert tmp_path.name not in index
    assert (tmp_path / "reports/works/report.html").exists()
    assert command("run", projects[1].params, projects[2].params)[0] == 2


def test_init_drafts_what_check_accepts_and_never_overwrites(command, data, tmp_path):
    init = ("init", "data.csv", "--study", "site", "--outcome", "died", "--output", "project/death.yml")
    assert command(*init)[0] == 0
    status, printed, _ = command("check", "project/death.yml")
    assert status == 0
    assert "1,200" in printed

    (tmp_path / "project/death.yml").unlink()
    (tmp_path / "project/death.md").write_text("My own words")
    status, _, said = command(*init)
    assert (status, "never overwrites" in said) == (2, True)
    assert (tmp_path / "project/death.md").read_text() == "My own words"


def test_init_and_check_serve_a_review(command, tmp_path):
    (tmp_path / "table.csv").write_text("study,n,events,c\nA,200,30,0.71\nB,300,50,0.8\nC,250,40,0.75\n")
    assert command("init", "table.csv", "--workflow", "review")[0] == 0
    status, printed, said = command("check", "params.yml")
    assert (status, "3" in printed) == (0, True), said


def test_predict_does_not_overwrite_its_input(command, data):
    status, _, said = command("predict", "data.csv", "data.csv", "--output", "./data.csv")
    assert (status, "would overwrite" in said) == (2, True)


@pytest.mark.quarto
def test_the_manuals_own_stage_joins_a_real_report(command, data, tmp_path):
    manual = (ROOT / "docs/templates.md").read_text(encoding="utf-8")
    code = manual.split("```python\n")[2].partition("```")[0]
    assert command("templates", "mine")[0] == 0
    notebook = write_stage(tmp_path / "mine", "35_elderly", prose="# How many participants are elderly?")
    content = json.loads(notebook.read_text())
    content["cells"][-1]["source"] = code
    notebook.write_text(json.dumps(content))
    later = [path.stem for path in TEMPLATES.glob("[ds]*/*.ipynb") if path.stem > "30"]
    stages = {"folder": "mine", "skip": later, "settings": {"oldest": 70}}
    settings = {
        "data": "data.csv",
        "study": "site",
        "outcome": "died",
        "predictors": ["age"],
        "stages": stages,
    }
    (tmp_path / "death.yml").write_text(json.dumps(settings))

    status, _, said = command("run", "death.yml", "--to", "html", "--jobs", "1")
    assert status == 0, said
    page = (tmp_path / "reports/death/report.html").read_text(encoding="utf-8")
    assert "How many participants are elderly?" in page
    table = pd.read_csv(tmp_path / "reports/death/tables/elderly.csv", index_col="study")
    assert table.loc["A", "share"] == pytest.approx((data.age[:200] > 70).mean())
    assert table.loc["F", "status"] == "hidden"
    provenance = json.loads((tmp_path / "reports/death/provenance.json").read_text())
    assert [stage["name"] for stage in provenance["stages"] if not stage["built_in"]] == ["elderly"]
