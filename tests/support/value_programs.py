"""Programs in the value-style language, given as text."""

import textwrap

import numpy as np
from support import sources

import pypto_ir
import pypto_ir.language.value as pl
import pypto_ir.language.value.distributed as pld
from pypto_ir.language.value.runtime import DistributedConfig, RunConfig

PLATFORMS = ("a2a3sim", "a5sim")


def define(source):
    """The function `main` of a module's text."""
    return sources.define(source, pl=pl, pld=pld, Mat=pl.Mem.Mat, Vec=pl.Mem.Vec)["main"]


def indented(body, levels):
    return textwrap.indent(textwrap.dedent(body).strip("\n"), "    " * levels)


def scoped(body):
    """An entry with the tensors x, y and out, whose one scope holds `body`."""
    header = "@pl.jit\ndef main(x, y, out: pl.Out[pl.Tensor]):\n    with pl.at(level=pl.Level.CORE_GROUP):\n"
    return define(f"{header}{indented(body, 2)}\n")


def config(platform="a2a3sim", ranks=1):
    return RunConfig(platform, distributed_config=DistributedConfig(range(ranks)))


def run_strictly(entry, *arguments, platform="a2a3sim", ranks=1):
    with pypto_ir.options(checks="strict", fill="poison"):
        return entry(*arguments, config=config(platform, ranks))


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(np.float32)
