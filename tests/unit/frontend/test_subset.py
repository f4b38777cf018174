"""The rules in which the language differs from Python, or goes beyond it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pytest
from support.sources import define

import pypto_ir.language as pl
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.system.control import ScopeOp, SectionOp
from pypto_ir.dialects.system.kernel import kernels
from pypto_ir.dialects.tile.element import SetValOp

Out = pl.Tensor[[16], pl.DT_INT64]
ROW = pl.TileType(shape=[1, 8], dtype=pl.DT_INT32, valid_shape=[-1, -1])
TABLE = [[3, 1], [4, 1], [5, 9]]


def run(kernel, *args):
    out = np.full(16, -99, np.int64)
    kernel(out, *args)
    return out[out != -99].tolist()


def evaluate(expression, dtype, **arguments):
    """`arguments` are (annotation, value)."""
    parameters = ", ".join(f"{name}: pl.DT_{kind}" for name, (kind, _) in arguments.items())
    kernel = define(
        f"""
        @pl.jit
        def kernel(out: pl.Tensor[[1], pl.DT_{dtype}], {parameters}):
            with pl.section_vector():
                out[0] = {expression}
        """,
        math=math,
        np=np,
        TABLE=TABLE,
    )["kernel"]
    out = np.zeros(1, {"INT64": np.int64, "FP32": np.float32}[dtype])
    kernel(out, *(value for _, value in arguments.values()))
    return out[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a // b", -3),
        ("a % b", -1),
        ("-7 // 2 + 0 * a", -4),
        ("-7 % 2", 1),
        ("a >> 1", -4),
        ("~a ^ (b << 3) | 1", (~-7 ^ 16) | 1),
        ("(a < b) + (a < b)", 2),
        ("a and b", 1),
        ("0 and undefined", 0),
        ("b == 2 or undefined if False else 5", 5),
        ("b != 2 and 1 // (b - 2)", 0),
        ("abs(a) + max(a, b) + pl.min(a, b)", 2),
        ("b in pl.range(0, 9, 2)", 1),
        ("b in pl.range(1, 9, 2)", 0),
        ("a in pl.range(b, -9, -3)", 1),
        ("a not in [1, b]", 1),
        ("TABLE[b][b - 1]", 9),
        ("[k * k + a for k in range(3)][b]", -3),
        ("pl.make_tuple(x=a, y=(b, 4)).y[1]", 4),
        ("{'k': 2**5}['k'] + np.int32(1)", 33),
        ("pl.astype(a, pl.DT_UINT8)", 249),
        ("pl.astype(a * 20, pl.DT_INT8)", 116),
        ("pl.const(100, pl.DT_INT8) * pl.astype(b, pl.DT_INT8)", -56),
        ("pl.const(100, pl.DT_INT8) * b", 200),
        ("pl.astype(a, pl.DT_UINT16) + pl.astype(b * 4, pl.DT_INT16)", 1),
        ("pl.astype(a, pl.DT_UINT64) >> 60", 15),
        ("pl.astype(a, pl.DT_UINT64) > b", 1),
        ("a / b", -3),
        ("pl.DT_FP16.get_bit() if pl.constexpr(pl.DT_FP16 != pl.DT_FP32) else undefined", 16),
    ],
)
def test_integer_rules(expression, expected):
    assert evaluate(expression, "INT64", a=("INT64", -7), b=("INT32", 2)) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n / 2", 3.5),
        ("-x * n", np.float32(-0.1) * np.float32(7)),
        ("x / math.sqrt(16)", np.float32(0.1) / np.float32(4)),
        ("pl.astype(x, pl.DT_FP16) * pl.const(3.0, pl.DT_FP16)", np.float16(0.1) * np.float16(3)),
        ("pl.astype(x, pl.DT_FP16) * 3.0", np.float32(np.float16(0.1)) * np.float32(3)),
        ("max(x, 1.5) if x < 1 else 2.5", 1.5),
        ("-7.5 % (n - 5)", -1.5),
        ("x + 1e300", np.inf),
    ],
)
def test_float_rules(expression, expected):
    assert evaluate(expression, "FP32", x=("FP32", 0.1), n=("INT64", 7)) == np.float32(expected)


def test_names_escape_loops_and_branches():
    @pl.jit
    def kernel(out: Out, n: pl.DT_INT64):
        with pl.section_vector():
            seeded = None
            for i in pl.range(n, 0, -1):
                for j in pl.range(2):
                    if i == 3:
                        found = i * 10 + j
                seeded = i + 100
            if n > 1:
                side = 1
            else:
                side = 2
            out[0], out[1], out[2], out[3] = found, seeded, side, i

    assert run(kernel, 5) == [31, 101, 1, 1]


def test_a_float_stop_is_compared_with_the_counter():
    @pl.jit
    def kernel(out: Out, n: pl.DT_INT64):
        with pl.section_vector():
            for i in pl.range(4 / 2):
                out[0] = i
            for i in pl.range(n / 2):
                out[1] = i
            for i in pl.range(0, -n / 2, -1):
                out[2] = i

    assert (run(kernel, 5), run(kernel, 4)) == ([1, 2, -2], [1, 1, -1])


def test_tiles_merge_and_groups_rotate():
    @pl.jit
    def kernel(out: Out, n: pl.DT_INT64):
        group = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1, 2])
        with pl.section_vector():
            for i in pl.range(3):
                group[i][0, 0] = 10 + i
            out[0] = group.current()[0, 0]
            out[1] = group.next()[0, 0]
            out[2] = group.previous()[0, 0]
            ping, pong, last = group[0], group[1], None
            for i in pl.range(n):
                ping, pong = pong, ping
                last = group.next()
            out[3] = ping[0, 0]
            out[4] = last[0, 0]
            out[5] = (ping if n > 5 else pong)[0, 0]

    assert run(kernel, 5) == [12, 10, 12, 11, 12, 10]


def test_a_run_time_index_reads_copies_of_the_descriptors():
    @pl.jit
    def kernel(out: Out, n: pl.DT_INT64):
        first = pl.make_tile(ROW, addr=0)
        both = (first, pl.make_tile(ROW, addr=32))
        with pl.section_vector():
            pl.set_validshape(first, [1, 3])
            pl.set_validshape(both[n + 1], [1, 5])
            out[0], out[1], out[2] = both[0].valid_shape[1], both[n].valid_shape[1], both[n + 1].valid_shape[1]

    assert run(kernel, 0) == [3, 8, 5]


def test_a_reinterpreted_group_shares_its_cursor_and_keeps_its_own_valid_shapes():
    @pl.jit
    def kernel(out: Out):
        words = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1])
        with pl.section_vector():
            words.next()[0, 0] = 0x00020001
            halves = pl.reinterpret(words, dtype=pl.DT_INT16, shape=[1, 16])
            out[0] = halves.current()[0, 1]
            halves.next()[0, 0] = 7
            out[1] = pl.reinterpret(words.current(), dtype=pl.DT_UINT8, shape=[1, 32])[0, 0]
            pl.set_validshape(halves, [1, 9])
            pl.set_validshape(halves.next(), [1, 4])
            out[2], out[3] = halves.previous().valid_shape[1], halves[0].valid_shape[1]
            out[4] = words[0].valid_shape[1]

    assert run(kernel) == [2, 7, 9, 4, 8]


def bump(slot, by=1):
    slot.count += by
    slot.seen[by] = slot.count


def test_structs_are_references():
    @pl.jit
    def kernel(out: Out, n: pl.DT_INT64):
        slots = pl.struct_array(20, "Slot", count=5, seen=[0, 0, 9], on=False, scale=0.5)
        with pl.section_vector():
            alias = slots[n]
            bump(alias)
            bump(slots[n], 2)
            other = slots[0] if n > 100 else alias
            other.on = 7
            other.scale *= 5
            out[0], out[1], out[2] = slots[n].count, slots[n].seen[1], alias.seen[n - 11]
            out[3], out[4], out[5], out[6] = slots[19].count, slots[19].seen[2], alias.on, alias.scale * 2

    assert run(kernel, 13) == [8, 6, 8, 5, 9, 1, 5]


@dataclass
class Tiling:
    rows: int
    scale: float
    flags: bool[2]
    offsets: int[3]


def test_tiling_pointers_and_views():
    @pl.jit
    def kernel(out: Out, data: pl.Ptr[pl.DT_UINT8], absent: pl.Ptr[pl.DT_FP16], tiling: Tiling):
        words = pl.make_ptr(data, dtype=pl.DT_INT32) + tiling.offsets[tiling.rows - 1]
        view = pl.make_tensor(words, [tiling.rows, 4])
        rows, cols = view.shape
        with pl.section_vector():
            out[0], out[1] = view[rows - 1, 2], view.shape[-1] * cols * tiling.scale
            out[2], out[3], out[4] = absent is None, data is None, not tiling.flags[1]

    data = np.arange(100, 140, dtype=np.int32)
    assert run(kernel, data, None, Tiling(3, 0.5, [True, False], [0, 1, 5])) == [115, 8, 1, 0, 1]


def test_a_tensor_argument_may_be_none():
    @pl.jit
    def kernel(out: Out, bias: Out):
        with pl.section_vector():
            out[0] = 1 if bias is None else bias[0]

    assert (run(kernel, None), run(kernel, np.full(16, 5))) == ([1], [5])


def next_power_of_two(size):
    power = 1
    for _ in range(size):
        assert power > 0
        power = power * 2 if power < size else power
    return power


def digits(number):
    count = 0
    while number:
        number, count = number // 10, count + 1
    return count


def test_plain_python_may_compute_a_constant():
    @pl.jit
    def kernel(out: Out):
        tile = pl.make_tile(pl.TileType(shape=[digits(123), next_power_of_two(19)], dtype=pl.DT_FP32), addr=0)
        with pl.section_vector():
            out[0], out[1] = tile.shape

    assert run(kernel) == [3, 32]


def test_factories_see_their_locals_as_of_decoration():
    made = []
    for size in (1, 2):

        @pl.jit
        def kernel(out: Out):
            with pl.section_vector():
                out[0] = size  # noqa: B023

        made.append(kernel)
    assert [run(kernel) for kernel in made] == [[1], [2]]


def test_a_name_holds_its_own_constant_on_each_kind_of_core():
    @pl.jit
    def kernel(out: Out):
        with pl.section_cube():
            size = 8
        with pl.section_vector():
            size = 16
        tile = pl.make_tile(pl.TileType(shape=[1, size], dtype=pl.DT_FP32), addr=0)
        with pl.section_cube():
            out[0] = tile.shape[1]
        with pl.section_vector():
            out[8] = tile.shape[1]

    assert run(kernel) == [8, 16]


def test_a_name_that_one_kind_of_core_is_done_with_survives_on_the_other():
    @pl.jit
    def kernel(out: Out, n: pl.DT_INT64):
        first, second = n + 1, n + 2
        with pl.section_cube():
            if n > 0:
                first = 0
            for second in pl.range(n):
                pass
        with pl.section_vector():
            out[0], out[1] = first, second

    assert run(kernel, 3) == [4, 5]


def in_vector_section():
    with pl.section_vector():
        return pl.get_subblock_num()


@pytest.mark.parametrize(
    ("body", "kind", "sections"),
    [
        ("out[0] = 1", "hybrid", 0),
        ("with pl.section_cube(): x = 1\n    out[0] = x", "cube", 1),
        ("with pl.section_cube(): pass\n    with pl.section_vector(): pass", "hybrid", 2),
        ("with pl.section_cube(): pass\n    in_vector_section()", "hybrid", None),
        ("out[0] = in_vector_section()", "vector", None),
        ("if False:\n        with pl.section_cube(): pass", "hybrid", 0),
        ("with pl.section_vector():\n        with pl.section_cube(): undefined()", "vector", 1),
    ],
)
def test_the_kind_follows_the_written_sections(body, kind, sections):
    source = f"@pl.jit\ndef kernel(out: Out):\n    {body}\n"
    (kernel,) = kernels(define(source, Out=Out, in_vector_section=in_vector_section)["kernel"].to_ir())
    assert kernel.kind == kind
    assert sections in (None, sum(isinstance(op, SectionOp) for op in kernel.walk()))


def store_unless(out, skip):
    if skip:
        return
    out[0] = 1


def test_inlined_ops_keep_their_line_and_their_caller():
    @pl.jit
    def kernel(out: Out):
        store_unless(out, False)

    ops = list(kernel.to_ir().walk())
    (place,) = [source_of(op) for op in ops if isinstance(op, SetValOp)]
    assert (place.excerpt(), place.callers[0].excerpt()) == ("out[0] = 1", "store_unless(out, False)")
    assert not any(isinstance(op, ScopeOp) for op in ops)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r"), ("gbk", "\n")])
def test_source_is_found_in_awkward_files(tmp_path, encoding, newline):
    text = (
        f"# coding: {encoding.removesuffix('-sig')}\nimport pypto_ir.language as 语言\nclass Kernels:\n"
        "\t@staticmethod\n\t@语言.jit(\n\t)\n\tdef kernel(out: 语言.Tensor[[16], 语言.DT_INT64]):\n"
        '\t\t"""Text that\nis not indented."""\n\x0c\n\t\twith 语言.section_vector():\n'
        "\t\t\t行_1 = 语言.get_block_num()\n\t\t\t_1 = 行_1 + 1\n\t\t\tout[0] = _1\n"
    )
    path = tmp_path / "内核.py"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    names = {}
    exec(compile(path.read_bytes(), str(path), "exec"), names)
    assert run(names["Kernels"].kernel) == [2]
