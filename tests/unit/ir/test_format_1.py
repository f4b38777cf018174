"""IR that the first release printed still opens. The files in `format_1/` are its output, and never change."""

from pathlib import Path

import numpy as np
import pytest

from pypto_ir import embed

CORPUS = Path(__file__).parent / "format_1"
NAMES = sorted(path.name.removesuffix(".generic.mlir") for path in CORPUS.glob("*.generic.mlir"))
each_form = pytest.mark.parametrize("suffix", ["", ".generic", "_lowered", "_lowered.generic"])


def stored(name):
    return embed.parse((CORPUS / f"{name}.mlir").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", NAMES)
def test_both_forms_open_as_the_same_program(name):
    assert stored(f"{name}.generic").is_structurally_equivalent(stored(name))


@each_form
@pytest.mark.parametrize(("name", "rows", "dtype"), [("demo", 96, np.float32), ("strided", 100, np.float16)])
def test_a_stored_vector_kernel_runs(name, rows, dtype, suffix):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, rows, 256 if name == "demo" else 128)).astype(dtype)
    out = np.zeros_like(x)
    assert not embed.simulate(stored(name + suffix), x, y, out, block_dim=2).findings
    np.testing.assert_array_equal(out, np.maximum(x + y, 0))


@each_form
def test_a_stored_hybrid_kernel_runs(suffix):
    x, w = np.random.default_rng(0).integers(-3, 3, (2, 64, 64)).astype(np.float32)
    out = np.zeros_like(x)
    assert not embed.simulate(stored("hybrid" + suffix), x, w, out).findings
    np.testing.assert_array_equal(out, np.maximum((x * x) @ w, 0))
