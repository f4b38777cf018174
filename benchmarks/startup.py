"""Compares the time to a small script's first result with that of importing xDSL and NumPy alone."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

YARDSTICK = "import xdsl.parser, xdsl.dialects.arith, xdsl.dialects.scf, xdsl.dialects.func, numpy"
SCRIPT = """\
import numpy as np
import pypto_pro.language as pl

Matrix = pl.Tensor[[64, 64], pl.DT_FP32]


@pl.jit(auto_mutex=True)
def double(x: Matrix, out: Matrix):
    kind = pl.TileType(shape=[64, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0])
    with pl.section_vector():
        tile = tiles.next()
        pl.load(tile, x, [0, 0])
        pl.add(tile, tile, tile)
        pl.store(out, tile, [0, 0])


x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
out = np.zeros_like(x)
double[None, 1](x, out)
assert (out == 2 * x).all()
"""


def cpu_seconds(arguments, environment):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    subprocess.run([sys.executable, *arguments], env=environment, check=True)
    return spent() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "one_tile.py")
        script.write_text(SCRIPT)
        plain = Path(folder, "plain.py")
        plain.write_text(SCRIPT.replace("pypto_pro", "pypto_ir"))
        # The first round compiles every module, as an installation would have, and does not count.
        caching = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_NUM_THREADS": "1"}
        caching["PYPTO_IR_CACHE"] = str(Path(folder, "warm"))
        commands = ["-c", YARDSTICK], ["-m", "pypto_ir.tools.run", script], [plain]
        rounds = [[cpu_seconds(command, os.environ | caching) for command in commands] for _ in range(1 + repeats)]
        cold = cpu_seconds([plain], os.environ | caching | {"PYPTO_IR_CACHE": str(Path(folder, "cold"))})
    floor, *ours = map(statistics.median, zip(*rounds[1:], strict=True))
    cells = " | ".join(f"{seconds * 1e3:.0f} | {seconds / floor:.2f}x" for seconds in ours)
    print("| xDSL and NumPy, ms | `pypto-run`, ms | Ratio | Plain `python`, ms | Ratio |\n|---|---|---|---|---|")
    print(f"| {floor * 1e3:.0f} | {cells} |")
    print(f"\nWith no cached machine code, plain `python` takes {cold:.1f} s.")


if __name__ == "__main__":
    main()
