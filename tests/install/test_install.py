"""`make test-install`: each way of installing, on each Python, into a clean environment. It needs the package index.

The git URL installs the last commit. A Python that is neither on PATH nor in pyenv is skipped.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.repository import EXAMPLES, ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSIONS = [line.split()[-1] for line in PROJECT["classifiers"] if line.startswith("Programming Language :: Python")]


def run(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return result.stdout


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")):
        # A pyenv shim is on PATH even when it cannot run.
        if python and subprocess.run([python, "-c", ""], capture_output=True).returncode == 0:
            return python
    pytest.skip(f"no Python {version}")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "--directory", folder, cwd=ROOT)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz")), "git": f"git+{ROOT.as_uri()}"}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_it_installs_and_does_its_jobs_from_another_folder(sources, source, version, tmp_path):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a clone")
    tools, work = tmp_path / "venv/bin", tmp_path / "my work"
    run(find_python(version), "-m", "venv", tools.parent, cwd=tmp_path)
    run(tools / "python", "-m", "pip", "install", "--no-compile", sources[source], cwd=tmp_path)
    shutil.copytree(EXAMPLES, work)
    for command in ("pypto-run", "pypto-opt"):
        assert run(tools / command, "--version", cwd=work).startswith(f"{command} {PROJECT['version']} ")
        assert f"examples:\n  {command} " in run(tools / command, "--help", cwd=work)
    assert "equal NumPy's. OK" in run(tools / "pypto-run", "demo.py", cwd=work)
    assert "OK" in run(tools / "pypto-run", "--trace", "trace.html", "vf_softmax.py", cwd=work)
    assert "<script" in (work / "trace.html").read_text(encoding="utf-8")
    assert "set_flag(" in run(tools / "xdsl-opt", "demo.py", "-f", "py{sync=complete}", "-t", "pto-isa", cwd=work)
    assert "with sync: right" in run(tools / "python", "embedding/foreign_op.py", cwd=work)
    shutil.rmtree(tools.parent)  # pytest keeps its last few folders, and nine environments take gigabytes
