import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ipdma.errors import IpdmaError, ParamsError
from ipdma.run import publish as publishing
from ipdma.run.publish import MANIFEST, locked
from ipdma.run.swap import swap


def publish(staged, output):
    with locked(output):
        return publishing.publish(staged, output)


def folder_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


OLD = {"report.html": "old", "tables/a.csv": "old", "figures/gone.svg": "old"}
NEW = {"report.html": "new", "tables/a.csv": "new", "tables/b.csv": "new", "z/c.csv": "new"}


@pytest.fixture
def output(tmp_path):
    publish(folder_of(tmp_path / "old", OLD), tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def staged(tmp_path):
    return folder_of(tmp_path / "new", NEW)


def test_stale_files_go_and_the_users_stay(output, staged):
    theirs = {"letter.docx": "mine", "tables/mine.csv": "mine"}
    assert publish(staged, folder_of(output, theirs)) == []
    assert contents(output) == NEW | theirs
    assert not (output / "figures").exists()


def test_a_file_that_ipdma_did_not_write_is_never_replaced(output, staged):
    folder_of(output, {"tables/b.csv": "mine"})
    with pytest.raises(ParamsError, match=r"did not write .*b\.csv"):
        publish(staged, output)
    assert contents(output) == OLD | {"tables/b.csv": "mine"}


def test_edits_to_a_report_are_kept_under_another_name(output, staged):
    for edit in ("first", "second"):
        publish(staged, folder_of(output, {"report.html": edit}))
    assert contents(output) == NEW | {"report.edited-1.html": "first", "report.edited-2.html": "second"}


def test_a_manifest_cannot_reach_outside_its_folder(output, staged, tmp_path):
    listed = json.loads((output / MANIFEST).read_text())
    outside = dict.fromkeys(["../old/report.html", str(tmp_path / "old/tables/a.csv")], listed["report.html"])
    (output / MANIFEST).write_text(json.dumps(listed | outside))
    publish(staged, output)
    assert contents(tmp_path / "old") == OLD


def test_a_full_disk_leaves_the_previous_report(output, staged, monkeypatch):
    def copy(source, target, real=shutil.copyfile):
        if source.name == "b.csv":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(shutil, "copyfile", copy)
        publish(staged, output)
    assert contents(output) == OLD
    publish(staged, output)
    assert contents(output) == NEW


def test_a_late_failure_undoes_the_earlier_replacements(output, staged):
    folder_of(output, {"z": "a file where a folder must go"})
    with pytest.raises(IpdmaError, match="previous report is as it was"):
        publish(staged, output)
    assert contents(output) == OLD | {"z": "a file where a folder must go"}


@pytest.mark.parametrize("failing", range(6))
def test_any_failed_rename_is_undone(output, staged, tmp_path, monkeypatch, failing):
    calls = iter(range(99))

    def replace(path, target, real=Path.replace):
        if next(calls) == failing:
            raise PermissionError(errno.EACCES, "Open in another program")
        return real(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError):
        swap([(staged / name, output / name) for name in NEW], tmp_path)
    assert contents(output) == OLD


def test_two_projects_that_share_an_output_folder_do_not_mix(output, staged, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(publish, [staged, tmp_path / "old"] * 3, [output] * 6))
    assert contents(output) in (OLD, NEW)
