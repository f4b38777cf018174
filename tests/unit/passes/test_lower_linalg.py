"""Functions of `linalg` ops against NumPy, and what `lower-linalg` refuses."""

import numpy as np
import pytest

import pypto_ir
from pypto_ir import KernelError, embed

EACH, BY_ROW = "affine_map<(i, j) -> (i, j)>", "affine_map<(i, j) -> (i)>"


def centred(rows, cols, reduction="arith.maximumf", operand=EACH):
    """A function that gives each row's reduction, and the matrix less that."""
    matrix, column = f"tensor<{rows}x{cols}xf32>", f"tensor<{rows}xf32>"
    return f"""
func.func @centred(%x: {matrix}) -> ({column}, {matrix}) {{
  %low = arith.constant -2.0 : f32
  %blank = tensor.empty() : {column}
  %start = linalg.fill ins(%low : f32) outs(%blank : {column}) -> {column}
  %top = linalg.generic {{indexing_maps = [{operand}, {BY_ROW}], iterator_types = ["parallel", "reduction"]}}
      ins(%x : {matrix}) outs(%start : {column}) {{
  ^bb0(%a: f32, %b: f32):
    %c = {reduction} %a, %b : f32
    linalg.yield %c : f32
  }} -> {column}
  %y = linalg.generic {{indexing_maps = [{BY_ROW}, {EACH}], iterator_types = ["parallel", "parallel"]}}
      ins(%top : {column}) outs(%x : {matrix}) {{
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %b, %a : f32
    linalg.yield %c : f32
  }} -> {matrix}
  func.return %top, %y : {column}, {matrix}
}}"""


def lowered(text):
    embed.run_passes(module := embed.parse(text), "lower-linalg")
    return module


@pytest.mark.parametrize(("rows", "cols", "reduction"), [(32, 64, "arith.maximumf"), (21, 600, "arith.addf")])
def test_a_row_reduction_and_its_broadcast(rows, cols, reduction):
    x = np.random.default_rng(0).integers(-9, 0, (rows, cols)).astype(np.float32)
    top, y = np.zeros(rows, np.float32), np.zeros_like(x)
    with pypto_ir.options(checks="strict"):
        embed.simulate(lowered(centred(rows, cols, reduction)), x, top, y, block_dim=2)
    np.testing.assert_array_equal(top, x.sum(1) - 2 if "add" in reduction else x.max(1, initial=-2))
    np.testing.assert_array_equal(y, x - top[:, None])


@pytest.mark.parametrize(
    ("text", "words", "line"),
    [
        (centred(8, 8, "arith.mulf"), "only those reductions", 6),
        (centred(8, 8, operand="affine_map<(i, j) -> (j, i)>"), "transposed", 6),
        (centred(8, 8).replace("arith.subf", "math.powf"), "math.powf is not supported", 15),
        (centred(8, 8).replace("f32", "f64"), "elements of f64", 4),
    ],
    ids=["a product of rows", "a transpose", "a power", "f64"],
)
def test_anything_else_is_refused_at_its_op(text, words, line):
    with pytest.raises(KernelError, match=words) as caught:
        lowered(text)
    assert caught.value.findings[0].locations[0].line == line


SQUARE = "tensor<32x32xf32>"


def product_plus_first_row(attributes=""):
    maps = f"[affine_map<(i, j) -> (0, j)>, {EACH}]"
    return f"""
func.func @product(%a: {SQUARE}, %b: {SQUARE}) -> {SQUARE} {{
  %p = linalg.matmul {attributes} ins(%a, %b : {SQUARE}, {SQUARE}) outs(%a : {SQUARE}) -> {SQUARE}
  %y = linalg.generic {{indexing_maps = {maps}, iterator_types = ["parallel", "parallel"]}}
      ins(%p : {SQUARE}) outs(%p : {SQUARE}) {{
  ^bb0(%first: f32, %each: f32):
    %c = arith.addf %first, %each : f32
    linalg.yield %c : f32
  }} -> {SQUARE}
  func.return %y : {SQUARE}
}}"""


def test_a_product_is_read_both_whole_and_by_its_first_row():
    a, b, y = np.random.default_rng(0).integers(-4, 5, (3, 32, 32)).astype(np.float32)
    with pypto_ir.options(checks="strict"):
        embed.simulate(lowered(product_plus_first_row()), a, b, y, block_dim=2)
    np.testing.assert_array_equal(y, a @ b + a + (a @ b + a)[0])


def test_a_product_with_a_transposed_factor_is_refused():
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "n, k", "m, n"))
    with pytest.raises(KernelError, match="transposes or broadcasts"):
        lowered(product_plus_first_row(f"{{indexing_maps = [{maps}]}}"))
