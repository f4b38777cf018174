"""Calls, `affine`, `math` and switches give what MLIR defines, on values known only at run time, and export."""

import io
import math

import numpy as np
import pytest

from pypto_ir import KernelError, embed
from pypto_ir.dialects.plugins import make_context
from pypto_ir.emit.pto_isa import PtoIsaTarget


def kernel(arguments, body, results, dtype="int64", before=""):
    stores = "\n".join(f"tile.setval %out, {place}, {result}" for place, result in enumerate(results))
    signature = f'@k(%out: !tile.tensor<{len(results)}x{dtype}>, {arguments}) attributes {{sync = "complete"}}'
    return embed.parse(f"{before}\nfunc.func {signature} {{\n{body}\n{stores}\nfunc.return\n}}")


def run(module, count, *arguments, dtype=np.int64):
    out = np.zeros(count, dtype)
    assert not embed.simulate(module, out, *arguments).findings
    return out.tolist()


def exported(module):
    PtoIsaTarget().emit(make_context(), module, stream := io.StringIO())
    return stream.getvalue()


def test_affine_ops():
    body = """
    %zero = arith.constant 0 : index
    %a = affine.apply affine_map<(d0)[s0] -> (d0 mod 4 + s0 * 3)> (%n)[%m]
    %b = affine.apply affine_map<(d0) -> (d0 floordiv 4)> (%n)
    %c = affine.apply affine_map<(d0) -> (d0 ceildiv 4)> (%n)
    %d = affine.min affine_map<(d0)[s0] -> (d0, s0 - 1, 6)> (%n)[%m]
    %e = affine.max affine_map<(d0)[s0] -> (d0, s0 - 1, -3)> (%n)[%m]
    %f = affine.for %i = max affine_map<(d0) -> (d0, -2)>(%n) to min affine_map<(d0) -> (d0, 9)>(%m) step 2
        iter_args(%sum = %zero) -> (index) {
      %next = arith.addi %sum, %i : index
      affine.yield %next : index
    }
    %g = affine.if affine_set<(d0)[s0] : (d0 >= 0, s0 - d0 - 1 == 0)>(%n)[%m] -> index {
      affine.yield %m : index
    } else {
      affine.yield %zero : index
    }"""
    module = embed.parse(embed.to_text(kernel("%n: index, %m: index", body, [f"%{name}" for name in "abcdefg"])))
    for n, m in [(-7, 12), (-4, -3), (4, 5), (9, 2)]:
        quotients = [n % 4 + 3 * m, math.floor(n / 4), math.ceil(n / 4)]
        total, chosen = sum(range(max(n, -2), min(m, 9), 2)), m if 0 <= n == m - 1 else 0
        assert run(module, 7, n, m) == [*quotients, min(n, m - 1, 6), max(n, m - 1, -3), total, chosen]
    assert "floor_div(" in exported(module)


@pytest.mark.parametrize("values", [(), (3,), (5, -2, 0, 3, 40)])
def test_a_switch(values):
    def region(number):
        return f"{{\n%v = arith.constant {number} : index\nscf.yield %v : index\n}}"

    cases = "".join(f"case {value} {region(100 + value)}\n" for value in values)
    module = kernel("%n: index", f"%r = scf.index_switch %n -> index\n{cases}default {region(-1)}", ["%r"])
    for n in (*values, 4, -9):
        assert run(module, 1, n) == [100 + n if n in values else -1]
    assert "switch" not in exported(module)


def test_float_functions():
    same = "acos asin asinh atan atanh cbrt ceil cos cosh erf exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt"
    x, y = 0.625, -2.5
    expected = {f"{name} %x": getattr(math, name)(x) for name in f"{same} tan tanh".split()} | {
        "absf %y": 2.5,
        "round %y": -3,
        "roundeven %y": -2,
        "trunc %y": -2,
        "rsqrt %x": x**-0.5,
        "atan2 %x, %y": math.atan2(x, y),
        "copysign %x, %y": -x,
        "powf %x, %y": x**y,
        "fma %x, %y, %x": x * y + x,
    }
    body = "\n".join(f"%r{place} = math.{call} : f32" for place, call in enumerate(expected))
    module = kernel("%x: f32, %y: f32", body, [f"%r{place}" for place in range(len(expected))], "fp32")
    assert run(module, len(expected), x, y, dtype=np.float32) == pytest.approx(list(expected.values()), rel=2e-7)
    assert all(f"__builtin_{name}f(" in exported(module) for name in ("sqrt", "fabs", "pow", "rint", "fma"))


def test_a_function_outside_its_domain_does_not_stop_the_launch():
    body = "%a = math.sqrt %x : f32\n%e = math.absf %x : f32\n%b = math.exp %e : f32"
    root, power = run(kernel("%x: f32", body, ["%a", "%b"], "fp32"), 2, -1000.0, dtype=np.float32)
    assert math.isnan(root) and power == math.inf


def test_an_odd_power_keeps_its_sign_where_a_float_cannot_hold_the_exponent():
    body = "%h = arith.truncf %x : f32 to f16\n%p = math.fpowi %h, %n : f16, i32\n%r = arith.extf %p : f16 to f32"
    module = kernel("%x: f32, %n: i32", body, ["%r"], "fp32")
    for x, n in [(-1.0, 2**24 + 1), (-1.0, 2**24), (-2.0, -3), (1.5, 2)]:
        assert run(module, 1, x, n, dtype=np.float32) == [x**n]
    assert "__builtin_powf(" in exported(module)


def test_yields_may_be_left_out():
    body = """
    %one = arith.constant 1 : index
    scf.index_switch %n case 2 { tile.setval %out, 1, %n } default { }
    affine.if affine_set<(d0) : (d0 - 3 >= 0)>(%n) { tile.setval %out, 1, %one }"""
    module = embed.parse(f"func.func @k(%out: !tile.tensor<2xint64>, %n: index) {{{body}\nreturn\n}}")
    assert [run(module, 2, n) for n in (1, 2, 3)] == [[0, 0], [0, 2], [0, 1]]


def test_integer_functions():
    calls = ["absi %n", "ctpop %n", "ctlz %n", "cttz %n", "ipowi %n, %m"]
    body = "\n".join(
        f"%v{place} = math.{call} : i32\n%r{place} = arith.index_cast %v{place} : i32 to index"
        for place, call in enumerate(calls)
    )
    module = kernel("%n: i32, %m: i32", body, [f"%r{place}" for place in range(5)])
    for n, m in [(0, 0), (12, 5), (-3, 3), (-1, -3), (2, -1)]:
        bits = f"{n % 2**32:032b}"
        zeros = [32 - len(bits.lstrip("0")), 32 - len(bits.rstrip("0"))]
        assert run(module, 5, n, m) == [abs(n), bits.count("1"), *zeros, int(n**m)]
    assert "for (" in exported(module)


def test_calls_nest_and_return_values_beside_a_host_function():
    helpers = """
    func.func private @twice(%n: index) -> index {
      %m = arith.addi %n, %n : index
      func.return %m : index
    }
    func.func @both(%n: index) -> (index, index) {
      %a = func.call @twice(%n) : (index) -> index
      %b = func.call @twice(%a) : (index) -> index
      func.return %a, %b : index, index
    }"""
    module = kernel(
        "%n: index", "%a, %b = func.call @both(%n) : (index) -> (index, index)", ["%a", "%b"], before=helpers
    )
    assert run(module, 2, 7) == [14, 28]
    assert "both" not in exported(module)


def test_inlining_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr("pypto_ir.passes.adoption.inlining.MAX_INLINED_OPS", 100)
    calls = [2 * f"func.call @f{level + 1}() : () -> ()\n" for level in range(30)] + ["pipe.barrier V\n"]
    module = embed.parse("".join(f"func.func @f{level}() {{\n{it}return\n}}\n" for level, it in enumerate(calls)))
    with pytest.raises(KernelError, match="inlining adds over 100 ops"):
        embed.run_passes(module)
