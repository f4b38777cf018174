"""What a launch accepts for each kind of parameter, and what the kernel then sees."""

from __future__ import annotations

import inspect
import pickle
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import pytest

import pypto_ir.language as pl
from pypto_ir import KernelError, SourceLocation
from pypto_ir.dialects.system.kernel import kernels
from pypto_ir.language.arguments import bind_program
from pypto_ir.language.buffers import host_buffer, overlapping


@pl.jit
def scale(x: pl.Tensor[[2, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[2, pl.DYNAMIC], pl.DT_FP32], by: pl.DT_FP32 = 2.0):
    with pl.section_vector():
        for i in pl.range(2):
            for j in pl.range(x.shape[1]):
                out[i, j] = x[i, j] * by


def matrix(dtype=np.float32):
    return np.arange(6).reshape(2, 3).astype(dtype)


def test_keywords_and_defaults_bind_as_in_python():
    out = matrix()
    scale(matrix(), out)
    np.testing.assert_array_equal(out, matrix() * 2)
    scale[1](by=np.float32(3), out=out, x=matrix())
    np.testing.assert_array_equal(out, matrix() * 3)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (matrix(np.float64), TypeError, "has dtype float64.*float32"),
        (matrix(ml_dtypes.bfloat16), TypeError, "has dtype bfloat16"),
        (matrix(">f4"), TypeError, "byte order"),
        (matrix(object), TypeError, "Python objects"),
        (matrix(ml_dtypes.int4), TypeError, "one int4 in each byte"),
        ([[1.0], [2.0]], TypeError, "of type list"),
        (matrix().ravel(), ValueError, "has rank 1"),
        (np.zeros((3, 3), np.float32), ValueError, "size 3 in dimension 0"),
        (np.zeros((2, 0), np.float32), ValueError, "not empty"),
        (np.asfortranarray(matrix()), ValueError, "not contiguous"),
        (np.zeros((2, 6), np.float32)[:, ::2], ValueError, "not contiguous"),
        (np.broadcast_to(np.float32(1), (2, 3)), ValueError, "not contiguous"),
        (matrix()[::-1], ValueError, "not contiguous"),
    ],
)
def test_a_wrong_tensor_is_refused_at_the_launch_line(x, error, message):
    out = matrix()
    with pytest.raises(error, match=f"argument `x`.*{message}") as caught:
        line = inspect.currentframe().f_lineno + 1
        scale[None, 1](x, out)
    assert isinstance(caught.value, KernelError)
    assert caught.value.findings[0].locations == (SourceLocation(__file__, line),)
    assert pickle.loads(pickle.dumps(caught.value)).findings == caught.value.findings
    np.testing.assert_array_equal(out, matrix())


def test_wrong_counts_and_names():
    for args, kwargs in [((matrix(),), {}), ((matrix(),) * 4, {}), ((matrix(),) * 2, {"factor": 1.0})]:
        with pytest.raises(TypeError, match=r"wrong arguments for `scale`.*it takes \(x, out, by\)"):
            scale(*args, **kwargs)


def test_a_read_only_array_can_be_read_but_not_written():
    frozen, out = np.frombuffer(matrix().tobytes(), np.float32).reshape(2, 3), matrix()
    scale(frozen, out)
    np.testing.assert_array_equal(out, matrix() * 2)
    with pytest.raises(KernelError, match=r"`out`.*read-only"):
        scale(out, frozen)
    np.testing.assert_array_equal(frozen, matrix())


def test_a_read_only_view_of_the_output():
    out = matrix()
    view = out.view()
    view.flags.writeable = False
    scale(view, out)
    np.testing.assert_array_equal(out, matrix() * 2)


def test_a_kernel_that_brings_its_strides_gets_the_address():
    @pl.jit
    def first_column(x: pl.Ptr[pl.DT_INT32], out: pl.Tensor[[3], pl.DT_INT32], pitch: pl.DT_INT64):
        flat = pl.make_tensor(x, [2 * pitch + 1])
        with pl.section_vector():
            for i in pl.range(3):
                out[i] = flat[i * pitch]

    wide, out = np.arange(15, dtype=np.int32).reshape(3, 5), np.zeros(3, np.int32)
    (only,) = first_column(wide[:, 2:4], out, 5).findings
    assert out.tolist() == [2, 7, 12]
    assert (only.severity, "`x` is not contiguous" in only.message) == ("warning", True)


def test_unchecked_dtypes_reinterpret_the_bytes():
    @pl.jit
    def widen(x: pl.Tensor[[2], pl.DT_UINT16], out: pl.Tensor[[2], pl.DT_INT64]):
        with pl.section_vector():
            for i in pl.range(2):
                out[i] = x[i]

    out = np.zeros(2, np.int64)
    widen(np.array([1, -2], np.float16), out)
    assert out.tolist() == [0x3C00, 0xC000]


def test_none_is_a_null_pointer():
    @pl.jit
    def probe(bias: pl.Ptr[pl.DT_FP16], out: pl.Tensor[[1], pl.DT_INT32]):
        with pl.section_vector():
            out[0] = 1 if bias is None else 2

    out = np.zeros(1, np.int32)
    probe(None, out)
    assert out[0] == 1
    probe(np.zeros(1), out)
    assert out[0] == 2


@pl.jit
def echo(out: pl.Tensor[[3], pl.DT_INT64], signed: pl.DT_INT32, unsigned: pl.DT_UINT8, flag: pl.DT_BOOL):
    with pl.section_vector():
        out[0] = signed
        out[1] = unsigned
        out[2] = flag


def test_integers_convert_as_in_c():
    out = np.zeros(3, np.int64)
    echo(out, 0xBF800000, -1, True)
    assert out.tolist() == [np.float32(-1).view(np.int32), 255, 1]
    echo(out, np.int16(-5), 200, np.False_)
    assert out.tolist() == [-5, 200, 0]


def test_wrong_scalars():
    out = np.zeros(3, np.int64)
    with pytest.raises(TypeError, match="`signed` is of type float"):
        echo(out, 1.0, 0, True)
    with pytest.raises(ValueError, match="`unsigned` is 256, which does not fit uint8"):
        echo(out, 1, 256, True)
    with pytest.raises(TypeError, match="`by` is of type int"):
        scale(matrix(), matrix(), 2)


@dataclass
class Tiling:
    count: int
    gain: float = 1
    negate: bool = False
    table: int[3] = field(default_factory=lambda: [5, 6, 7])


@pl.jit
def look_up(out: pl.Tensor[[3], pl.DT_FP32], tiling: Tiling):
    with pl.section_vector():
        for i in pl.range(tiling.count):
            out[i] = tiling.table[i] * (-tiling.gain if tiling.negate else tiling.gain)


def test_tiling_data():
    out = np.zeros(3, np.float32)
    look_up(out, Tiling(2))
    assert out.tolist() == [5, 6, 0]
    look_up(out, Tiling(np.int64(3), 0.5, True, np.array([2, 4, 8])))
    assert out.tolist() == [-1, -2, -4]
    with pytest.raises(ValueError, match=r"`tiling.table` has 2 elements"):
        look_up(out, Tiling(1, table=[1, 2]))
    with pytest.raises(TypeError, match=r"`tiling.table\[1\]` is of type float"):
        look_up(out, Tiling(1, table=[1, 2.5, 3]))
    with pytest.raises(TypeError, match="pass a Tiling"):
        look_up(out, 3)


def test_overlap_is_by_bytes_and_transitive():
    memory, other = np.zeros(100, np.uint8), np.zeros(4, np.uint8)
    views = [memory[40:60], other, memory[:10], memory[10:20], memory[55:70], memory[69:], memory[5:6]]
    assert overlapping([*(host_buffer("x", view) for view in views), 3, None]) == ((0, 4, 5), (2, 6))


def test_the_same_checks_serve_a_kernel_that_is_only_ir():
    (kernel,), where = kernels(look_up.to_ir()), SourceLocation("kernel.mlir", 2)
    out = np.zeros(3, np.float32)
    values = {"out": out, "tiling.count": 1, "tiling.gain": 2, "tiling.negate": 0, "tiling.table": np.arange(3)}
    array, *scalars = bind_program(kernel, values, where)
    assert np.shares_memory(array.data, out) and scalars == [1, 2.0, 0, [0, 1, 2]]
    with pytest.raises(ValueError, match=r"kernel.mlir:2: error: argument `out` of shape \[2\]"):
        bind_program(kernel, values | {"out": out[:2]}, where)
    with pytest.raises(TypeError, match="has no argument `oot`"):
        bind_program(kernel, values | {"oot": out}, where)
    with pytest.raises(TypeError, match="needs a value for `out`"):
        bind_program(kernel, {}, where)
