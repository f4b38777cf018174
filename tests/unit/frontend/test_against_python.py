"""Random programs of loops, branches, exits, helpers and sections must compute on each core what Python computes."""

import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
from support.sources import define

import pypto_ir
from pypto_ir.dialects.parsing import parse_module, print_module
from pypto_ir.dialects.verification import verify_module

NAMES = ["a", "b", "c"]
ROW = 16


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = 0
        self.helpers = []
        self.sections = self.random.choice([(), ("vector",), ("cube", "vector"), ("cube", "vector")])

    def atom(self):
        return self.random.choice([*NAMES, *NAMES, "n", "s.f", "p[0]", "p[1]", str(self.random.randrange(5))])

    def test(self):
        simple = f"{self.atom()} {self.random.choice(['<', '==', '>=', '!='])} {self.atom()}"
        forms = [simple, simple, f"{self.atom()} % 2", f"not {self.atom()} in (1, 2, n)", "True", "False"]
        forms += [f"{simple} and {self.atom()} % 3 > 0", f"{simple} or {self.atom()} > 2"]
        return self.random.choice(forms)

    def value(self):
        forms = [self.atom(), f"({self.atom()} + {self.atom()} * 3 + 1) % 11", f"p[{self.atom()} % 2]"]
        forms += [f"{self.atom()} if {self.test()} else {self.atom()}", f"min({self.atom()}, {self.atom()})"]
        forms += [f"{name}({self.atom()}, {self.atom()}, n, s)" for name in self.helpers]
        return self.random.choice(forms)

    def block(self, depth, exits):
        return ["    " + line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, exits)]

    def statement(self, depth, exits):
        kind = self.random.choice(["set"] * 3 + ["exit"] + ["if", "if", "for", "while", "with", "with"] * (depth > 0))
        name, in_loop = self.random.choice(NAMES), [*exits, "break", "continue"]
        self.counters += 1
        counter = f"i{self.counters}"
        if kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth - 1, exits)]
            return [*lines, "else:", *self.block(depth - 1, exits)] if self.random.random() < 0.5 else lines
        if kind == "for":
            return [f"for {name} in pl.range({self.atom()} % 4):", *self.block(depth - 1, in_loop)]
        if kind == "while":
            head = [f"{counter} = 0", f"while {counter} < {self.atom()} % 4:", f"    {counter} += 1"]
            return [*head, *self.block(depth - 1, in_loop)]
        if kind == "with" and self.sections:
            return [f"with pl.section_{self.random.choice(self.sections)}():", *self.block(depth - 1, exits)]
        if kind == "exit":
            chosen = self.random.choice(exits)
            return [chosen] if self.random.random() < 0.2 and depth < 2 else [f"if {self.test()}:", f"    {chosen}"]
        target = self.random.choice([name, name, name, "s.f", "p"])
        return [f"p = ({self.atom()}, {self.atom()})" if target == "p" else f"{target} = {self.value()}"]

    def text(self):
        lines = []
        for number in range(2):
            lines += [f"def helper{number}(a, b, n, s):", "    c = 2", "    p = (a, 1)"]
            lines += [*self.block(2, ["return a", "return 7"]), "    return (a + b + c) % 13"]
            self.helpers.append(f"helper{number}")
        lines += ["@pl.jit", f"def kernel(out: pl.Tensor[[3, {ROW}], pl.DT_INT64], n: pl.DT_INT64):"]
        lines += ["    a, b, c = 1, n, 3", "    p = (0, n)", "    s = pl.struct('S', f=4)"]
        lines += [*self.block(3, ["pass", "pass", "return"]), *self.block(3, ["pass"])]
        for core in self.sections or [None]:
            row = {"cube": "0", "vector": "1 + pl.get_subblock_idx()"}.get(core)
            lines.append(f"    with pl.section_{core}():" if core else "    if True:")
            row = row or "pl.get_subblock_num() - 1 + pl.get_subblock_idx()"
            lines += [f"        out[{row}, {k}] = {value}" for k, value in enumerate([*NAMES, "s.f", "p[0]", "p[1]"])]
        return "\n".join(lines) + "\n"


def run_as_python(text, core, subblock, subblocks, out, n):
    text = re.sub(r"with pl\.section_(\w+)\(\):", lambda found: f"if {found[1] == core}:", text)
    plain = SimpleNamespace(
        jit=lambda function: function,
        range=range,
        struct=lambda _, **fields: SimpleNamespace(**fields),
        get_subblock_idx=lambda: subblock,
        get_subblock_num=lambda: subblocks,
    )
    define("from __future__ import annotations\n" + text, pl=plain)["kernel"](out, n)


@pytest.mark.parametrize("seed", range(60))
def test_each_core_computes_what_python_does(seed):
    program = Program(seed)
    text = program.text()
    kernel = define(text)["kernel"]
    module = kernel.to_ir()
    verify_module(module)
    assert print_module(parse_module(print_module(module), "printed.mlir")) == print_module(module)
    cores = (
        [("vector", 0, 1)] if program.sections == ("vector",) else [("cube", 0, 1), ("vector", 0, 2), ("vector", 1, 2)]
    )
    for n in (0, 1, 2, 7):
        expected, actual = np.full((2, 3, ROW), -1, np.int64)
        for core in cores:
            run_as_python(text, *core, expected, n)
        with pypto_ir.options(checks="off"):
            kernel(actual, n)
        np.testing.assert_array_equal(actual, expected, text)
