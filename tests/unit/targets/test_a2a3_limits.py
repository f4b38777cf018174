"""What the A2/A3 lacks is refused by name, and runs on the 950. Figures are those of the hardware manuals."""

import numpy as np
import pytest
from support.findings import Launch, define_kernel, kernel_source
from support.sources import define

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.compat.platform import get_platform_info
from pypto_ir.diagnostics import collect_remarks
from pypto_ir.dialects.parsing import print_module

SPACE = pl.MemorySpace
KIB = {
    SPACE.Vec: (248, 192),
    SPACE.Mat: (512, 512),
    SPACE.Left: (64, 64),
    SPACE.Right: (64, 64),
    SPACE.Acc: (256, 128),
    SPACE.Bias: (4, 1),
    SPACE.Scaling: (4, 2),
    SPACE.ScaleLeft: (4, 0),
}


def typed(dtype, address=0):
    return f"tile({address}, dtype=pl.DT_{dtype})"


LACKS = {
    "the end of UB": ("vector", "pl.load(tile(0x2C020), x, [0, 0])", "holds 196608"),
    "the end of L0C": ("cube", "pl.store(out, tile(0x20000, space=Space.Acc), [0, 0])", "holds 131072"),
    "L0C to UB": ("cube", "pl.move(tile(0), acc)", "a2a3 has no data path from Acc to Vec for this tile.move; store"),
    "UB to L1": (
        "vector",
        "pl.insert(tile(0, space=Space.Mat), tile(0, layout=pl.NZ), [0, 0])",
        "a2a3 has no data path from Vec to Mat for this tile.insert; store",
    ),
    "scales": ("cube", "tile(0, 64, 2, Space.ScaleLeft, pl.DT_FP8E8M0)", "a2a3 has no ScaleLeft memory"),
    "unicast": ("vector", "signal(V, 0, UNICAST_BLOCK)", "set_cross_core needs UNICAST_BLOCK signals, which a2a3"),
    "fp8": ("vector", f"pl.cast({typed('FP8E4M3FN')}, b)", "tile.cast needs the dtype fp8e4m3fn, which a2a3 lacks"),
    "bf16 sums": ("vector", f"t = {typed('BF16')}; pl.add(t, t, t)", "`out` does not take bf16 on a2a3; use fp16"),
    "a cast": (
        "vector",
        f"pl.cast({typed('INT32')}, {typed('INT16', 0x4000)})",
        "tile.cast: it does not turn int16 into int32 on a2a3; go through fp32",
    ),
    "recip in place": ("vector", "pl.recip(a, a)", "tile.recip: it cannot work in place on a2a3"),
}


@pytest.mark.parametrize(("core", "statement", "message"), LACKS.values(), ids=LACKS)
def test_what_a2a3_lacks_is_refused_at_its_line(core, statement, message):
    sections = {"cube": "", "vector": "", core: f"{statement}  # @here"}
    assert Launch(**sections, arch="ascend950").error is None
    refused = Launch(**sections, arch="a2a3")
    assert refused.found == ["invalid here"]
    assert message in refused.findings[0].message


def test_what_lies_just_within_the_limits_runs():
    text = f"pl.load(tile(0x2C000), x, [0, 0]); pl.recip(b, a); pl.cast({typed('BF16', 0x8000)}, a)"
    assert Launch(vector=text, arch="a2a3").error is None


def test_vector_functions_are_refused():
    source = """
@pl.vector_function
def clear(t):
    vf.store_align(t, vf.load_align(t, 0), vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32))
"""
    kernel = define_kernel(source + kernel_source(vector="clear(a)"))
    arguments = *np.zeros((2, 256, 64), np.float32), np.zeros((8, 8), np.int64)
    kernel[None, 1](*arguments)
    with pypto_ir.options(arch="a2a3"), pytest.raises(pypto_ir.KernelError, match="vector functions, which a2a3 lacks"):
        kernel[None, 1](*arguments)


@pytest.mark.parametrize(
    ("arch", "asked", "given"), [("a2a3", None, "ZZ"), ("a2a3", "pl.NZ", "ZZ"), ("ascend950", None, "NZ")]
)
def test_left_tiles_have_the_layout_of_the_chip(arch, asked, given):
    cube = f"""
        left = tile(0, space=Space.Left, layout={asked})
        pl.load(l1, x, [0, 0]); pl.move(left, l1); pl.move(right, l1)
        pl.matmul(acc, left, right); pl.store(out, acc, [0, 0])
    """
    launch = Launch(cube, arch=arch, sync="complete", checks="strict")
    np.testing.assert_array_equal(launch.out[:64], launch.x[:64] @ launch.x[:64])
    with pypto_ir.options(arch=arch):
        text = print_module(define_kernel(kernel_source(cube)).to_ir())
    made = next(line for line in text.splitlines() if "tile.make" in line and "Left" in line)
    assert ("ZZ" in made) == (given == "ZZ")


@pytest.mark.parametrize(("arch", "count"), [("ascend950", 0), ("a2a3", 1)])
def test_the_system_variables_draw_one_remark(arch, count):
    with collect_remarks() as remarks:
        Launch(vector="words[0, 0] = pl.get_block_idx() + pl.get_block_num()", arch=arch)
        Launch(vector="words[0, 0] = 1", arch=arch)
    assert ["system variables" in remark.message for remark in remarks] == [True] * count


def capacity_kernel(decorator="pl.jit", call="pl.memory_capacity"):
    source = f"""
@{decorator}
def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
    with pl.section_cube():
        if pl.get_block_idx() == pl.get_block_num() - 1:
            out[0] = pl.constexpr({call}(pl.MemorySpace.Acc))
"""
    return define(source, capacity=pl.memory_capacity)["kernel"]


def launch(kernel, **options):
    out = np.zeros(1, np.int64)
    with pypto_ir.options(**options):
        blocks = kernel[None, 100](out).block_num
    return out[0] // 1024, blocks


@pytest.mark.parametrize("call", ["pl.memory_capacity", "capacity"])
def test_one_kernel_follows_the_option(call):
    kernel = capacity_kernel(call=call)
    assert [launch(kernel), launch(kernel, arch="a2a3"), launch(kernel)] == [(256, 32), (128, 24), (256, 32)]
    assert launch(kernel, arch="a2a3", cores=20) == (128, 20)


@pytest.mark.parametrize(("stated", "expected"), [("a2", (128, 24)), ("a3", (128, 24)), ("a5", (256, 32))])
def test_a_stated_architecture_wins(stated, expected):
    kernel = capacity_kernel(f"pl.jit(arch={stated!r})")
    assert launch(kernel) == launch(kernel, arch="a2a3") == expected


@pytest.mark.parametrize(("place", "arch", "chip"), [(0, "ascend950", ("a5", 32, 64)), (1, "a2a3", ("a3", 24, 48))])
def test_the_host_follows_the_option(place, arch, chip):
    with pypto_ir.options(arch=arch):
        assert {space: pl.memory_capacity(space) for space in KIB} == {at: KIB[at][place] * 1024 for at in KIB}
        info = get_platform_info()
    assert (info.arch, info.cube_core_num, info.vector_core_num) == chip


def test_gm_has_no_capacity():
    with pytest.raises(TypeError, match="not an on-chip memory"):
        pl.memory_capacity(SPACE.DDR)
    assert Launch(vector="pl.memory_capacity(Space.DDR)  # @here").found == ["invalid here"]


@pytest.mark.parametrize(
    ("core", "copy", "gib_per_second"),
    [
        ("vector", "pl.load(a, x, [0, 0])", 101),
        ("vector", "pl.store(out, a, [0, 0])", 188),
        ("cube", "pl.load(l1, x, [0, 0])", 135),
        ("cube", "pl.store(out, acc, [0, 0])", 70),
        ("cube", "pl.move(left, l1)", 441),
    ],
)
def test_each_route_has_its_published_rate(core, copy, gib_per_second):
    def cycles(trips):
        kernel = define_kernel(kernel_source(**{core: f"for i in pl.range({trips}):\n    {copy}"}))
        with pypto_ir.options(arch="a2a3", checks="off"):
            return kernel[None, 1](*np.zeros((2, 256, 64), np.float32), np.zeros((8, 8), np.int64)).cycles

    start = 39 if "move" in copy else 0
    assert (cycles(30) - cycles(10)) / 20 == pytest.approx(start + 16384 / (gib_per_second * 2**30) * 1850e6, rel=0.01)
