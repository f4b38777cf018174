"""Pairs, barriers, time and memory of placing sync in long kernels, beside AscendNPU-IR's solver if it is installed.

A program uses twelve 32x32 tiles: twelve loads, then 30% loads, 50% adds and 20% stores. `line` is straight-line
code, and `nest` puts each run of 25 ops into three nested loops of four trips.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

TILES, TILE_BYTES, RUN = 12, 4096, 25
LOOPS = (range(25), range(5, 20), range(10, 15))
"""The ops of a run that each loop holds."""
SOLVER_OPS = 1_000
"""The most ops that the solver is given. It takes minutes on more."""


class Op(NamedTuple):
    kind: str
    tiles: list[int]
    depth: int
    opened: int
    """How many loops start just before this op."""


def program(shape, count):
    rng, loops = random.Random(1), LOOPS if shape == "nest" else ()
    for number in range(count):
        draw, tiles, place = rng.random(), rng.sample(range(TILES), 3), number % RUN
        kind = "load" if number < TILES or draw < 0.3 else "add" if draw < 0.8 else "store"
        depth, opened = sum(place in loop for loop in loops), sum(place == loop.start for loop in loops)
        yield Op(kind, [number] if number < TILES else tiles, depth, opened)


def as_python(ops):
    forms = {"load": "pl.load(t{}, x, [0, 0])", "add": "pl.add(t{}, t{}, t{})", "store": "pl.store(y, t{}, [0, 0])"}
    lines = [
        "import pypto_ir.language as pl",
        "Square = pl.Tensor[[32, 32], pl.DT_FP32]",
        "@pl.jit(auto_sync=True)",
        "def kernel(x: Square, y: Square):",
        "    square = pl.TileType(shape=[32, 32], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)",
        *(f"    t{tile} = pl.make_tile(square, addr={tile * TILE_BYTES})" for tile in range(TILES)),
        "    with pl.section_vector():",
    ]
    for number, op in enumerate(ops):
        lines += [f"{'    ' * (op.depth + 1)}for i{number} in pl.range(4):"] * op.opened
        lines.append("    " * (op.depth + 2) + forms[op.kind].format(*op.tiles))
    return "\n".join(lines) + "\n"


def as_hivm(ops):
    ub, gm = "memref<32x32xf32, #hivm.address_space<ub>>", "memref<32x32xf32, #hivm.address_space<gm>>"
    forms = {
        "load": f"hivm.hir.load ins(%x : {gm}) outs(%t{{0}} : {ub})",
        "add": f"hivm.hir.vadd ins(%t{{1}}, %t{{2}} : {ub}, {ub}) outs(%t{{0}} : {ub})",
        "store": f"hivm.hir.store ins(%t{{0}} : {ub}) outs(%y : {gm})",
    }
    entry = "hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>"
    lines = [
        'module attributes {hacc.target = #hacc.target<"Ascend950PR_9579">} {',
        f"func.func @kernel(%x: {gm}, %y: {gm})",
        f"attributes {{{entry}, hivm.func_core_type = #hivm.func_core_type<AIV>}} {{",
        *(f"%c{value} = arith.constant {value} : index" for value in (0, 1, 4)),
    ]
    for tile in range(TILES):
        lines.append(f"%at{tile} = arith.constant {tile * TILE_BYTES} : i64")
        lines.append(f"%t{tile} = hivm.hir.pointer_cast(%at{tile}) : {ub}")
    depth = 0
    for number, op in enumerate(ops):
        lines += ["}"] * (depth + op.opened - op.depth)
        lines += [f"scf.for %i{number} = %c0 to %c4 step %c1 {{"] * op.opened
        lines.append(forms[op.kind].format(*op.tiles))
        depth = op.depth
    return "\n".join([*lines, *"}" * depth, "return", "}", "}", ""])


def measure(command, output):
    """Run a process, and return its CPU seconds, its peak megabytes and what it printed."""
    process = subprocess.Popen([*command, "-o", output])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} failed with status {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read_text()


def installed_solver():
    package = find_spec("ascendnpuir")
    folders = package.submodule_search_locations if package else None
    return next((path for folder in folders or () for path in Path(folder).glob("bin/bishengir-opt-a5")), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", type=Path, default=installed_solver(), help="the path of bishengir-opt-a5")
    parser.add_argument("--ops", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--shapes", nargs="+", choices=["line", "nest"], default=["line", "nest"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.solver and not options.solver.is_file():
        parser.error(f"there is no solver at {options.solver}; give the path of bishengir-opt-a5")
    if not options.solver:
        print("AscendNPU-IR is absent: install ascendnpu-ir, or give --solver\n")
    print("| Program | Tool | Sets | Locks | Barriers | CPU s | Peak MB |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        ours, theirs, output = (Path(name, file) for file in ("kernel.py", "kernel.mlir", "output.mlir"))
        optimizer = [sys.executable, "-c", "from pypto_ir.tools.opt import main; raise SystemExit(main())"]
        # A first run compiles the modules, as an installation would have.
        os.environ.update(PYTHONPYCACHEPREFIX=name, PYTHONDONTWRITEBYTECODE="")
        ours.write_text(as_python(program("nest", RUN)))
        measure([*optimizer, ours, "-p", "lower-kernel"], output)
        for shape in options.shapes:
            for count in options.ops:
                ours.write_text(as_python(program(shape, count)))
                theirs.write_text(as_hivm(program(shape, count)))
                tools = {
                    "pypto-opt": (
                        [*optimizer, ours, "-p", "lower-kernel"],
                        "pipe.sync_src",
                        "pipe.mutex_lock",
                        "pipe.barrier",
                    )
                }
                if options.solver and count <= SOLVER_OPS:
                    tools["solver"] = (
                        [options.solver, theirs, "--hivm-graph-sync-solver"],
                        "set_flag",
                        "get_buf",
                        "pipe_barrier",
                    )
                # The tools take turns, so they meet the same noise.
                rounds = [[measure(command, output) for command, *_ in tools.values()] for _ in range(options.repeats)]
                for (tool, (_, *words)), runs in zip(tools.items(), zip(*rounds, strict=True), strict=True):
                    seconds, megabytes, text = min(runs)
                    counts = " | ".join(f"{text.count(word):,}" for word in words)
                    print(f"| {shape} {count:,} | {tool} | {counts} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
