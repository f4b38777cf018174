"""Random kernels whose tiles have no addresses, compiled with so little memory that space has to be reused."""

import random
import re

from support.random_kernels.control import SIDE, TILE_BYTES
from support.random_kernels.hybrid import HybridWriter
from support.random_kernels.program import RandomKernel
from support.random_kernels.statements import CubeWriter, VectorWriter
from xdsl.context import Context

from pypto_ir.dialects.system.kernel import kernels
from pypto_ir.dialects.tile.descriptors import MakeGroupOp, MakeTileOp
from pypto_ir.dialects.types import TileSpec, TileType
from pypto_ir.passes.legalize_kernel import LegalizeKernelPass
from pypto_ir.passes.plan_memory.planning import Plan, space_of
from pypto_ir.passes.plan_memory.rings import keep_carried_tiles
from pypto_ir.target import DType

FRESH = f"np.full(({SIDE}, {SIDE}), np.nan, np.float32)"


class Unaddressed:
    """Drops the kernel's addresses. The twin keeps them, so that each of its tiles has its own memory."""

    OVERLAPS = 0
    STATEMENTS = (2, 3)

    def __init__(self, seed):
        super().__init__(seed)
        self.statements_left = self.random.choice(self.STATEMENTS)  # sync takes long over many independent rings

    def write(self):
        """Mostly within a loop, since only loops rotate buffers."""
        self.declare()
        for _ in range(self.random.choice([0, 0, 1])):
            self.simple()
        self.loop()
        self.finish()
        return self.kernel, self.twin

    def line(self, kernel, twin=None):
        is_fixed = f"addr={TILE_BYTES})" in kernel and self.chance(0.5)
        super().line(kernel if is_fixed else re.sub(r", addrs?=\d+", "", kernel), twin)


class Temporaries(Unaddressed):
    """Tiles that are written before each use: made on the spot, or taken from a pool that is made at the start."""

    def declare(self):
        self.line("pass", "import numpy as np")
        super().declare()
        self.idle = {space: [self.make(space) for _ in range(2)] for space in self.SPACES}

    def declare_tiles(self, space, singles, rings):
        super().declare_tiles(space, max(singles - 1, 1), rings and int(self.chance(0.3)))

    def make(self, space):
        name = self.fresh("u")
        self.line(f"{name} = pl.make_tile({self.kind(space)})", f"{name} = {FRESH}")
        return name

    def episode(self, action, *spaces):
        pooled = [self.idle[space].pop(0) if self.idle[space] and self.chance(0.5) else None for space in spaces]
        action(*(name or self.make(space) for name, space in zip(pooled, spaces, strict=True)))
        for name, space in zip(pooled, spaces, strict=True):
            self.idle[space] += [name] if name else []

    def meanwhile(self):
        if self.chance(0.4) and self.statements_left > 0:
            self.body(1)


class PlannedVectorWriter(Temporaries, VectorWriter):
    SPACES = ("Vec",)
    STATEMENTS = (2, 3, 4, 5)

    def declare(self):
        super().declare()
        self.line(f"value = {self.make('Vec')}")
        self.load("value", "x")

    def finish(self):
        self.store("w", "value")
        super().finish()

    def simple(self):
        if self.chance(0.25):
            return super().simple()
        actions = [self.stream, self.stream, self.ragged, self.choose, self.patch, self.rebind, self.linger]
        return self.episode(self.random.choice(actions), "Vec", "Vec")

    def stream(self, source, result):
        self.load(source, self.random.choice("xxw"))
        self.meanwhile()
        self.line(f"pl.add({result}, {source}, 1.0)", f"{result}[:] = {source} + 1")
        self.meanwhile()
        self.store(self.random.choice("yyw"), result)

    def reshape(self, rows, *tiles):
        self.line("; ".join(f"pl.set_validshape({tile}, [{rows}, {SIDE}])" for tile in tiles), "pass")

    def ragged(self, source, result):
        rows, (offsets, window) = self.fresh("r"), self.window()
        self.line(f"{rows} = trips[{self.draw()}] + 1")
        self.reshape(rows, source, result)
        self.line(
            f"pl.load({source}, x, {offsets}); pl.neg({result}, {source}); pl.store(y, {result}, {offsets})",
            f"y{window}[:{rows}] = -x{window}[:{rows}]",
        )
        self.reshape(SIDE, source, result)

    def choose(self, one, other):
        self.load(one, "x")
        self.load(other, "w")
        self.line(f"{(chosen := self.fresh('c'))} = {one} if {self.coin()} else {other}")
        self.meanwhile()
        self.store("y", chosen)

    def patch(self, source, _):
        """Overwrites only the first rows of a lasting tile."""
        tile, rows = self.random.choice(self.singles["Vec"]), self.random.choice([1, 8])
        self.load(source, "x")
        if self.chance(0.5):
            self.line(f"pl.neg({tile}[0:{rows}, :], {source})", f"{tile}[:{rows}] = -{source}[:{rows}]")
        else:
            self.reshape(rows, tile)
            self.line(f"pl.neg({tile}, {source})", f"{tile}[:{rows}] = -{source}[:{rows}]")
            self.reshape(SIDE, tile)
        self.store("y", tile)

    def rebind(self, source, _):
        """As a value-style program does: the old value is still read after the new one is written."""
        self.load(source, "x")
        new = self.make("Vec")
        self.line(f"pl.sub({new}, {source}, value)", f"{new}[:] = {source} - value")
        self.store("y", "value")
        self.line(f"value = {new}")

    def linger(self, tile, _):
        """Written on each trip, and read after the last."""
        counter, trips = self.fresh("j"), f"trips[{self.draw()}]"
        if self.chance(0.5):
            self.load(tile, "x")
        else:
            trips = 3
        with self.block(f"for {counter} in pl.range({trips}):", f"for {counter} in range({trips}):"):
            self.counters.append(counter)
            self.load(tile, "x")
            self.store("y", tile)
            self.counters.pop()
        self.store("w", tile)


class PlannedCubeWriter(Temporaries, CubeWriter):
    SPACES = ("Mat", "Left", "Acc")

    def simple(self):
        return super().simple() if self.chance(0.4) else self.episode(self.k_loop, *self.SPACES)

    def k_loop(self, staged, left, acc):
        counter, trips = self.fresh("k"), self.random.choice([1, 2, 3])
        with self.block(f"for {counter} in pl.range({trips}):", f"for {counter} in range({trips}):"):
            self.counters.append(counter)
            self.load(staged, "x")
            self.move(left, staged)
            for header, accumulates in ((f"if {counter} == 0:", False), ("else:", True)):
                with self.block(header):
                    self.multiply(acc, left, accumulates)
            self.counters.pop()
        self.meanwhile()
        self.store(self.random.choice("yw"), acc)


class PlannedHybridWriter(Unaddressed, HybridWriter):
    pass


def planned_kernel(seed):
    """The kernel, and its module. Odd seeds are for a2a3, which lacks the data paths of the hybrids."""
    rng, arch = random.Random(seed), ("ascend950", "a2a3")[seed % 2]
    writer = PlannedHybridWriter if seed % 12 == 0 else PlannedCubeWriter if seed % 3 == 2 else PlannedVectorWriter
    options = f"auto_sync=True, arch={arch!r}, multi_buffer={rng.choice([1, 2, 2, 3])}"
    kernel = RandomKernel(seed, *writer(seed).write(), options)
    module = kernel.kernel.to_ir()
    LegalizeKernelPass().apply(Context(), module)
    _squeeze(next(kernels(module)), spare=rng.choice([0, 0, 1, 2, 4]) * TILE_BYTES)
    return kernel, module


def features(module):
    """What a module that is about to be planned puts to the test."""
    plan = Plan(next(kernels(module)))
    slots = [(space_of(tile), address) for tile, addresses in plan.addresses.items() for address in addresses]
    if len(set(slots)) < len(slots):
        yield "with reuse"
    if any(isinstance(tile, MakeGroupOp) and (tile.result.name_hint or "").startswith("u") for tile in plan.sizes):
        yield "with rings made by the compiler"


def _squeeze(kernel, spare):
    """Fill each memory with one fixed tile, but for the least room that single buffers need, and `spare`."""
    keep_carried_tiles(kernel)
    plan, block = Plan(kernel, optimises=False), kernel.body.block
    plan.addresses.clear()
    for space in dict.fromkeys(map(space_of, plan.sizes)):
        memory, free = kernel.target.memories[space], plan.free_ranges(space)
        for top in range(2 * TILE_BYTES, memory.capacity, TILE_BYTES):
            if plan.place(space, [range(gap.start, min(gap.stop, top)) for gap in free], adds_sync=True) is not None:
                break
        top += spare
        kind = TileType(TileSpec(SIDE, SIDE, DType.FP32, space, memory.default_layout))
        block.insert_op_before(MakeTileOp(top, memory.capacity - top, result_types=[kind]), block.first_op)
