"""What differs between computers: temporary folders, Windows and what is installed."""

import ast
import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from ipdma.run import workspace
from ipdma.run.notebooks import shortened
from tests.run.tiny import ROOT

LISTEN = """
import json, time, zmq
from ipykernel.connect import get_connection_file
info = json.load(open(get_connection_file()))
listeners = {"plain": zmq.Context.instance().socket(zmq.SUB), "keyed": zmq.Context.instance().socket(zmq.SUB)}
listeners["keyed"].curve_publickey, listeners["keyed"].curve_secretkey = zmq.curve_keypair()
listeners["keyed"].curve_serverkey = info["curve_publickey"].encode()
for listener in listeners.values():
    listener.subscribe("")
    listener.connect(f"tcp://{info['ip']}:{info['iopub_port']}")
for _ in range(5):
    print("a participant's row", flush=True)
    time.sleep(0.1)
heard = {"keyed": bool(listeners["keyed"].poll(30_000)), "plain": bool(listeners["plain"].poll(200))}
stage.show(Text(json.dumps(heard)))
"""
SHARE = """
import joblib, numpy
sums = joblib.Parallel()(joblib.delayed(numpy.sum)(numpy.ones(500_000)) for _ in range(2))
stage.show(Text(str(sum(sums))))
"""


def test_a_long_accented_temporary_folder_gives_a_private_quiet_kernel_with_workers(project, tmp_path):
    temporary = tmp_path / ("Zoë" + "x" * 70)
    temporary.mkdir()
    project.stage("10_listen", LISTEN, SHARE)
    process = project.start("--jobs", "2", TMPDIR=str(temporary))
    _, said = process.communicate(timeout=180)
    assert process.returncode == 0, said
    assert "Warning" not in said
    assert json.loads(project.report[-2]) == {"keyed": True, "plain": False}
    assert project.report[-1] == "1000000.0"


@pytest.mark.parametrize("written", [r"C:\Users\Zoë", r"C:\\Users\\Zoë", "C:/Users/Zoë", "c:/users/ZOË"])
def test_a_windows_folder_is_scrubbed_however_it_is_written(written):
    home = PureWindowsPath(r"C:\Users\Zoë")
    assert shortened(f"open('{written}/a.csv')", home, "~") == "open('~/a.csv')"
    assert shortened(f"{written}lla", home, "~") == f"{written}lla"


def test_network_and_posix_folders_are_scrubbed():
    assert shortened(r"'\\\\ward\\data\\a'", PureWindowsPath(r"\\ward\data\a"), ".") == "'.'"
    assert shortened("/home/zoe/a /home/ZOE/a", PurePosixPath("/home/zoe"), "~") == "~/a /home/ZOE/a"


@pytest.mark.parametrize("status", [0, 5])
def test_windows_is_asked_to_close_a_folder_and_a_refusal_is_told(tmp_path, monkeypatch, capsys, status):
    asked = []

    def icacls(command, stdout, stderr):
        assert subprocess.PIPE not in (stdout, stderr), "a starting kernel could inherit it"
        asked.extend(command[1:])
        return subprocess.CompletedProcess(command, status)

    with monkeypatch.context() as patch:
        patch.setenv("SYSTEMROOT", "Windows")
        patch.setattr(sys, "platform", "win32")
        patch.setattr(subprocess, "run", icacls)
        workspace.make_private(tmp_path)
    # Microsoft's well-known identifiers of the owner, the system and the administrators.
    readers = [f"*{sid}:(OI)(CI)F" for sid in ("S-1-3-4", "S-1-5-18", "S-1-5-32-544")]
    assert asked == [tmp_path, "/inheritance:r", "/grant:r", *readers]
    assert ("could not make" in capsys.readouterr().err) == bool(status)


def test_the_command_also_runs_as_a_module():
    said = subprocess.run(
        [sys.executable, "-m", "ipdma", "--version"], cwd=ROOT, capture_output=True, text=True
    )
    assert said.stdout.startswith("ipdma ")


def test_every_imported_library_is_declared_and_no_private_name_is_imported():
    def canonical(name):
        return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = set(map(canonical, project["dependencies"]))
    names = set()
    for path in (ROOT / "ipdma").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names |= {module + alias.name for alias in node.names}
    foreign = {name for name in names if name.split(".")[0] not in ("ipdma", *sys.stdlib_module_names)}
    providers = packages_distributions()
    libraries = {name.split(".")[0] for name in foreign}
    assert not [name for name in libraries if declared.isdisjoint(map(canonical, providers[name]))]
    assert not [name for name in foreign if "._" in name]
