"""`pypto_ir.compat.install()` in a program that `pypto-run` did not start."""

import subprocess
import sys

PROGRAM = """
import sys
import pypto_ir

assert not {"torch", "llvmlite", "pypto_pro"} & sys.modules.keys()
pypto_ir.compat.install()
import pypto_pro.language as pl

print(pl.__name__)
"""


def test_importing_the_package_is_enough_to_call_install():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("pypto_ir.language\n", "")
