"""The parts of the repository that tests read or run."""

import runpy
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
BENCHMARKS, DOCS, EXAMPLES, TESTS = (ROOT / name for name in ("benchmarks", "docs", "examples", "tests"))


def load_script(path):
    """Return the names that a script defines, without running its main part."""
    return SimpleNamespace(**runpy.run_path(str(path)))


def example_source(name):
    """The text of an example up to its main part, importing our modules by their own names."""
    return (EXAMPLES / name).read_text("utf-8").replace("pypto_pro.", "pypto_ir.").split("\nif __name__")[0]
