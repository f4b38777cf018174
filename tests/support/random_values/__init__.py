"""Random programs in the value-style language. The twin of each is the same text, run by Python on NumPy."""

import random
import textwrap
from dataclasses import dataclass

import numpy as np
from support.random_values import twin
from support.random_values.expressions import TENSOR_SIZE, VECTOR_DTYPES, Expressions
from support.value_programs import PLATFORMS, define, indented, run_strictly

SLOT, MOST_STORES, UNTOUCHED = 64, 16, 99
OUTPUTS = {"FP32": "out_fp32", "FP16": "out_fp16", "INT32": "out_int32"}
_RNG = np.random.default_rng(0)
INPUTS = {name.lower(): _RNG.integers(-2, 3, [TENSOR_SIZE] * 2).astype(it) for name, it in twin.NUMPY_TYPES.items()}


def fresh_outputs():
    return {name: np.full((MOST_STORES * SLOT, SLOT), UNTOUCHED, twin.NUMPY_TYPES[it]) for it, name in OUTPUTS.items()}


def expected(body, scalars):
    outputs = fresh_outputs()
    with np.errstate(all="ignore"):
        exec(body, {"pl": twin.pl, **INPUTS, **outputs, **scalars})
    return outputs


@dataclass
class Program:
    """A kernel's body. It reads a tensor named after each dtype and the run-time sizes `m` and `n`."""

    body: str
    platform: str
    cases: list
    split: str = "NONE"

    @property
    def source(self):
        outputs = [f"{name}: pl.Out[pl.Tensor]" for name in OUTPUTS.values()]
        parameters = ", ".join([*INPUTS, *outputs, "m: pl.Scalar[pl.INDEX]", "n: pl.Scalar[pl.INDEX]"])
        scope = f"pl.at(level=pl.Level.CORE_GROUP, optimizations=[pl.split(pl.SplitMode.{self.split})])"
        return f"@pl.jit\ndef main({parameters}):\n    with {scope}:\n{indented(self.body, 2)}\n"

    def assert_right(self):
        """Fail on a wrong value. A finding or a refusal raises `KernelError`."""
        main = define(self.source)
        for scalars in self.cases:
            outputs = fresh_outputs()
            run_strictly(main, *INPUTS.values(), *outputs.values(), scalars["m"], scalars["n"], platform=self.platform)
            for name, wanted in expected(textwrap.dedent(self.body), scalars).items():
                if not np.array_equal(outputs[name], wanted):
                    np.testing.assert_allclose(outputs[name], wanted, rtol=1e-5, err_msg=f"{name} with {scalars}")


class Statements(Expressions):
    stores = 0

    def store(self, text, dtype):
        self.stores += 1
        return [f"pl.store({text}, [{(self.stores - 1) % MOST_STORES * SLOT}, 0], {OUTPUTS[dtype]})"]

    def block(self, nesting, first=()):
        lines = [*first, *(line for _ in range(self.pick(1, 1, 2)) for line in self.statement(nesting))]
        return [f"    {line}" for line in lines]

    def condition(self):
        return self.pick(
            "m > 20", "n % 2 == 0", *(f"{it} {self.pick('== 0', '== 1', '> 0')}" for it in self.counters * 2)
        )

    def loop(self, nesting, first=lambda counter: ()):
        self.counters.append(counter := "ijk"[len(self.counters)])
        body = self.block(nesting - 1, lines) if not (lines := first(counter)) else [f"    {it}" for it in lines]
        if not lines and self.chance(0.2):
            body += [f"    if {self.condition()}:", f"        {self.pick('break', 'continue')}", *self.block(0)]
        self.counters.pop()
        trips = self.pick("2", "3", "n % 3 + 1", *["m % 3"] * (not lines))
        return [f"for {counter} in pl.{self.pick(*[f'range({trips})'] * 3, f'pipeline({trips}, stage=2)')}:", *body]

    def some_of(self, kind):
        """Return this kind of tile, or one with other valid sizes."""
        rows, cols = self.size(kind.rows, "m"), self.size(kind.cols, "n")
        return self.pick(kind, kind, kind._replace(valid_rows=rows), kind._replace(valid_rows=rows, valid_cols=cols))

    def declaration(self):
        """A new variable, which is a tile or an accumulator."""
        if self.chance(0.5):
            name, kind = f"t{len(self.tiles)}", self.kind(self.pick(*VECTOR_DTYPES))
            if self.tiles and self.chance(0.6):
                kind = self.pick(*self.tiles.values())
            lines, self.tiles[name] = [f"{name} = {self.tile(kind, self.pick(0, 1))}"], kind
            return lines
        name, kind = f"acc{len(self.accumulators)}", self.kind(self.pick("FP32", "FP32", "INT32"))

        def by_init_cond(counter):
            return [f"{name} = pl.matmul_acc({name}, {self.factors(kind, 1)}, init_cond={counter} == 0)"]

        def by_branch(counter):
            first, later = self.product(kind, 0), f"pl.matmul_acc({name}, {self.factors(kind, 0)})"
            return [f"if {counter} == 0:", f"    {name} = {first}", "else:", f"    {name} = {later}"]

        if self.chance(0.5):
            lines = [f"{name} = {self.product(self.pick(kind, kind.whole()), 1)}"]
        else:
            seed = f"pl.create_tile({kind.shape}, pl.{kind.dtype}{self.pick('', ', target_memory=pl.Mem.Acc')})"
            seed = self.pick(seed, f"pl.create_tensor({kind.shape}, pl.{kind.dtype})")
            lines = [f"{name} = {seed}", *self.loop(1, self.pick(by_init_cond, by_branch))]
        self.accumulators[name] = kind
        return lines

    def update(self, name):
        if name in self.tiles:
            kind = self.tiles[name]
            if len(alike := [key for key, it in self.tiles.items() if it[:3] == kind[:3]]) > 1 and self.chance(0.4):
                other = self.pick(*(key for key in alike if key != name))
                return [self.pick(f"{name} = {other}", f"{name}, {other} = {other}, {name}")]
            if self.chance(0.4):
                return [f"{name} = {name} {self.pick('+', '-')} {self.tile(kind, self.pick(0, 1))}"]
            return [f"{name} = {self.tile(self.some_of(kind), self.pick(0, 1, 1, 2))}"]
        kind = self.some_of(self.accumulators[name])
        match self.pick("add", "add", "add", "restart", "replace", "narrow"):
            case "restart":
                return [f"{name} = pl.matmul_acc({name}, {self.factors(kind, 0)}, init_cond={self.condition()})"]
            case "replace":
                return [f"{name} = {self.product(kind, 0)}"]
            case "narrow":
                return [f"{name} = {self.narrowed(name, kind)}"]
        return [f"{name} = pl.matmul_acc({name}, {self.factors(kind, 1)})"]

    def statement(self, nesting):
        name, kind = self.pick(*(self.tiles | self.accumulators).items())
        match self.pick("update", "update", "update", "store", *["loop", "loop", "branch"] * bool(nesting)):
            case "loop":
                return self.loop(nesting)
            case "branch":
                otherwise = ["else:", *self.block(nesting - 1)] if self.chance(0.6) else []
                return [f"if {self.condition()}:", *self.block(nesting - 1), *otherwise]
            case "store":
                rounded = f"pl.{self.pick('exp', 'log', 'sqrt', 'recip')}(pl.minimum(pl.abs({name}), 3) + 1)"
                line, computed = self.line(kind, self.pick("row", "col"), 0), self.tile(kind, 2)
                return self.store(self.pick(name, line, computed, *[rounded] * (kind.dtype == "FP32")), kind.dtype)
        return self.update(name)


def random_program(seed):
    """Grow a body a statement at a time, and keep each one that the twin can run in every case."""
    rng, platform = random.Random(seed), PLATFORMS[seed % 2]
    sizes = rng.choice((0, 1, 16, rng.randint(2, 15), rng.randint(2, 15))), rng.randint(17, 70)
    cases = [{"m": m, "n": rng.randint(1, 70)} for m in sizes]
    writer, lines = Statements(rng, platform), []
    for write in [writer.declaration] * rng.randint(1, 3) + [lambda: writer.statement(2)] * rng.randint(1, 3):
        before = dict(writer.tiles), dict(writer.accumulators), writer.stores
        while not _is_fit([*lines, *(more := write())], cases):
            writer.tiles, writer.accumulators, writer.stores = dict(before[0]), dict(before[1]), before[2]
        lines += more
    for name, kind in (writer.tiles | writer.accumulators).items():
        lines += writer.store(name, kind.dtype)
    return Program("\n".join(lines), platform, cases, rng.choice(("NONE", "UP_DOWN", "LEFT_RIGHT")))


def _is_fit(lines, cases):
    try:
        for scalars in cases:
            expected("\n".join(lines), scalars)
    except twin.Unfit:
        return False
    return True
