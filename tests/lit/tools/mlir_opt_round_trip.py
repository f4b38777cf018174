# REQUIRES: mlir-opt
# RUN: %python %s %mlir-opt %examples | filecheck %s
"""The generic form of each example, as written and lowered, passes through a real mlir-opt and reads back the same."""

import subprocess
import sys
from pathlib import Path

from pypto_ir import embed
from pypto_ir.dialects.parsing import print_module

mlir_opt, examples = sys.argv[1:]


def output_of(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


for path in sorted(Path(examples).glob("*.py")):
    module = embed.parse(output_of("pypto-opt", path))
    for stage in ("written", "lowered"):
        if stage == "lowered":
            embed.run_passes(module, "lower-kernel")
        returned = output_of(mlir_opt, "--allow-unregistered-dialect", text=print_module(module, generic=True))
        print(path.name, stage, "equal" if embed.parse(returned).is_structurally_equivalent(module) else "DIFFERS")

# CHECK-NOT: DIFFERS
# CHECK: block_ids.py written equal
# CHECK-NOT: DIFFERS
# CHECK: vf_softmax.py lowered equal
# CHECK-NOT: DIFFERS
