"""Random loops over many blocks, in which most instructions recur and something may go wrong on a late trip."""

import random

import numpy as np
from support.sources import define_as

from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.target import DType

ROWS, COLS, TRIPS, MOST_BLOCKS = 8, 32, 9, 4
SHAPE = (MOST_BLOCKS * TRIPS * ROWS, 4 * COLS)


class LoopKernel:
    """`x` is an input, `w` may be read and written, and `y` is an output."""

    def __init__(self, seed):
        self.seed, self._random = seed, random.Random(seed)
        pick = self._random.choice
        self.dtype, self.blocks = pick(["FP32", "FP32", "FP16", "INT32"]), pick([1, 2, 3, MOST_BLOCKS])
        self._oddness = pick([0, 0.05, 0.15, 0.3])
        tensor = f"pl.Tensor[{list(SHAPE)}, pl.DT_{self.dtype}]"
        kind = f"shape=[{ROWS}, {COLS}], dtype=pl.DT_{self.dtype}, target_memory=pl.MemorySpace.Vec"
        lines = [
            f"@pl.jit(auto_mutex={not self._odd()})",
            f"def kernel(x: {tensor}, w: {tensor}, y: {tensor}, n: pl.DT_INT32):",
            f"    kind = pl.TileType({kind}, valid_shape=[-1, -1])",
            *(f"    {name}_ring = {self._group(place)}" for place, name in enumerate("abc")),
            "    with pl.section_vector():",
            "        me = pl.get_block_idx()",
            "        for i in pl.range(n):",
            f"            row = (me * {TRIPS} + i) * {ROWS}",
            *(f"            {line}" for line in self._body()),
        ]
        self.source = "\n".join([*lines, ""])
        self.kernel = define_as(f"loop_{seed}.py", self.source, {})["kernel"]

    def inputs(self, case=0):
        rng = np.random.default_rng([self.seed, case])
        return [*rng.integers(-9, 10, (3, *SHAPE)).astype(numpy_dtype(DType[self.dtype])), TRIPS]

    def _odd(self):
        return self._random.random() < self._oddness

    def _either(self, usual, *odd):
        return self._random.choice(odd) if self._odd() else usual

    def _group(self, place):
        address = self._either(place * 0x1000, 0x200, 0x1000)
        ids = [2 * place + slot for slot in range(self._random.randint(1, 2))]
        return f"pl.make_tile_group(type=kind, addrs={address}, mutex_ids={ids})"

    def _window(self, column):
        late = f"i // {self._random.randint(4, TRIPS - 1)}"
        rows = f"i * {ROWS}", f"me * {ROWS}", f"row + {late}", f"row + {late} * 999", f"row - {late} * 999"
        columns = f"{late} * {SHAPE[1] - 8}", f"i % 4 * {COLS}", "i", "0"
        return f"[{self._either('row', *rows)}, {self._either(column * COLS, *columns)}]"

    def _tensor(self, name):
        moving = f"pl.make_tensor(pl.make_ptr({name}) + {self._random.choice(['i % 2', 'me'])} * 8, {list(SHAPE)})"
        return self._either(name, "w", "w", moving)

    def _statement(self):
        pick = self._random.choice
        out, lhs, rhs = (pick("abc") for _ in range(3))
        if not self._odd():
            operand = pick([rhs, rhs, "3", "n", "i", "me"])
            binary = f"pl.{pick(['add', 'sub', 'maximum'])}({out}, {lhs}, {operand})"
            return pick([binary, binary, f"pl.abs({out}, {lhs})", f"pl.move({out}, {lhs})"])
        return pick(
            [
                f"pl.set_validshape({out}, [{pick(['i % 3 + 1', 'me + 1', 'i % 2'])}, {pick([COLS, 8])}])",
                f"pl.store(w, {lhs}, {self._window(2)}, atomic=pl.AtomicType.AtomicAdd)",
                f"pl.store(w, {lhs}, {self._window(3)})",
                f"pl.load_tile({out}, x, [me + i, i % 4])",
                f"pl.load({out}, y, {self._window(0)})",
                f"pl.printf('%f ', pl.getval({pick([lhs, 'y'])}, 0) * 1.0)",
                f"pl.setval({pick([out, 'x', 'y'])}, i, 5)",
                f"pl.dump_data({pick([lhs, 'y'])}, offsets=[0, 0], shapes=[8, 2])",
            ]
        )

    def _body(self):
        yield from (f"{name} = {name}_ring.next()" for name in "abc")
        statements = [f"pl.load(a, {self._tensor('x')}, {self._window(0)})"]
        statements += [f"pl.load(b, {self._tensor('x')}, {self._window(1)})", "pl.add(c, a, b)"]
        statements += [self._statement() for _ in range(self._random.randint(1, 5))]
        statements += [f"pl.store({self._tensor('y')}, {name}, {self._window(at)})" for at, name in enumerate("ca")]
        for statement in statements:
            if self._odd():
                yield f"if {self._random.choice(['i == 6', 'i > 3', 'i % 3 == 0', 'me == 1', 'i + me == 7'])}:"
                statement = f"    {statement}"
            yield statement
