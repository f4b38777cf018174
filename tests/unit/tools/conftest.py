import subprocess
import sys

import pytest


@pytest.fixture
def tool(tmp_path):
    """Run `pypto-opt` or `pypto-run` as a process of its own, in the test's folder."""

    def run(name, *arguments, **keywords):
        command = [sys.executable, "-m", f"pypto_ir.tools.{name}", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=300, **keywords)

    return run


@pytest.fixture
def scale_ir(tmp_path, monkeypatch):
    """`scale.mlir` in the current folder. With sync, it doubles `x[row:row + 8]` into `out`."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "scale.mlir"
    path.write_text("""\
system.kernel @scale(%x: !tile.tensor<?x64xfp32>, %out: !tile.tensor<8x64xfp32>, %row: index) {
  %t = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>
  system.section vector {
    tile.load %t, %x, [%row, 0]
    tile.add %t, %t, %t
    tile.store %out, %t, [0, 0]
  }
}
""")
    return path
