"""Each name that joins the language by its op's family, against NumPy."""

import numpy as np
import pytest
from support.value_programs import run_strictly, scoped, uniform

from pypto_ir.frontend.value import compute

X, Y = uniform(32, 32), uniform(32, 32, seed=1)
M, N = (np.floor(it * 3).astype(np.int32) for it in (X, Y))
LOADS = """\
a, b = pl.load(x, [0, 0], [32, 32]), pl.load(y, [0, 0], [32, 32])
m, n = pl.cast(a * 3.0, pl.INT32, 'floor'), pl.cast(b * 3.0, pl.INT32, 'floor')
"""
ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
EXTREMES = {"max": np.maximum, "min": np.minimum}
BITWISE = {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}
BITWISE |= {"shl": np.left_shift, "shr": np.right_shift}


def calls():
    for name, formula in (ARITHMETIC | {"maximum": np.maximum, "minimum": np.minimum}).items():
        yield f"{name}(a, b)", formula(X, Y)
        yield f"{name}s(a, 1.25)", formula(X, 1.25)
    for name, formula in BITWISE.items():
        yield f"{name}(m, n)", formula(M, N)
        yield f"{name.rstrip('_')}s(m, 2)", formula(M, 2)
    for name, formula in ({"add": np.add, "mul": np.multiply} | EXTREMES).items():
        yield f"part_{name}(pl.set_validshape(a, 8, 32), b)", np.vstack([formula(X, Y)[:8], Y[8:]])
    for name, result in {"exp": np.exp(X), "log": np.log(X), "sqrt": X**0.5, "rsqrt": X**-0.5, "recip": 1 / X}.items():
        yield f"{name}(a)", result
    for name, result in {"abs": np.abs(X - Y), "neg": Y - X, "relu": np.maximum(X - Y, 0)}.items():
        yield f"{name}(a - b)", result
    yield "not_(m)", ~M
    for side, axis, line, values in ("row", 1, "b[:, 2:3]", Y[:, 2:3]), ("col", 0, "b[2:3, :]", Y[2:3]):
        for name in ("sum", "max", "min", "argmax", "argmin"):
            result = getattr(np, name)(X, axis=axis, keepdims=True)
            yield f"{side}_{name}(a)", result.astype(np.int32 if "arg" in name else np.float32)
        for name, formula in (ARITHMETIC | EXTREMES | {"expdif": lambda x, y: np.exp(x - y)}).items():
            yield f"{side}_expand_{name}(a, {line})", formula(X, values)
        yield f"{side}_expand(a, {line})", np.broadcast_to(values, X.shape)


CALLS = dict(calls())


def test_no_member_of_a_family_is_left_out():
    families = {name: getattr(builtin.function, "func", None) for name, builtin in compute.INCORE.items()}
    members = {name for name, it in families.items() if getattr(it, "__module__", None) == compute.__name__}
    assert members == {call.partition("(")[0] for call in CALLS}


@pytest.mark.parametrize("call", CALLS)
def test_its_result(call):
    out = np.zeros(CALLS[call].shape, CALLS[call].dtype)
    run_strictly(scoped(f"{LOADS}pl.store(pl.{call}, [0, 0], out)"), X, Y, out, platform="a5sim")
    np.testing.assert_allclose(out, CALLS[call], rtol=1e-5, atol=1e-6)
