"""Scalar code inside a vector function, and the static bound on random functions."""

import itertools
import random
import subprocess
import sys

import numpy as np
import pytest
from support.vf_ir import CAPACITY, Tile, call

from pypto_ir.sim.llvm import jit
from pypto_ir.sim.semantics import Fault

LOWEST = -(2**63)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else -1


FORMULAS = {
    "divsi": truncated,
    "remsi": lambda a, b: a - truncated(a, b) * b,
    "divui": lambda a, b: (a % 2**64) // (b % 2**64) if b else -1,
    "floordivsi": lambda a, b: a // b if b else None,
    "ceildivsi": lambda a, b: -(-a // b) if b else None,
    "shli": lambda a, b: a << b if 0 <= b < 64 else 0,
    "shrsi": lambda a, b: a >> (b if 0 <= b < 64 else 63),
    "shrui": lambda a, b: a % 2**64 >> b if 0 <= b < 64 else 0,
    "minui": lambda a, b: min(a % 2**64, b % 2**64),
}


def test_every_input_has_a_defined_result():
    body = "\n".join(
        f"%{name} = arith.{name} %a, %b : index\n%r{name} = vf.full %{name}, dtype = int64\n"
        f"%p{name} = vf.addptr %out, {place}\nvf.store_align %p{name}, %r{name}, dist = FIRST_ELEMENT"
        for place, name in enumerate(FORMULAS)
    )
    text = f"vf.func @f(%out: !vf.ptr<int64>, %a: index, %b: index) {{\n{body}\n}}"
    for a, b in itertools.product([0, 1, -1, 7, -7, 2, -2, 63, 64, LOWEST, -LOWEST - 1], repeat=2):
        results = call(text, Tile(0), a, b).ub.view(np.uint64)
        for result, (name, formula) in zip(results.tolist()[: len(FORMULAS)], FORMULAS.items(), strict=True):
            expected = formula(a, b)
            assert expected is None or result == expected % 2**64, (name, a, b)


class RandomFunction:
    """Loops, branches and exits that carry numbers, pointers and masks."""

    OPERATORS = ("addi", "addi", "subi", "muli", "divsi", "remsi", "minsi", "maxsi", "andi", "shrsi", "floordivsi")
    TYPES = ("index", "!vf.ptr<fp32>", "!vf.mask")

    def __init__(self, seed):
        self.random, self.counter = random.Random(seed), itertools.count()
        self.lines = ["vf.func @f(%x: !vf.ptr<fp32>, %y: !vf.ptr<fp32>, %a: index, %b: index) {"]
        numbers = ["%a", "%b", *(self.let(f"arith.constant {value} : index") for value in (0, 1, 2, 5, -1, -3))]
        self.lines += ["%c8 = arith.constant 8 : index", "%v = vf.full %a, dtype = fp32"]
        self.steps = numbers[3:5] + numbers[6:]
        self.block([numbers, ["%x", "%y"], [self.let("vf.update_mask %a")]], 0, False)
        self.text = "\n".join([*self.lines, "}"])

    def name(self):
        return f"%t{next(self.counter)}"

    def let(self, op):
        self.lines.append(f"{(name := self.name())} = {op}")
        return name

    def pick(self, values):
        return self.random.choice(values[-3:] if self.random.random() < 0.6 else values)

    def one_of_each(self, pools):
        return ", ".join(map(self.pick, pools))

    def block(self, pools, depth, in_loop):
        numbers, pointers, masks = pools = [list(pool) for pool in pools]
        for _ in range(7 - depth):
            kind, a, b = self.random.randrange(8 if depth < 2 else 6), self.pick(numbers), self.pick(numbers)
            if kind < 2:
                numbers.append(self.let(f"arith.{self.random.choice(self.OPERATORS)} {a}, {b} : index"))
            elif kind < 4:
                pointers.append(
                    self.let(f"vf.addptr {self.pick(pointers)}, {self.let(f'arith.muli {a}, %c8 : index')}")
                )
            elif kind == 4:
                masks.append(self.let(f"vf.update_mask {a}"))
            elif kind == 5:
                self.lines.append(f"vf.store_align {self.pick(pointers)}, %v, preg = {self.pick(masks)}")
            else:
                self.structure(pools, depth + 1, in_loop, kind == 6, a, b)
        self.let(f"vf.load_align {self.pick(pointers)}, dist = BRC")
        return pools

    def structure(self, pools, depth, in_loop, is_loop, a, b):
        results, carried, counter = [self.name() for _ in pools], [self.name() for _ in pools], self.name()
        if is_loop:
            carry = ", ".join(f"{name} = {self.pick(pool)}" for name, pool in zip(carried, pools, strict=True))
            head = f"system.for {counter} = {a} to {b} step {self.random.choice(self.steps)} carry({carry})"
            arms = [[[*pools[0], counter, carried[0]], [*pools[1], carried[1]], [*pools[2], carried[2]]]]
        else:
            head = f"system.if {self.let(f'arith.cmpi slt, {a}, {b} : index')} -> ({', '.join(self.TYPES)})"
            arms = [pools, pools]
        for place, arm in enumerate(arms):
            self.lines.append("} else {" if place else f"{', '.join(results)} = {head} {{")
            inner = self.block(arm, depth, in_loop or is_loop)
            ending = self.random.choice(["break", "continue"]) if in_loop and place else "yield"
            self.lines.append(f"system.{ending} {self.one_of_each(inner)}")
        self.lines.append("}")
        for pool, result in zip(pools, results, strict=True):
            pool.append(result)


@pytest.mark.parametrize("seed", range(12))
def test_static_effects_cover_what_a_run_touches(seed):
    text, finished = RandomFunction(seed).text, 0
    for a, b in itertools.product(range(-3, 8, 2), repeat=2):
        try:
            # `call` asserts that each announced region is within the static bound.
            finished += bool(call(text, Tile(CAPACITY // 2, "x"), Tile(CAPACITY // 4, "y"), a, b).cycles)
        except Fault as fault:
            assert fault.kind == "out-of-bounds"
    assert finished


def test_equal_functions_are_compiled_once():
    text = "vf.func @{0}(%{0}: !vf.ptr<int8>) {{\n%r = vf.load_align %{0}, dist = BLK\nvf.store_align %{0}, %r\n}}"
    call(text.format("first"), Tile(0))
    compiled = len(jit._loaded)
    call("\n" + text.format("second"), Tile(0))
    assert len(jit._loaded) == compiled


def test_llvm_is_not_loaded_to_compile_a_kernel():
    modules = "sys, pypto_ir.frontend.vector, pypto_ir.passes.lower_kernel"
    subprocess.run([sys.executable, "-c", f"import {modules}; assert 'llvmlite' not in sys.modules"], check=True)
