"""Installing Quarto from a mirror, which is here a folder with one invented package."""

import hashlib
import io
import json
import sys
import tarfile

import pytest

from ipdma.errors import ParamsError
from ipdma.run import mirror, quarto


@pytest.fixture
def condarc(tmp_path, monkeypatch):
    """The only settings file of a computer without Quarto."""
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "packages"))
    monkeypatch.setattr(quarto, "find_spec", lambda name: None)
    monkeypatch.setattr(quarto.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setattr(mirror, "settings_files", lambda: [tmp_path / ".condarc"])
    return tmp_path / ".condarc"


def channel_with(folder, version):
    record = {"name": "quarto", "version": version, "build": "0", "build_number": 0, "subdir": "noarch"}
    record |= {"depends": [], "noarch": "generic"}
    files = {
        "bin/quarto": f"#!/bin/sh\necho {version}\n",
        "info/index.json": json.dumps(record),
        "info/paths.json": json.dumps(
            {"paths": [{"_path": "bin/quarto", "path_type": "hardlink"}], "paths_version": 1}
        ),
    }
    package = folder / "conda-forge/noarch" / f"quarto-{version}-0.tar.bz2"
    package.parent.mkdir(parents=True)
    with tarfile.open(package, "w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    record["sha256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    (package.parent / "repodata.json").write_text(json.dumps({"packages": {package.name: record}}))
    return package.parents[1].as_uri()


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for Quarto is a shell script")
@pytest.mark.parametrize("named_in", ["option", "condarc"])
def test_setup_installs_from_a_mirror(command, condarc, tmp_path, named_in):
    channel = channel_with(tmp_path / "mirror", "1.9.77")
    if named_in == "condarc":
        condarc.write_text(f"channel_alias: {(tmp_path / 'mirror').as_uri()}")
    status, printed, said = command("setup", *(["--channel", channel] if named_in == "option" else []))
    assert (status, printed.partition(":")[0]) == (0, "Quarto 1.9.77 is ready"), said
    assert channel in said


def test_a_channel_without_a_build_is_not_called_offline(command, condarc, tmp_path):
    status, _, said = command("setup", "--channel", channel_with(tmp_path / "mirror", "1.4.0"))
    assert status == 2
    assert "has no Quarto 1.9 that runs on this computer" in said
    assert "online" not in said


def test_a_mirror_that_cannot_be_read_is_not_said_to_lack_a_build(command, condarc, tmp_path):
    status, _, said = command("setup", "--channel", (tmp_path / "absent").as_uri())
    assert (status, "--channel URL" in said) == (2, True)


@pytest.mark.parametrize(
    ("text", "channel"),
    [
        ("", "conda-forge"),
        ("channels: [conda-forge, 'https://m.invalid/bioconda']", "conda-forge"),
        (
            "channels: [defaults, 'https://m.invalid/conda-forge-remote']",
            "https://m.invalid/conda-forge-remote",
        ),
        ("channel_alias: https://m.invalid/$WARD/", "https://m.invalid/7/conda-forge"),
        ("custom_channels: {conda-forge: 'https://m.invalid'}", "https://m.invalid/conda-forge"),
        ("mirrored_channels: {conda-forge: ['https://m.invalid/forge']}", "https://m.invalid/forge"),
    ],
)
def test_condas_ways_to_name_a_mirror(condarc, monkeypatch, text, channel):
    monkeypatch.setenv("WARD", "7")
    condarc.write_text(text)
    assert mirror.conda_forge_channel() == channel


def test_the_users_condarc_is_among_the_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDARC", str(tmp_path / "named"))
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    files = mirror.settings_files()
    assert files.index(tmp_path / "named") < files.index(tmp_path / ".condarc")


@pytest.mark.parametrize("text", ["channels: [", "- a list"])
def test_broken_settings_are_named(condarc, text):
    condarc.write_text(text)
    with pytest.raises(ParamsError, match=r"\.condarc cannot be read"):
        mirror.conda_forge_channel()


def test_no_password_or_token_is_printed():
    assert (
        mirror.without_secrets("at https://me:p@ss@m.invalid/t/abc-1/forge") == "at https://m.invalid/forge"
    )
