import sys

import pytest

from ipdma import cli
from tests.run.tiny import Project, no_quarto, render_lines


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project that is rendered without Quarto, in a folder whose name trips careless quoting."""
    monkeypatch.setattr("ipdma.run.render.render_report", render_lines)
    monkeypatch.setattr("ipdma.run.quarto.find_quarto", no_quarto)
    return Project(tmp_path / "Zoë's {study} 1")


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `ipdma ...` in this process and a temporary folder. Returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ipdma", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run
