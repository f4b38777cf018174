"""Hand-written `interp` programs, and their launches. `// @name` marks a line that a finding should point at."""

import numpy as np
from support.launches import host_array, report_of
from support.marks import describe, marks_of

from pypto_ir.dialects.parsing import parse_module
from pypto_ir.dialects.verification import verify_module
from pypto_ir.settings import Settings
from pypto_ir.sim.launch import run

TILE = "!tile.buf<8x64xfp32, Vec, ND>"
MATRIX = "!tile.tensor<?x64xfp32>"
WORDS = "!tile.tensor<?xint64>"


def repeat(times, body, counter="%i"):
    name = counter[1:]
    return f"""
        %{name}_start = arith.constant 0 : index
        %{name}_stop = arith.constant {times} : index
        %{name}_step = arith.constant 1 : index
        system.for {counter} = %{name}_start to %{name}_stop step %{name}_step {{
        {body}
        }}
    """


def flag(source, destination, number=0):
    return "".join(f"pipe.sync_{side} {source} -> {destination}, {number}\n" for side in ("src", "dst"))


class Program:
    def __init__(self, parameters="", **cores):
        kind = "hybrid" if len(cores) == 2 else next(iter(cores))
        bodies = "".join(f"system.core {core} {{\n{cores[core]}\n}}\n" for core in sorted(cores))
        text = f"interp.program @test({parameters}) kind = {kind} {{\n{bodies}}}"
        self._marks = marks_of(text)
        module = parse_module(text, "test.mlir")
        verify_module(module)
        self.op = module.body.block.first_op

    def run(self, *arguments, blocks=1, observer=None, **options):
        given = [host_array(value) if isinstance(value, np.ndarray) else value for value in arguments]
        return run(self.op, given, blocks, Settings(**options), observer)

    def findings(self, *arguments, **options):
        return report_of(lambda: self.run(*arguments, **options)).findings

    def found(self, *arguments, **options):
        return [describe(finding, self._marks) for finding in self.findings(*arguments, **options)]
