"""The wheel is built from the sdist, as a release does it, so a file that either leaves out is missed here."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from support.repository import ROOT


def run(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = (sys.executable, "-m", "hatchling", "build", "--directory", folder, "--target")
    run(*build, "sdist", cwd=ROOT)
    (sdist,) = folder.glob("*.tar.gz")
    run("tar", "xzf", sdist, cwd=folder)
    run(*build, "wheel", cwd=folder / sdist.name.removesuffix(".tar.gz"))
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    files = (path for path in (ROOT / "pypto_ir").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(ROOT).as_posix() for path in files}
    assert {"pypto_ir/py.typed", "pypto_ir/sim/trace/page/page.html"} <= packed


def test_the_installed_wheel_runs_an_example_from_another_folder(wheel, tmp_path):
    home = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", home, cwd=tmp_path)
    python = home / "bin/python"
    install = ("install", "--no-deps", "--no-index", "--no-compile", wheel)
    run(sys.executable, "-m", "pip", "--python", python, *install, cwd=tmp_path)
    # The dependencies are borrowed. A folder named in a .pth file does not bring its own .pth files, so nor our source.
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import pypto_ir; print(pypto_ir.__file__)", cwd=tmp_path).startswith(str(home))
    run(home / "bin/pypto-run", "--trace", "trace.html", ROOT / "examples/block_ids.py", cwd=tmp_path)
    assert "<script" in (tmp_path / "trace.html").read_text(encoding="utf-8")
    assert run(home / "bin/pypto-opt", "--version", cwd=tmp_path).startswith(f"pypto-opt {wheel.name.split('-')[1]} ")


def test_make_tries_again_after_a_venv_that_failed_half_way(tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\n[ "$2" = venv ] || exit 0\nmkdir -p "$3/bin"; touch "$3/bin/python"; exit 1\n')
    python.chmod(0o755)
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for _ in range(2):
        command = ["make", "demo", "PYTHON=./python", "VENV=env"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode != 0 and "./python -m venv env" in result.stdout
