"""A host compiler that comes in at the top: it hands over a two-layer MLP in `linalg`, and pypto-ir does the rest."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp

import pypto_ir
from pypto_ir import embed

MLP = """\
#each = affine_map<(row, col) -> (row, col)>
#by_col = affine_map<(row, col) -> (col)>
func.func @mlp(%x: tensor<72x96xf32>, %w1: tensor<96x320xf32>, %bias: tensor<320xf32>, %w2: tensor<320x40xf32>)
    -> tensor<72x40xf32> {
  %zero = arith.constant 0.0 : f32
  %wide = tensor.empty() : tensor<72x320xf32>
  %start = linalg.fill ins(%zero : f32) outs(%wide : tensor<72x320xf32>) -> tensor<72x320xf32>
  %first = linalg.matmul ins(%x, %w1 : tensor<72x96xf32>, tensor<96x320xf32>)
      outs(%start : tensor<72x320xf32>) -> tensor<72x320xf32>
  %hidden = linalg.generic {indexing_maps = [#each, #by_col, #each], iterator_types = ["parallel", "parallel"]}
      ins(%first, %bias : tensor<72x320xf32>, tensor<320xf32>) outs(%wide : tensor<72x320xf32>) {
  ^bb0(%product: f32, %shift: f32, %unused: f32):
    %sum = arith.addf %product, %shift : f32
    %relu = arith.maximumf %sum, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<72x320xf32>
  %narrow = tensor.empty() : tensor<72x40xf32>
  %again = linalg.fill ins(%zero : f32) outs(%narrow : tensor<72x40xf32>) -> tensor<72x40xf32>
  %y = linalg.matmul ins(%hidden, %w2 : tensor<72x320xf32>, tensor<320x40xf32>)
      outs(%again : tensor<72x40xf32>) -> tensor<72x40xf32>
  func.return %y : tensor<72x40xf32>
}
"""


def compile_linalg(text: str) -> ModuleOp:
    module = embed.parse(text, "mlp.mlir")
    embed.run_passes(module, "lower-linalg,lower-kernel")
    return module


def main() -> None:
    random, program = np.random.default_rng(0), compile_linalg(MLP)
    shapes = (72, 96), (96, 320), (320,), (320, 40)
    x, w1, bias, w2 = (random.integers(-4, 4, shape).astype(np.float32) for shape in shapes)
    for blocks in (1, 5):
        y = np.zeros((72, 40), np.float32)
        with pypto_ir.options(checks="strict"):
            report = embed.simulate(program, x, w1, bias, w2, y, block_dim=blocks)
        np.testing.assert_array_equal(y, np.maximum(x @ w1 + bias, 0) @ w2)
        print(f"{blocks} block(s): right, in an estimated {report.cycles} cycles")


if __name__ == "__main__":
    main()
