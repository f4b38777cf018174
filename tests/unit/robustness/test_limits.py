"""Past each limit that docs/limits.md states there is a located refusal, and up to it a result."""

import itertools
from unittest.mock import patch

import numpy as np
import pytest
from support import sources
from support.value_programs import indented, run_strictly, scoped, uniform

import pypto_ir
import pypto_ir.language as pl
from pypto_ir import KernelError, embed
from pypto_ir.frontend import limits
from pypto_ir.frontend.builder import Builder

TILE = "pl.TileType(shape=[1, 8], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)"

HELPERS = """\
import itertools, math, operator, numpy as np
n_max = 8
def power(n): return 3**n
"""


def computed(body, helpers=""):
    header = "@pl.jit\ndef kernel(out: pl.Tensor[[1], pl.DT_INT64], n: pl.DT_INT64):\n    with pl.section_vector():\n"
    out = np.zeros(1, np.int64)
    sources.define(f"{helpers}\n{header}{indented(body, 2)}\n")["kernel"](out, 3)
    return out[0]


def choices(count):
    return "if n < 0: pass\n" + "".join(f"elif n == {count + 2 - it}: out[0] = 5\n" for it in range(count))


def doubling(depth):
    return "def f0(n): return n + 1\n" + "".join(f"def f{it + 1}(n): return f{it}(f{it}(n))\n" for it in range(depth))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x = 2**10**9", "4096 bits"),
        ("x = 1 << 10**12", "4096 bits"),
        ("x = 3\n" + "x *= x\n" * 60, "4096 bits"),
        ("x = [0] * 10**10", "65536 elements"),
        ("x = [n] * 10**10", "65536 elements"),
        ("x = 10**10 * 'a'", "65536 elements"),
        ("x = -1 in itertools.count()", "65536 elements"),
        ("x = [1][math.factorial(5000)]", "thousands of digits"),
        (f"x = pl.make_tile({TILE}, addr=math.factorial(5000))", "thousands of digits"),
        ("x = [it for it in range(10**10)]", "65536 elements"),
        ("x = [0]\n" + "x += x\n" * 60, "65536 elements"),
        ("x = [0]\n" + "x = [x, x]\n" * 60, "65536 elements"),
        ("x = n in [0] * 60000", "100000 statements"),
        ("x = " + " + ".join("n" * 900), "nested too deeply"),
        (choices(100), "96 deep"),
        (f"x = pl.make_tile_group({TILE}, depth=1025)", "1 to 1024"),
        (f"x = [pl.make_tile_group({TILE}, depth=1024) for _ in range(9)]", "8192 tiles"),
        ("x = pl.struct_array(10**9, 'S', a=0)", "65536"),
    ],
    ids=lambda text: text[:24],
)
def test_past_a_limit(body, words):
    with pytest.raises(KernelError, match=rf"^<generated \d+>:\d+: error: .*{words}"):
        computed(body, HELPERS)


@pytest.mark.parametrize(
    "expression",
    [
        "math.factorial(1000) // math.factorial(998) + math.comb(10**9, 10**9 - 1) + math.perm(10**4, 2)",
        "power(5000) % 1001",
        "sum(range(10**5)) + len(range(10**12)) + range(10**12).index(5)",
        "len(f'{3:{4}}{2.5:.3f}{n_max!r:>9}' + '%5d 2000000000' % 1 + '{:4} 2000000000'.format(1) + format(10**9))",
        "next(zip(itertools.count(7), range(10**12)))[0] + any(itertools.count()) + round(1234, -2)",
        "int(np.ones([3, 4]).sum() + np.arange(10**10, 10**10 + 4).size + np.full(2, 10**9).size)",
        "{it: max(it, *[2, 3], key=abs) for it in range(5)}[4] + len({*range(3)})",
    ],
)
def test_python_computes_what_is_reasonable(expression):
    assert computed(f"out[0] = {expression}", HELPERS) == eval(expression, sources.define(HELPERS))


def test_within_the_limits():
    assert computed("out[0] = (2**4000 >> 3998) + len([0] * 65536) + 1**10**9 + (0 << 10**9)") == 65541
    assert computed("out[0] = " + " + ".join("n" * 200)) == 600
    assert computed(choices(90)) == 5


def test_code_that_multiplies(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 2000)
    assert computed("out[0] = f6(n)", doubling(6)) == 3 + 2**6
    for body in ("out[0] = f30(n)", "out[0] = f30(1)", "x = [0 for a in range(60000) for b in range(60000)]"):
        with pytest.raises(KernelError, match="more than 2000 statements"):
            computed(body, doubling(30))


@pytest.mark.parametrize(
    ("body", "words", "most_ops"),
    [
        ("out[0] = f30(n)", "100000 statements", 10),
        ("x = [n + 1 for a in range(20**2) for b in range(400)]", "100000 statements", 10),
        (f"x = [pl.make_tile_group({TILE}, depth=1024) for _ in range(999)]", "8192 tiles", 20),
        (f"x = [pl.make_tile({TILE}) for _ in range(8193)]", "8192 tiles", 10),
        (f"if n:\n    x = [pl.make_tile({TILE}) for _ in range(8193)]", "8192 tiles", 10),
        ("if 1 < 2:\n    x = [n + 1 for a in range(400) for b in range(400)]", "100000 statements", 10),
        ("for a in [0] * 400:\n    x = [n + 1 for b in range(400)]", "100000 statements", 10),
    ],
)
def test_a_refusal_comes_before_the_work(body, words, most_ops):
    counting = patch.object(Builder, "emit", autospec=True, side_effect=Builder.emit)
    with counting as emit, pytest.raises(KernelError, match=words):
        computed(body, doubling(30))
    assert emit.call_count <= most_ops


def test_code_that_a_constant_leaves_out_does_not_count():
    assert computed("if n_max < 0:\n    out[0] = f30(n)\nout[0] = f2(n)", "n_max = 8\n" + doubling(30)) == 7


def test_cores():
    with pytest.raises(ValueError, match="at most 1024"), pypto_ir.options(cores=10**6):
        pass


@pytest.mark.parametrize("newline", ["\r", "\r\n"])
def test_a_comment_in_ir_ends_with_its_line(newline):
    lines = ["// 注释", "system.kernel @first() {}", "// 注释", "system.kernel @second() {}"]
    assert len(embed.parse(newline.join(lines)).ops) == 2
    with pytest.raises(KernelError, match=r"^<string>:5: "):
        embed.parse(newline.join([*lines, "nonsense"]))


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("system.make_cells : !system.cells<2147483648 of index>", "within 65536"),
        ("arith.constant dense<1> : tensor<1000000000x1000000000xi8>", "too large for memory"),
        ("tile.make_group : !tile.group<2147483648 of 1x8xfp32, Vec, ND>", "1 to 1024"),
    ],
)
def test_sizes_in_ir(op, words):
    with pytest.raises(KernelError, match=rf"^<string>:2: .*{words}"):
        embed.parse(f"system.kernel @k() {{\n%0 = {op}\n}}")


def test_a_section_in_a_vector_function():
    with pytest.raises(KernelError, match="cannot hold a `with`"):
        computed("f()", "@pl.vector_function\ndef f():\n    with pl.section_vector(): pass")


@pytest.mark.parametrize(
    ("text", "code"), [("system.kernel\xa0@k() {}", "00A0"), ("%块 = ", "5757"), ("\x1b[0m", "001B")]
)
def test_a_stray_character_in_ir_is_named(text, code):
    with pytest.raises(KernelError, match=rf"^<string>:2: .*U\+{code}"):
        embed.parse(f"// 注释\n{text}")


LONG = 10**5000


@pytest.mark.parametrize(
    "use",
    [
        lambda: pl.Tensor[[-LONG], pl.DT_FP32],
        lambda: embed.tile_type((LONG, 8), "fp32"),
        lambda: embed.build("tile.make", addr=LONG, result_type=embed.tile_type((8, 8), "fp32")),
        lambda: embed.simulate(embed.parse("system.kernel @k(%n: index) {}"), LONG),
        lambda: pypto_ir.options(cores=LONG).__enter__(),
    ],
)
def test_python_refuses_a_host_integer_too_long_to_print(use):
    with pytest.raises(ValueError, match="4300 digits"):
        use()


@pytest.mark.parametrize("prefix", ["", "0x"])
def test_an_integer_too_long_to_print_in_ir(prefix):
    embed.to_text(embed.parse(f"%0 = arith.constant {prefix}{'9' * 200} : i1024"))
    with pytest.raises(KernelError, match=r"^<string>:2: .*thousands of digits"):
        embed.parse(f"\n%0 = arith.constant {prefix}{'9' * 5000} : index")


def aliased(first, step, count, uses=1):
    """`step` makes each alias from the last, which it calls `@`."""
    sign = "!" if first == "i8" else "#"
    lines = [f"{sign}a0 = {first}", *(f"{sign}a{n + 1} = {step.replace('@', f'{sign}a{n}')}" for n in range(count))]
    return "\n".join([*lines, *[f"builtin.module attributes {{a = {sign}a{count}}} {{}}"] * uses])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (aliased("1", "[@, @]", 40), "1 MiB longer"),
        (aliased("i8", "tuple<@, @>", 40), "1 MiB longer"),
        (aliased("loc(unknown)", "loc(callsite(@ at @))", 40), "1 MiB longer"),
        (aliased("1", "[@, @]", 14, uses=1000), "64 MiB"),
        (aliased("1", "[@]", 5000), "200 deep"),
    ],
    ids=["attributes", "types", "locations", "uses", "depth"],
)
def test_aliases_that_multiply(text, words):
    with pytest.raises(KernelError, match=rf"^<string>:\d+: .*{words}"):
        embed.parse(text)


def test_aliases_within_the_limits():
    assert embed.to_text(embed.parse(aliased("7", "[@, @]", 10))).count("7") == 2**10
    assert embed.to_text(embed.parse(aliased("7", "[@]", 199))).count("[") == 199


def test_a_unary_operand_is_evaluated_once():
    x, out, calls = uniform(8, 8), np.zeros((8, 8), np.float32), itertools.count()
    entry = scoped(f"pl.store(-pl.load(x, [0, 0], [8, 8]) * {'-' * 11}scale(), [0, 0], out)")
    entry.function.__globals__["scale"] = calls.__next__
    next(calls)
    run_strictly(entry, x, x, out)
    assert next(calls) < 10 and (np.sign(out) == 1).all()
