"""Hand-written `interp` programs, and their launches. `// @name` marks a line that a finding should point at."""

import re

import numpy as np

from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.parsing import parse_module, verify_module
from pypto_ir.settings import Settings
from pypto_ir.sim.launch import HostArray, record_launches, run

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


def _host(value):
    return HostArray(value.reshape(-1).view(np.uint8), value.shape) if isinstance(value, np.ndarray) else value


class Program:
    def __init__(self, parameters="", **cores):
        kind = "hybrid" if len(cores) == 2 else next(iter(cores))
        bodies = "".join(f"system.core {core} {{\n{cores[core]}\n}}\n" for core in sorted(cores))
        text = f"interp.program @test({parameters}) kind = {kind} {{\n{bodies}}}"
        lines = enumerate(text.splitlines(), 1)
        self._marks = {number: found[1] for number, line in lines if (found := re.search(r"// @(\w+)", line))}
        module = parse_module(text, "test.mlir")
        verify_module(module)
        self.op = module.body.block.first_op

    def run(self, *arguments, blocks=1, observer=None, **options):
        return run(self.op, [*map(_host, arguments)], blocks, Settings(**options), observer)

    def findings(self, *arguments, **options):
        """All of them. A launch must fail exactly when one is an error."""
        failed = False
        with record_launches() as reports:
            try:
                self.run(*arguments, **options)
            except KernelError:
                failed = True
        (report,) = reports
        assert failed == any(finding.severity == "error" for finding in report.findings)
        return report.findings

    def found(self, *arguments, **options):
        """Each finding as its kind and the marks of its lines, as in "race load store"."""
        return [
            " ".join([finding.kind, *sorted(self._marks.get(place.line, "?") for place in finding.locations)])
            for finding in self.findings(*arguments, **options)
        ]
