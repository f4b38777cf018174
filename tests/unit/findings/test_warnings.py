"""Warnings from compiling a kernel are findings of each of its launches."""

from dataclasses import dataclass

import numpy as np
import pytest

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.dialects.rules import ON_950, ON_A2A3, Rule
from pypto_ir.dialects.tile.filling import ExpandsOp


@dataclass(frozen=True)
class Broken(Rule):
    def violation(self, op, target):
        return "a rule is broken; keep it"

    def describe(self):
        return "No call keeps this rule."


def launcher():
    @pl.jit(auto_sync=True)
    def fill(out: pl.Tensor[[1, 8], pl.DT_FP32]):
        tile = pl.make_tile(pl.TileType(shape=[1, 8], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec))
        with pl.section_vector():
            pl.expands(tile, 1.0)
            pl.store(out, tile, [0, 0])

    return lambda: [(it.kind, it.severity) for it in fill(np.zeros((1, 8), np.float32)).findings]


def test_every_launch_reports_it_and_strict_makes_it_an_error(monkeypatch):
    monkeypatch.setattr(ExpandsOp, "RULES", [Broken(on=ON_950, warns=True)])
    launch = launcher()
    assert launch() == launch() == [("invalid", "warning")]
    with pypto_ir.options(checks="strict"), pytest.raises(pypto_ir.KernelError, match="a rule is broken"):
        launch()


def test_a_rule_holds_only_on_its_targets(monkeypatch):
    monkeypatch.setattr(ExpandsOp, "RULES", [Broken(on=ON_A2A3)])
    assert launcher()() == []
    with pypto_ir.options(arch="a2a3"), pytest.raises(pypto_ir.KernelError, match="a rule is broken"):
        launcher()()
