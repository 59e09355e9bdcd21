import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ipdma.errors import IpdmaError
from ipdma.run import quarto
from tests.run.tiny import ROOT, is_running, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins for Quarto are shell scripts")


def script(folder, body):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "quarto").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "quarto").chmod(0o755)
    return folder / "quarto"


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """A computer without Quarto. The list holds each folder that one was downloaded to."""
    made = []

    def download(prefix, channel):
        made.append(prefix)
        script(prefix / "bin", "echo 1.9.1")

    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(quarto, "find_spec", lambda name: None)
    monkeypatch.setattr(quarto.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "my cache")
    monkeypatch.setattr(quarto, "_download", download)
    return made


@pytest.mark.parametrize(("version", "found"), [("1.10.2", "1.10.2"), ("1.4.550", "1.9.1"), ("", "1.9.1")])
def test_the_quarto_on_path_is_used_if_recent(tmp_path, downloads, version, found):
    script(tmp_path / "path", f"echo {version}")
    assert quarto.find_quarto().version == found


def test_finding_it_waits_for_no_other_holder_of_its_output(tmp_path, downloads):
    """On Windows that can be a kernel, which lives until the run ends."""
    script(tmp_path / "path", "/bin/sleep 20 &\necho 1.10.2")
    started = time.monotonic()
    assert quarto.find_quarto().version == "1.10.2"
    assert time.monotonic() - started < 20


def test_several_runs_install_once_and_say_so(downloads):
    said = []
    with ThreadPoolExecutor(4) as pool:
        assert {each.version for each in pool.map(quarto.find_quarto, [said.append] * 4)} == {"1.9.1"}
    assert len(downloads) == len(said) == 1


def test_a_broken_install_is_explained_and_redone(downloads, monkeypatch):
    def fail(prefix, channel):
        script(prefix / "half", "exit 1")
        raise ConnectionError("no network")

    with monkeypatch.context() as patch:
        patch.setattr(quarto, "_download", fail)
        with pytest.raises(IpdmaError, match=r"no network\n.*ipdma setup"):
            quarto.find_quarto()
    assert quarto.find_quarto().version == "1.9.1"
    assert not (downloads[0] / "half").exists()


def test_a_failure_shows_its_cause(tmp_path):
    failing = quarto.Quarto(script(tmp_path, "echo 'ERROR: bad maths'; exit 1"), "1.9")
    with pytest.raises(IpdmaError, match="bad maths"), failing.start([], tmp_path) as finish:
        finish()


def test_quarto_ends_when_its_caller_is_killed(tmp_path):
    program = script(tmp_path, "echo $$ > new; mv new started; exec sleep 60")
    code = "import sys, pathlib; from ipdma.run.quarto import Quarto; path = pathlib.Path(sys.argv[1])\n"
    code += "with Quarto(path, '').start([], path.parent) as finish: finish()"
    with subprocess.Popen([sys.executable, "-c", code, program], cwd=ROOT) as caller:
        wait_for((tmp_path / "started").exists)
        rendering = psutil.Process(int((tmp_path / "started").read_text()))
        caller.kill()
    wait_for(lambda: not is_running(rendering), 10)


def test_an_interrupt_ends_the_children_too(tmp_path):
    slow = quarto.Quarto(script(tmp_path, "sleep 60 & echo $! > new; mv new child; wait"), "1.9")
    with pytest.raises(KeyboardInterrupt), slow.start([], tmp_path):
        wait_for((tmp_path / "child").exists)
        child = psutil.Process(int((tmp_path / "child").read_text()))
        raise KeyboardInterrupt
    wait_for(lambda: not is_running(child), 10)
