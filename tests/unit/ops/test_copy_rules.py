"""What each target demands of copies and products: a broken rule, and its nearest legal neighbour."""

import numpy as np
import pytest
from support import kernels
from support.sources import define

import pypto_ir
import pypto_ir.language as pl


def t(space, rows, cols, dtype="FP16", layout=None, slot=0):
    return kernels.tile([rows, cols], pl.DataType[dtype], slot, pl.MemorySpace[space], layout)


def findings(arch, section, statement, dtype="FP16"):
    source = (
        f"@pl.jit(auto_sync=True, arch={arch!r})\n"
        f"def kernel(x: matrix(pl.DT_{dtype}), zero: pl.DT_INT64):\n"
        f"  with pl.section_{section}():\n"
        f"    {statement}\n"
        "  with pl.section_vector():\n"
        "    pl.system.bar_v()\n"
    )
    names = {**pl.AccToVecMode.__members__, "AtomicAdd": pl.AtomicType.AtomicAdd}
    kernel = define(source, matrix=kernels.matrix, t=t, **names)["kernel"]
    try:
        found = kernel(np.zeros((64, 64), kernels.numpy_dtype(pl.DataType[dtype])), 0).findings
    except pypto_ir.KernelError as error:
        found = error.findings
    return [(it.severity, it.message) for it in found if it.kind in ("invalid", "unsettled", "out-of-bounds")]


MATMUL = "pl.matmul(t('Acc', 32, 32, 'FP32'), t('Left', 32, 32), "
FACTORS = "t('Left', 16, 16), t('Right', 16, 16)"
SPLIT = "t('Acc', 32, 32, 'FP32'), acc_to_vec_mode=DualModeSplitM"
ERRORS = [
    ("a5", "cube", "pl.move(t('Left', 16, 16), t('Mat', 16, 16, {}))", "'BF16'", "'FP16'", "one dtype"),
    ("a5", "cube", "pl.move(t('Left', 32, 32), t('Mat', {}, 32))", 16, 32, "at least as many"),
    ("a5", "cube", "pl.move(t('Left', 16, 16), t('Mat', 32, 32), [0, {}])", 8, 16, "multiple of 16"),
    ("a3", "cube", "pl.move(t('Right', 16, 16), t('Mat', 32, 32), [zero + {}, 0])", 8, 16, "multiple of 16"),
    ("a5", "cube", "pl.move(t('Left', 16, 16), t('Mat', {}, 32), [0, 0])", 24, 32, "whole 16x16 fractals"),
    ("a5", "cube", "pl.move(t('Bias', 1, 32, {}), t('Mat', 1, 32))", "'FP16'", "'FP32'", "fp16 into fp16"),
    ("a3", "cube", "pl.move(t('Bias', 1, 32, 'FP32'), t('Mat', 1, 32, {}))", "'BF16'", "'FP16'", "not take bf16"),
    ("a3", "cube", "pl.move(t('Bias', 1, {0}, 'FP32'), t('Mat', 1, {0}))", 16, 32, "no multiple of 64"),
    ("a5", "cube", "pl.move(t('Scaling', 1, {0}, 'INT64'), t('Mat', 1, {0}, 'INT64', pl.ND))", 8, 16, "of 128"),
    ("a3", "cube", "pl.move(t('Mat', 16, 16, {}), t('Acc', 16, 16, 'FP32'))", "'FP32'", "'BF16'", "fp32 into fp32"),
    ("a5", "cube", "pl.move(t('Mat', 16, 16, 'FP16', {}), t('Acc', 16, 16, 'FP32'))", "pl.ZN", "pl.NZ", "be ZN"),
    ("a5", "cube", f"pl.move(t('Vec', 16, 32, {{}}), {SPLIT})", "'FP16'", "'FP32'", "converts no dtype"),
    ("a5", "cube", f"pl.move(t('Vec', 16, 32, 'FP32', {{}}), {SPLIT})", "pl.DN", "pl.ND", "cannot be DN"),
    ("a5", "cube", f"pl.matmul(t('Acc', 16, 16, {{}}), {FACTORS})", "'FP16'", "'FP32'", "does not take fp16"),
    ("a5", "cube", MATMUL + "t('Right', {}, 32))", 16, 32, "reads K = 32 rows"),
    ("a5", "cube", MATMUL + "t('Right', 32, 32), t('Bias', {}, 32, 'FP32'))", 2, 1, "at most 1"),
    ("a5", "cube", "pl.load(t('Mat', 16, 16, 'FP16', {}), x, [0, 0])", "pl.ZN", "pl.NZ", "no plain copy"),
    ("a3", "cube", "pl.load(t('Mat', 16, 16, 'FP16', {}), x, [0, 0], order=[1, 0])", "pl.NZ", "pl.ZN", "transposing"),
    ("a5", "vector", "pl.load(t('Vec', 16, 16, 'FP16', {}), x, [0, 0], order=[1, 0])", "pl.ND", "pl.DN", "transposing"),
    ("a5", "vector", "pl.store(x, t('Vec', 16, 16, 'FP16', {}), [0, 0])", "pl.NZ", "pl.ND", "no plain copy"),
    ("a5", "vector", "pl.move(t('Vec', 16, 16, 'FP16', {}, 1), t('Vec', 16, 16))", "pl.DN", "pl.NZ", "ND into DN"),
    ("a3", "vector", "pl.move(t('Vec', 16, 16, 'FP16', {}, 1), t('Vec', 16, 16))", "pl.NZ", "pl.ND", "ND into NZ"),
    ("a5", "vector", "pl.insert(t('Vec', 9, 16, {0}), t('Vec', 1, 16, {0}), [8, 0])", "'INT16'", "'BF16'", "int16"),
    ("a3", "vector", "pl.insert(t('Vec', 32, 32, slot=1), t('Vec', 8, 16), [3, {}])", 8, 16, "multiple of 16"),
]
WARNINGS = [
    ("a5", "cube", "pl.move(t('Left', 32, 32), t('Mat', {}, 32))", 64, 32, "same rows and columns"),
    ("a5", "cube", MATMUL + "t('Right', {}, 32))", 64, 32, "give them one K"),
    ("a5", "cube", f"pl.move(t('Vec', 16, 32, 'FP32'), {SPLIT}, scale={{}})", 2.0, None, "dual mode with a scale"),
    ("a5", "cube", "pl.move(t('Vec', {}, 32, 'FP32'), t('Acc', 32, 32, 'FP32'))", 16, 32, "leave Acc"),
    (
        "a5",
        "cube",
        f"pl.matmul_acc(t('Acc', 16, 16, 'FP32', slot={{}}), t('Acc', 16, 16, 'FP32'), {FACTORS})",
        *(1, 0, "pass one tile"),
    ),
]


@pytest.mark.parametrize(
    ("severity", "arch", "section", "statement", "wrong", "right", "message"),
    [*(("error", *case) for case in ERRORS), *(("warning", *case) for case in WARNINGS)],
)
def test_a_rule(severity, arch, section, statement, wrong, right, message):
    found = findings(arch, section, statement.format(wrong))
    assert any(given == severity and message in text for given, text in found), found
    assert findings(arch, section, statement.format(right)) == []


def test_atomic_adds_are_signed():
    statement = "pl.store(x, t('Vec', 16, 16, {!r}), [0, 0], atomic=AtomicAdd)"
    ((severity, message),) = findings("a5", "vector", statement.format("UINT32"), "UINT32")
    assert severity == "error"
    assert "signed" in message
    assert findings("a5", "vector", statement.format("INT32"), "INT32") == []


def test_only_the_950_scales_fp32_to_halves():
    statement = "pl.store(x, t('Acc', 16, 16, 'FP32'), [0, 0], scale=2.0)"
    assert findings("a3", "cube", statement) == [
        ("error", "tile.store: it does not turn fp32 into fp16 on a2a3; use int8 or uint8")
    ]
    assert findings("a5", "cube", statement) == []
