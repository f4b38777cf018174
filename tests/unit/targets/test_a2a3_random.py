"""Random kernels on the A2/A3, against their sequential NumPy twins."""

import pytest
from support.random_kernels.hybrid import HybridWriter
from support.random_kernels.program import RandomKernel
from support.random_kernels.statements import CubeWriter, VectorWriter

import pypto_ir


class ThroughGmWriter(HybridWriter):
    """The cores hand over only through GM."""

    def multiply(self):
        source = self.tile("Mat")
        self.line(f"pl.move(left, {source}); pl.matmul(acc, left, right)", f"acc = {source} @ p")
        self.store(self.random.choice("yw"), "acc")

    def insert(self):
        self.store("w", self.tile("Vec"))


def check(seed):
    writer = (VectorWriter, CubeWriter, ThroughGmWriter)[seed % 3]
    kernel = RandomKernel(seed, *writer(seed).write())
    with pypto_ir.options(arch="a2a3"):
        module = kernel.compile()
    assert [op.target.name for op in module.ops] == ["a2a3"]
    kernel.assert_right(module, cases=2)


@pytest.mark.parametrize("seed", range(24))
def test_values_are_right_and_nothing_is_found(seed):
    check(seed)
