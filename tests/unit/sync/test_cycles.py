"""What is checked has no bearing on how long a kernel takes."""

import pytest
from support.random_kernels import random_kernel

import pypto_ir


@pytest.mark.parametrize("seed", [0, 2, 9])
def test_cycles_are_the_same_under_all_checks(seed):
    kernel, cycles = random_kernel(seed), set()
    for checks in ("off", "default", "strict"):
        with pypto_ir.options(checks=checks):
            cycles.add(kernel.kernel(**kernel.inputs(2)).cycles)
    assert len(cycles) == 1
