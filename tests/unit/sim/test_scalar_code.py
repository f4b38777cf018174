"""The scalar unit against NumPy's fixed-width arithmetic and against plain Python control flow."""

import itertools
import math
import operator
from fractions import Fraction
from itertools import permutations

import ml_dtypes
import numpy as np
import pytest
from support.programs import WORDS, Program, repeat
from xdsl.dialects.builtin import bf16, f16

from pypto_ir.sim.scalar.arithmetic import to_word

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}


def evaluator(kind, expression, result=None):
    """`expression` defines %r from %a and %b. The function returns %r, through GM."""
    result = result or kind
    is_float = result in FLOATS
    widening = "arith.extf" if is_float else "arith.index_cast"
    stored = "f32" if is_float else "index"
    lines = f"%r = {expression}\n" + ("" if result == stored else f"%s = {widening} %r : {result} to {stored}\n")
    lines += f"interp.issue S tile.setval %out, 0, {'%r' if result == stored else '%s'}"
    program = Program(f"%out: !tile.tensor<1x{'fp32' if is_float else 'int64'}>, %a: {kind}, %b: {kind}", vector=lines)

    def evaluate(a, b=0):
        out = np.zeros(1, np.float32 if is_float else np.int64)
        program.run(out, a, b, checks="off")
        return out[0].item()

    return evaluate


def unsigned(function):
    return lambda a, b: function(*(value.astype(f"u{value.itemsize}") for value in (a, b)))


def exactly(rounding):
    return lambda a, b: np.array(rounding(Fraction(int(a), int(b))) % 2**64, np.uint64)


INTEGER_OPS = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": unsigned(np.minimum),
    "maxui": unsigned(np.maximum),
    "divsi": exactly(math.trunc),
    "floordivsi": exactly(math.floor),
    "ceildivsi": exactly(math.ceil),
    "remsi": np.fmod,
    "divui": unsigned(np.floor_divide),
    "ceildivui": unsigned(exactly(math.ceil)),
    "remui": unsigned(np.remainder),
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": unsigned(np.right_shift),
}


@pytest.mark.parametrize(("kind", "dtype"), [("index", np.int64), ("i8", np.int8)])
@pytest.mark.parametrize("name", INTEGER_OPS)
def test_integer_op(name, kind, dtype):
    evaluate, limits = evaluator(kind, f"arith.{name} %a, %b : {kind}"), np.iinfo(dtype)
    values = [limits.min, -7, 2, 6, limits.max]
    for a, b in itertools.product([0, *values], [0, 3, 7] if name.startswith("sh") else values):
        assert evaluate(a, b) == INTEGER_OPS[name](np.array(a, dtype), np.array(b, dtype)).astype(dtype), (a, b)


@pytest.mark.parametrize("name", ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"])
def test_integer_comparison(name):
    evaluate, compare = evaluator("i8", f"arith.cmpi {name}, %a, %b : i8", "i1"), getattr(operator, name[-2:])
    for a, b in itertools.product(np.int8([-2, 0, 5]), repeat=2):
        assert evaluate(a, b) == -int((unsigned(compare) if name[0] == "u" else compare)(a, b))


@pytest.mark.parametrize("name", [order + test for order in "ou" for test in ("eq", "ne", "lt", "le", "gt", "ge")])
def test_float_comparison(name):
    evaluate = evaluator("f32", f"arith.cmpf {name}, %a, %b : f32", "i1")
    for a, b in itertools.product([-1.0, 2.0, math.nan], repeat=2):
        assert bool(evaluate(a, b)) == (name[0] == "u" if math.isnan(a + b) else getattr(operator, name[1:])(a, b))


FLOAT_OPS = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
FLOAT_OPS |= {"minimumf": np.minimum, "maximumf": np.maximum, "minnumf": np.fmin, "maxnumf": np.fmax}


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("name", FLOAT_OPS)
def test_float_op(name, kind):
    evaluate = evaluator(kind, f"arith.{name} %a, %b : {kind}")
    for a, b in itertools.product(np.array([0, -0.1, 3, 60000, np.nan], FLOATS[kind]), repeat=2):
        with np.errstate(all="ignore"):
            np.testing.assert_equal(evaluate(float(a), float(b)), float(FLOAT_OPS[name](a, b)))


@pytest.mark.parametrize(("kind", "dtype"), [(f16, np.float16), (bf16, ml_dtypes.bfloat16)])
def test_rounding_and_bits_of_narrow_floats(kind, dtype):
    bits = np.random.default_rng(0).integers(0, 2**32, 4000, np.uint32)
    values = np.concatenate([bits, bits & 0xFFFFF000, bits & 0xFFFF8000]).view(np.float32)
    values = values[~np.isnan(values)]
    with np.errstate(over="ignore"):
        expected = values.astype(dtype)
    rounded = np.array([to_word(kind, value) for value in values.tolist()]).view(np.float64)
    np.testing.assert_array_equal(rounded, expected.astype(np.float64))
    to_bits, from_bits = (
        evaluator(a, f"arith.bitcast %a : {a} to {b}", b) for a, b in permutations((str(kind), "i16"))
    )
    for number in expected[:20]:
        assert to_bits(float(number)) == number.view(np.int16)
        assert from_bits(number.view(np.int16)) == float(number)


def test_conversions():
    to_integer = evaluator("f32", "arith.fptosi %a : f32 to i32", "i32")
    assert [to_integer(value) for value in (-2.7, 2.7, math.inf, math.nan)] == [-2, 2, 2**31 - 1, 0]
    assert evaluator("i32", "arith.uitofp %a : i32 to f32", "f32")(-256) == 2**32 - 256
    assert evaluator("i32", "arith.trunci %a : i32 to i8", "i8")(0x1F0) == -16
    assert evaluator("i8", "arith.extui %a : i8 to i32", "i32")(-16) == 0xF0
    assert evaluator("f32", "arith.bitcast %a : f32 to i32", "i32")(1.0) == 0x3F800000
    # Just above a tie of f32, by less than a double can hold.
    assert evaluator("i64", "arith.sitofp %a : i64 to f32", "f32")(2**60 + 2**36 + 1) == 2**60 + 2**37
    assert evaluator("i64", "arith.sitofp %a : i64 to bf16", "bf16")(2**60 + 2**52 + 1) == 2**60 + 2**53
    assert evaluator("f64", "arith.truncf %a : f64 to f16", "f16")(1 + 2**-11 + 2**-40) == 1 + 2**-10


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("%r = arith.divsi %five, %zero : index", "invalid"),
        ("%r = arith.remui %five, %zero : index", "invalid"),
        ("system.for %i = %zero to %five step %zero {}", "invalid"),
        ("%r = system.lookup [1, 2, 3], %five", "out-of-bounds"),
        ("%r = system.choose %less, values = [%zero, %five]", "out-of-bounds"),
        ("%r = system.get_cell %cells, %less", "out-of-bounds"),
        ("system.set_cell %cells, %five, %zero", "out-of-bounds"),
        ("%r = pipe.event 0", "invalid"),
        ("%r = arith.constant dense<1> : tensor<2xi32>", "invalid"),
    ],
)
def test_scalar_faults_have_their_line(line, kind):
    parameters = "%zero: index, %five: index, %less: index, %cells: !system.cells<5 of index>"
    assert Program(parameters, vector=f"{line} // @here").found(0, 5, -1, [0] * 5) == [f"{kind} here"]


NESTED_EXITS = """
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %back = arith.constant -2 : index
    %x, %y = system.for %i = %n to %zero step %back carry(%a = %zero, %b = %one) {
      %got = system.scope -> (index) {
        %sum = system.for %j = %zero to %i step %one carry(%s = %a) {
          %found = arith.cmpi eq, %j, %key : index
          system.if %found {
            system.leave %s
          }
          %more = arith.addi %s, %b : index
          system.yield %more
        }
        %skip = arith.cmpi eq, %i, %key : index
        system.if %skip {
          system.continue %b, %a
        }
        %large = arith.cmpi sgt, %sum, %limit : index
        system.if %large {
          system.break %sum, %i
        }
        system.yield %sum
      }
      system.yield %b, %got
    }
    interp.issue S tile.setval %out, 0, %x
    %stop = arith.cmpi eq, %x, %one : index
    system.if %stop {
      system.return
    }
    interp.issue S tile.setval %out, 1, %y
"""


def nested_exits(n, key, limit):
    a, b = 0, 1
    for i in range(n, 0, -2):
        total = a + b * min(i, key)
        if i == key:
            a, b = b, a
        elif i < key and total > limit:
            a, b = total, i
            break
        else:
            a, b = b, total
    return [a, -1 if a == 1 else b]


def test_exits_cross_loops_and_scopes():
    program = Program(f"%out: {WORDS}, %n: index, %key: index, %limit: index", vector=NESTED_EXITS)
    for arguments in itertools.product([0, 1, 6, 9], [0, 3, 4, 20], [5, 1000]):
        out = np.full(2, -1)
        program.run(out, *arguments)
        assert out.tolist() == nested_exits(*arguments), arguments


def test_scf_and_private_cells():
    body = """
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %block = system.block
        %size = tile.dim %out, 0
        %sum = scf.for %i = %zero to %size step %one iter_args(%s = %zero) -> (index) {
          %old = system.get_cell %cells, 0
          %new = arith.addi %old, %block : index
          system.set_cell %cells, 0, %new
          %early = arith.cmpi slt, %i, %one : index
          %next = scf.if %early -> (index) { scf.yield %s : index } else { scf.yield %new : index }
          scf.yield %next : index
        }
        interp.issue S tile.setval %out, %block, %sum
    """
    out, cells = np.zeros(3, np.int64), [10]
    Program(f"%out: {WORDS}, %cells: !system.cells<1 of index>", vector=body).run(out, cells, blocks=3, checks="off")
    assert (out.tolist(), cells) == ([10, 13, 16], [10])


def test_deep_nesting():
    def loops(depth):
        return repeat(1, loops(depth - 1), f"%l{depth}x") if depth else ""

    def branches(depth):
        return "system.if %c {\n" * depth + "}\n" * depth

    assert Program(vector=loops(30)).found() == Program("%c: i1", vector=branches(99)).found(True) == []
