"""Graphs of tasks: blocks, live data, values that outlive a scope, and races between tasks."""

import json

import numpy as np
import pytest
from support.repository import EXAMPLES, load_script
from support.value_programs import define, indented, run_strictly, uniform

import pypto_ir
from pypto_ir import KernelError, embed
from pypto_ir.sim.report import record_launches

X = uniform(8, 8)
AT = "with pl.at(level=pl.Level.CORE_GROUP"
KERNEL = """
@pl.jit.incore
def shift(x: pl.Tensor, by: pl.Scalar[pl.FP32], out: pl.Out[pl.Tensor]):
    row = pl.get_block_idx()
    return pl.store(x[row : row + 1, :] + by, [row, 0], out)
"""


def entry(body):
    return define(f"{KERNEL}\n@pl.jit(auto_scope=False)\ndef main(x, out: pl.InOut[pl.Tensor]):\n{indented(body, 1)}\n")


def run(body, x=X):
    out = np.zeros_like(X)
    run_strictly(entry(body), x, out)
    return out


def test_more_blocks_than_cores_run_in_waves_of_one_kernel():
    main = entry("for i in pl.spmd(5):\n    out[i : i + 1, :] = x[i : i + 1, :] * pl.get_block_num()")
    out = np.zeros_like(X)
    with pypto_ir.options(cores=1), record_launches() as reports:
        run_strictly(main, X, out)
    np.testing.assert_array_equal(out, X * 5 * (np.arange(8) < 5)[:, None])
    assert [it.block_num for it in reports] == [2, 2, 1]
    assert len(main.launched_ir()) == 1


BODIES = {
    "a count that a task wrote": (
        f"count = pl.create_tensor([1, 8], dtype=pl.INT32)\n{AT}):\n    count[:] = pl.full([1, 8], pl.INT32, 3)\n"
        "with pl.spmd(count[0, 5]):\n    shift(x, 1.0, out)",
        (X + 1) * (np.arange(8) < 3)[:, None],
    ),
    "a tile and a scalar outlive their scope": (
        f"{AT}):\n    twice, first = x * 2.0, x[0, 0]\nif first > 0.0:\n    {AT}):\n        out[:] = twice + first",
        X * 2 + X[0, 0],
    ),
    "a loop swaps two tensors": (
        "old, new = pl.create_tensor([8, 8], pl.FP32, init_value=1), pl.create_tensor([8, 8], pl.FP32)\n"
        "for i in pl.range(3):\n    new, _ = pl.spmd_submit(shift, old, 2.0, new, core_num=8)\n"
        "    old, new = new, old\npl.assemble(out, old, [0, 0])",
        np.full_like(X, 7),
    ),
    "a tensor of a run-time size": (
        "n = pl.cast(pl.read(x, [0, 0]) * 0.0 + 2.0, pl.INT32)\npart = pl.create_tensor([n, 8], dtype=pl.FP32)\n"
        "with pl.spmd(n):\n    shift(x, 1.0, part)\nwith pl.spmd(pl.dim(part, 0)):\n    shift(part, 1.0, out[6:8])",
        np.vstack([np.zeros((6, 8), np.float32), X[:2] + 1 + 1]),
    ),
    "the last slice may overhang its tensor": (
        "for row in pl.range(0, 8, 6):\n    with pl.spmd(2):\n        shift(x[row : row + 6], 1.0, out[row : row + 6])",
        (X + 1) * np.isin(np.arange(8), (0, 1, 6, 7))[:, None],
    ),
    "a predicate skips a task, and the graph writes an element": (
        "pl.submit(shift, x, 1.0, out, predicate=x[0, 0] < 0.0)\npl.write(out, [0, 0], 5.0)",
        np.pad([[5]], (0, 7)),
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_body(name):
    np.testing.assert_array_equal(run(BODIES[name][0]), BODIES[name][1])


def test_a_task_may_not_use_the_overhang():
    with pytest.raises(KernelError, match="out-of-bounds"):
        run("for row in pl.range(6, 8, 6):\n    with pl.spmd(3):\n        shift(x[row : row + 6], 1.0, out)")


def test_compiling_reads_no_data_and_its_ir_parses_back():
    main = entry("if x[0, 0] > 0.0:\n    shift(x, 1.0, out)\nelse:\n    " + f"{AT}):\n        out[:] = x * 2.0")
    text = embed.to_text(main.compile(X, X.copy()).graph)
    assert text.count("system.kernel") == 2
    assert embed.to_text(embed.parse(text)) == text


MANUAL = f"""
between, ids = pl.create_tensor([8, 8], pl.FP32, init_value=0), pl.array.create(2, pl.TASK_ID)
with pl.manual_scope():
    for half in pl.parallel(2):
        {AT}) as task:
            between[half * 4 : half * 4 + 4, :] = x[half * 4 : half * 4 + 4, :] * 2.0
        ids[half] = task
    {AT}, deps=[DEPS]):
        out[ROWS, :] = between[ROWS, :] + 1.0
"""


@pytest.mark.parametrize(
    ("deps", "rows"),
    [("ids", slice(0, 8)), ("ids[1]", slice(4, 8)), ("pl.system.task_dummy(deps=[ids[0]])", slice(0, 4))],
)
def test_a_manual_scope_needs_only_the_tasks_that_wrote_what_is_read(deps, rows):
    out = run(MANUAL.replace("DEPS", deps).replace("ROWS", f"{rows.start}:{rows.stop}"))
    np.testing.assert_array_equal(out[rows], X[rows] * 2 + 1)


def test_a_missing_dependence_is_a_race_at_its_two_lines():
    with pytest.raises(KernelError, match="manual_scope infers no order") as caught:
        run(MANUAL.replace("DEPS", "ids[1]").replace("ROWS", "3:8"))
    (finding,) = caught.value.findings
    assert finding.kind == "race"
    assert [place.text().split("[")[0].strip() for place in finding.locations] == ["out", "between"]


def test_blocks_that_share_data_race():
    with pytest.raises(KernelError) as caught:
        run("for i in pl.spmd(2):\n    out[i : i + 1, :] = out[1 - i : 2 - i, :] + 1.0")
    assert {finding.kind for finding in caught.value.findings} == {"race"}


def test_a_rank_waits_for_a_count_that_its_own_task_wrote():
    main = define(f"""{KERNEL}
@pl.jit
def device(x, out):
    count = pl.create_tensor([1, 8], dtype=pl.INT32)
    {AT}):
        count[:] = pl.cast(x[0:1, :], pl.INT32)
    with pl.spmd(count[0, 0]):
        shift(x, 1.0, out)

@pl.jit.host
def main(x, out):
    for r in pl.range(pld.world_size()):
        device(x[r], out[r], device=r)
""")
    x, out = np.stack([np.full_like(X, 2), np.full_like(X, 5)]), np.zeros((2, 8, 8), np.float32)
    run_strictly(main, x, out, ranks=2)
    assert out[:, :, 0].tolist() == [[3] * 2 + [0] * 6, [6] * 5 + [0] * 3]


@pytest.mark.parametrize(("source", "overlap"), [("x", True), ("first", False)])
def test_the_trace_shows_independent_tasks_side_by_side(source, overlap, tmp_path, capsys):
    with pypto_ir.options(trace=tmp_path / "trace.json", profile=True):
        run(f"first = shift(x, 1.0, pl.create_tensor([8, 8], pl.FP32))\nshift({source}, 2.0, out)")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    early, late = (it for it in events if it["name"].startswith("shift") and it["cat"] == "instruction")
    assert (late["ts"] == early["ts"]) is overlap
    assert "main: 2 tasks in" in capsys.readouterr().err


def test_the_decoder_layer_matches_numpy(capsys):
    with pypto_ir.options(checks="strict"):
        load_script(EXAMPLES / "decoder_layer.py").main()
    assert "matches NumPy" in capsys.readouterr().out
