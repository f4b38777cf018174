"""`torch.npu` limits the cores of a launch. `install` changes the whole process, so the test starts one."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

SCRIPT = """
import pypto_ir.compat
pypto_ir.compat.install()
import numpy as np, pytest, torch, torch_npu
import pypto_pro.language as pl

def counting(cube, vector):
    @pl.jit
    def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
        if cube:
            with pl.section_cube():
                if pl.get_block_idx() == 0 and not vector:
                    out[0] = pl.get_block_num()
        if vector:
            with pl.section_vector():
                if pl.get_block_idx() == 0:
                    out[0] = pl.get_block_num()
    return kernel

KERNELS = counting(True, False), counting(False, True), counting(True, True)

def check(stream, cube, vector, asked=12):
    outs = np.zeros((3, 1), np.int64)
    for kernel, out in zip(KERNELS, outs):
        kernel[stream, asked](out)
    np.testing.assert_array_equal(outs[:, 0], np.minimum(asked, [cube, vector, min(cube, vector // 2)]))

npu, stream = torch.npu, torch.npu.Stream()
check(None, 32, 64)
npu.set_device_limit(0, cube_num=7, vector_num=10)
check(None, 7, 10)
check(stream, 7, 10, asked=6)
npu.set_stream_limit(stream, vector_num=20)
assert npu.get_stream_limit(stream) == {"cube_core_num": 7, "vector_core_num": 20}
assert npu.get_device_limit(0) == {"cube_core_num": 7, "vector_core_num": 10}
check(stream, 7, 20)
with npu.stream(stream), npu.npugraph_ex.scope.limit_core_num(3, 5):
    check(None, 3, 5)
check(stream, 7, 20)
with npu.npugraph_ex.scope.limit_core_num(1, 1, stream=stream), pytest.raises(ValueError, match="needs 2 vector"):
    check(stream, 1, 1)
npu.reset_stream_limit(stream)
check(stream, 7, 10)
with pytest.raises(ValueError, match="cube_num=0 is not a number of cores"):
    npu.set_stream_limit(stream, 0, 4)
"""


@pytest.mark.skipif(find_spec("torch") is None, reason="torch is not installed")
def test_the_narrowest_setting_decides_the_blocks(tmp_path):
    (script := tmp_path / "limits.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
