"""The unprotected report stays in the work folder, and nothing else ever takes from it."""

import json
import os
import stat
from pathlib import Path

import nbformat
import pytest

from ipdma.run.protocol import StageError
from ipdma.run.stage import open_stage
from tests.run.tiny import Project

WARNING = "Private: holds small counts. Do not send."


def private_folder(project):
    return project.work / "unprotected/PRIVATE-do-not-send"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "unprotected" not in path.relative_to(folder).parts}


@pytest.fixture
def project(project):
    """Its first stage hands on a count of 3, if the threshold allows, and its second shows that."""
    project.stage(
        "10_count",
        "import pathlib\nassert pathlib.Path('data.csv').exists()",
        "count = f'{1 + 2} died' if stage.settings.min_cell_count <= 3 else 'hidden'",
        "(stage.folder / 'count.txt').write_text(count)\nstage.write('count', count)",
        declares="writes=['count']",
    )
    project.stage("20_show", "stage.show(Text(stage.read('count')))", declares="reads=['count']")
    return project


def test_it_shows_small_counts_in_a_private_folder_that_says_so(project, command, tmp_path):
    project.configure(min_cell_count=10)
    status, printed, said = command("run", project.params, "--unprotected", "--to", "html")
    folder = private_folder(project)
    assert (status, Path(printed.strip())) == (0, folder / "report.html"), said
    assert f"{WARNING} That goes for everything in {folder}" in said
    assert (folder / "report.html").read_text().endswith("3 died")
    assert (folder / "PRIVATE.txt").read_text().startswith(WARNING)
    provenance = json.loads((folder / "provenance.json").read_bytes())
    assert (provenance["private"], provenance["settings"]["min_cell_count"]) == (WARNING, 1)
    assert not (tmp_path / "reports").exists()
    assert (project.work.parent / ".gitignore").read_text() == "*\n"
    assert os.name != "posix" or stat.S_IMODE(project.work.stat().st_mode) == 0o700


def test_the_two_runs_share_nothing(project):
    assert project.run(output=None, unprotected=True).executed == ("count", "show")
    assert project.run().executed == ("count", "show")
    assert project.report[-1] == "hidden"
    before = contents(project.folder)
    assert not any(b"3 died" in content or WARNING.encode() in content for content in before.values())

    assert project.run(output=None, unprotected=True).executed == ()
    assert contents(project.folder) == before
    assert project.run().executed == ()
    assert contents(project.folder) == before


def test_a_failure_leaves_the_ordinary_run_alone_too(project):
    project.stage("30_fail", "assert stage.settings.min_cell_count > 1")
    project.run()
    before = contents(project.folder)
    with pytest.raises(StageError, match=r"unprotected.failed\.ipynb"):
        project.run(output=None, unprotected=True)
    assert contents(project.folder) == before


def test_a_notebook_run_by_hand_is_protected_even_if_it_is_the_private_copy(project):
    project.run(output=None, unprotected=True)
    copy = nbformat.read(private_folder(project) / "notebooks/20_show.ipynb", 4)
    stage = open_stage(project.params, copy.metadata.papermill.parameters.overrides, "show", reads=["count"])
    assert stage.settings.min_cell_count == 5
    assert stage.read("count", None) is None


@pytest.mark.parametrize("others", [[], ["other.yml"]])
def test_it_takes_no_output_folder(project, command, others):
    status, _, said = command("run", project.params, *others, "--unprotected", "--output", project.output)
    assert (status, "cannot go with --output" in said) == (2, True)
    assert not project.output.exists() and not project.work.exists()


def test_several_projects_each_get_their_own_and_no_index(project, command, tmp_path):
    other, misspelt = Project(project.folder, "other"), Project(project.folder, "misspelt")
    misspelt.configure(titel="x")
    files = [project.params, misspelt.params, other.params]
    assert command("run", *files, "--to", "html")[0] == 2
    before = contents(tmp_path / "reports")
    status, printed, said = command("run", *files, "--to", "html", "--unprotected")
    assert (status, "Projects that failed: 1" in said) == (2, True)
    assert printed.splitlines() == [str(private_folder(each) / "report.html") for each in (project, other)]
    assert contents(tmp_path / "reports") == before
