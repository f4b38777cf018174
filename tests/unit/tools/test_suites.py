"""The suites work wherever the clone is, and see internal errors."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.repository import TESTS

PATHS = """\
RUN: cp %s %t.copy && diff %S/paths.test %t.copy
RUN: cat %p/paths.test > %t.piped && diff - %s < %t.piped
RUN: %python %examples/example.py
RUN: env | grep PYPTO_IR_TRACEBACK=1
"""


def test_a_path_with_a_space(tmp_path):
    (suite := tmp_path / "my clone" / "tests" / "lit").mkdir(parents=True)
    (examples := tmp_path / "my clone" / "examples").mkdir()
    shutil.copy(TESTS / "lit" / "lit.cfg", suite)
    (suite / "paths.test").write_text(PATHS)
    (examples / "example.py").touch()
    done = subprocess.run([Path(sys.executable).with_name("lit"), "-v", suite], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_pytest_sees_internal_errors():
    assert os.environ["PYPTO_IR_TRACEBACK"] == "1"
