import pytest

from ipdma.errors import DataError
from ipdma.run import cache, kernel
from ipdma.run.stage import open_stage


def three_stages(project):
    project.stage(
        "10_load",
        "stage.write('rows', len(stage.settings.data.read_text().split()))",
        declares="settings=['data'], writes=['rows']",
    )
    project.stage("20_count", "stage.show(Text(f\"{stage.read('rows')} rows\"))", declares="reads=['rows']")
    project.stage("30_draw", "stage.show(Text(f'seed {stage.settings.seed}'))", declares="settings=['seed']")


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_rerun_executes_only_what_changed(project, monkeypatch):
    three_stages(project)
    assert project.run().executed == ("load", "count", "draw")
    first = project.published()

    with monkeypatch.context() as patch:
        patch.setattr(kernel, "Kernel", None)
        assert project.run(jobs=2).executed == ()
        assert project.published() == first
        project.configure(title="Another title", confidence=0.9)
        edit(project.stages / "20_count.ipynb", "A question?", "How many?")
        assert project.run().executed == ()
        assert "# How many?" in project.report

    project.configure(seed=7)
    assert project.run().executed == ("draw",)
    assert "seed 7" in project.report

    project.data.write_text("x\n1\n2\n")
    assert project.run().executed == ("load", "count")
    assert "3 rows" in project.report

    edit(project.stages / "10_load.ipynb", "len(", "0 + len(")
    assert project.run().executed == ("load",)

    monkeypatch.setattr(cache, "library_versions", lambda: {"numpy": "another"})
    assert len(project.run().executed) == 3


def test_a_file_written_by_hand_is_not_trusted(project):
    three_stages(project)
    project.run()
    open_stage(project.params, {}, "load", writes=["rows"]).write("rows", 99)
    edit(project.stages / "20_count.ipynb", " rows", " lines")
    project.work.joinpath("notebooks/draw.ipynb").write_text("{ cut short")
    assert project.run().executed == ("load", "count", "draw")
    assert "2 lines" in project.report


def test_a_change_behind_a_path_reaches_every_later_stage(project):
    project.stage(
        "10_draw",
        "(stage.folder / 'draw').write_text(str(stage.settings.seed))",
        "stage.write('place', stage.folder / 'draw')",
        declares="settings=['seed'], writes=['place']",
    )
    project.stage(
        "20_pass", "stage.write('same', stage.read('place'))", declares="reads=['place'], writes=['same']"
    )
    project.stage("30_show", "stage.show(Text(stage.read('same').read_text()))", declares="reads=['same']")
    project.run()
    project.configure(seed=5)
    project.run()
    assert project.report[-1] == "5"


def test_a_stage_now_left_out_leaves_nothing_behind(project):
    project.stage(
        "10_extra",
        "import pandas as pd\nstage.write('extra', 'present')",
        "stage.show(Export('extra', pd.DataFrame({'a': [1]})))",
        declares="writes=['extra'], when='title'",
    )
    project.stage("20_use", "stage.show(Text(stage.read('extra', 'absent')))", declares="reads=['extra']")
    project.configure(title="Set")
    project.run(to="html,pdf")
    assert project.report[-1] == "present"
    assert {"tables/extra.csv", "notebooks/10_extra.ipynb", "report.pdf"} < set(project.published())

    project.configure()
    project.run()
    assert project.report[-1] == "absent"
    assert not [name for name in project.published() if "extra" in name or name == "report.pdf"]


def test_teaching_cells_run_only_for_that_audience(project):
    project.stage("10_lesson", teaching="stage.show(Text('solved'))")
    project.run(audience="teaching")
    assert "solved" in project.report
    project.run()
    assert b"solved" not in b"".join(project.published().values())


def test_a_module_beside_the_notebook_counts_as_its_code(project):
    project.stage("10_own", "import words\nstage.show(Text(words.WORD))")
    for word in ("first", "second"):
        (project.stages / "words.py").write_text(f"WORD = {word!r}")
        project.run()
        assert project.report[-1] == word


def test_edits_during_a_run_do_not_enter_the_cache(project):
    project.stage("10_edit", "import pathlib\npathlib.Path(params).write_text('seed: 99')")
    project.stage("20_draw", "stage.show(Text(f'seed {stage.settings.seed}'))", declares="settings=['seed']")
    project.run()
    assert "seed 1" in project.report

    project.configure()
    project.stage("30_data", "stage.settings.data.write_text('other')", declares="settings=['data']")
    with pytest.raises(DataError, match=r"data\.csv changed"):
        project.run()


def test_imported_code_counts_wherever_it_is(project):
    files = [project.stages / "helpers/words.py", project.folder / "elsewhere/marks.py"]
    for path in files:
        path.parent.mkdir()
        path.write_text("TEXT = 'a'")
    project.stage(
        "10_own",
        "import sys\nsys.path.append('elsewhere')\nimport marks\nfrom helpers import words",
        "stage.show(Text(words.TEXT + marks.TEXT))",
    )
    project.run()
    assert project.run().executed == ()
    for path, expected in zip(files, ("bba", "bbbb"), strict=True):
        path.write_text("TEXT = 'bb'")
        project.run()
        assert project.report[-1] == expected


def test_code_saved_during_a_run_is_run_next_time(project):
    (project.stages / "helpers").mkdir()
    (project.stages / "helpers/words.py").write_text("TEXT = 'old'")
    save = "import pathlib\n_ = pathlib.Path(words.__file__).write_text('TEXT = \"newer\"')"
    project.stage("10_own", "from helpers import words\nstage.show(Text(words.TEXT))", save)
    project.run()
    project.run()
    assert project.report[-1] == "newer"
