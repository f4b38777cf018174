"""Float scalars in a vector function, against NumPy."""

import itertools

import numpy as np
from support.sources import define
from support.vf_ir import Tile, call
from support.vf_kernels import X, kernel_of

FORMULAS = {
    "-a": lambda a, b: -a,
    "a if a < b else b": lambda a, b: a if a < b else b,
    **{f"a {it} b": eval(f"lambda a, b: a {it} b") for it in ("==", "!=", "<", "<=", ">", ">=")},
    "pl.astype(a, pl.DT_FP16)": lambda a, b: np.float16(a),
    "pl.astype(a, pl.DT_FP16) * pl.astype(b, pl.DT_FP16)": lambda a, b: np.float16(a) * np.float16(b),
    "pl.astype(a, pl.DT_BF16)": lambda a, b: ((a.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32),
    "pl.astype(a, pl.DT_INT32)": lambda a, b: np.trunc(a) if np.isfinite(a) else None,
}


def test_each_operator_on_ordinary_and_special_numbers():
    stores = "".join(f"    out[0, {place}] = pl.astype({it}, pl.DT_FP32)\n" for place, it in enumerate(FORMULAS))
    kernel = kernel_of(define(f"@pl.vector_function\ndef f(x, out, n):\n    a, b = x[0, 0], x[0, 1]\n{stores}")["f"])
    for a, b in itertools.product(np.float32([0.1, -2.7, 0, 70000.5, np.inf, np.nan]), repeat=2):
        x, out = np.zeros((2, *X.shape), np.float32)
        x[0, :2] = a, b
        kernel(x, out, 0)
        for result, (text, formula) in zip(out[0], FORMULAS.items(), strict=False):
            with np.errstate(all="ignore"):
                expected = formula(a, b)
            assert expected is None or np.array_equal(result, expected, equal_nan=True), (text, a, b)


PREDICATES = {
    "ord": lambda a, b: not np.isnan(a + b),
    "uno": lambda a, b: np.isnan(a + b),
    "one": lambda a, b: a < b or a > b,
    "ult": lambda a, b: not a >= b,
    "true": lambda a, b: True,
    "false": lambda a, b: False,
}


def test_the_predicates_and_the_doubles_that_only_ir_has():
    body = "\n".join(
        f"%c{name} = arith.cmpf {name}, %wide, %other : f64\n%v{name} = arith.select %c{name}, %back, %zero : f32\n"
        f"%p{name} = vf.addptr %out, {place}\nvf.setval %p{name}, %v{name}"
        for place, name in enumerate(PREDICATES)
    )
    text = f"""vf.func @f(%out: !vf.ptr<fp32>, %a: f32, %b: f32) {{
        %zero = arith.constant 0.0 : f32
        %wide = arith.extf %a : f32 to f64
        %other = arith.extf %b : f32 to f64
        %back = arith.truncf %wide : f64 to f32
        {body}
    }}"""
    for b in (1.5, 2.0, np.nan):
        results = call(text, Tile(0), 1.5, b).ub.view(np.float32)[: len(PREDICATES)]
        assert results.tolist() == [1.5 * holds(1.5, b) for holds in PREDICATES.values()]
