"""A suite as an author would write it for the device. `test_scripts.py` runs it in a process of its own."""

import copy
import io
import math
import struct
import threading

import numpy as np
import pypto
import pypto_pro.language as pl
import pytest
import torch
import torch_npu

from pypto_ir import KernelError, options

DEVICE = "npu:0"


@pl.jit
def copy_bytes(source: pl.Ptr[pl.DT_UINT8], target: pl.Ptr[pl.DT_UINT8], count: pl.DT_INT64):
    before, after = pl.make_tensor(source, [count]), pl.make_tensor(target, [count])
    with pl.section_vector():
        for i in pl.range(count):
            after[i] = before[i]


@pl.jit
def set_corner(out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], value: pl.DT_FP32):
    with pl.section_vector():
        out[0, 1] = value


@pypto.options(pass_options={"anything": 1})
@pl.jit()
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int64])
def test_a_kernel_works_on_the_tensors_own_bytes(dtype):
    source = torch.arange(6, device=DEVICE).to(dtype)
    target = torch.zeros(8, dtype=dtype, device=DEVICE)
    copy_bytes[torch.npu.Stream(), 1](source, target[2:], source.nbytes)
    torch.npu.synchronize()
    assert target.cpu().float().tolist() == [0, 0, 0, 1, 2, 3, 4, 5]


def test_a_launch_changes_the_device_copy_only():
    host = torch.zeros(2, 2)
    out = host.npu()
    before = out.cpu()
    set_corner(out.to(DEVICE), 3.0)
    assert (host[0, 1], before[0, 1], out[0, 1]) == (0, 0, 3)


def test_wrong_tensors_are_named():
    with pytest.raises(TypeError, match="`out` has dtype bfloat16"):
        set_corner(torch.zeros(2, 2, dtype=torch.bfloat16), 1.0)
    with pytest.raises(ValueError, match=r"not contiguous.*out\.contiguous\(\)"):
        set_corner(torch.zeros(2, 3, device=DEVICE).t(), 1.0)
    with pytest.raises(TypeError, match="on meta"):
        set_corner(torch.zeros(2, 2, device="meta"), 1.0)


def test_a_tensor_that_needs_gradients_is_accepted():
    out = torch.zeros(2, 2, device=DEVICE, requires_grad=True)
    set_corner(out, 2.0)
    (out * out).sum().backward()
    assert out.grad.tolist() == [[0, 4], [0, 0]]


@pytest.mark.parametrize("device", ["npu", "npu:1", torch.device("npu:0"), torch.device("npu", 0), 0])
def test_every_way_onto_the_device(device):
    host = torch.ones(2)
    made = [
        *(make(2, device=device) for make in (torch.empty, torch.zeros, torch.rand, torch.arange, torch.randperm)),
        *(make(host, device=device) for make in (torch.zeros_like, torch.randn_like, torch.as_tensor, torch.asarray)),
        torch.tensor([1, 2], device=device),
        torch.randint(0, 5, (2,), device=device),
        torch.normal(0.0, 1.0, (2,), device=device),
        host.new_zeros(2, device=device),
        host.to(device),
        host.to(device, torch.float16, non_blocking=True),
        host.to(device=device, dtype=torch.int8),
        host.to(host.npu()),
        host.npu(device),
    ]
    for tensor in made:
        assert tensor.is_npu and tensor.device.type == "npu" and tensor.shape == (2,)
        assert tensor.data_ptr() != host.data_ptr()
    assert not host.is_npu and host.device.type == "cpu"


def test_results_stay_on_the_device():
    x = torch.ones(2, 2, device=DEVICE)
    results = [x + 1, x[0], x.half(), x.to(torch.int8), x.max(dim=0).values, *x.split(1), torch.cat([x, x])]
    results += [torch.empty_like(x), x.new_ones(1), torch.zeros(1, device=x.device), copy.deepcopy(x), x.clone()]
    assert all(result.device == torch.device(DEVICE) and not result.is_cpu for result in results)
    on_host = [x.cpu(), x.to("cpu"), x.to(torch.ones(1)), torch.zeros_like(x, device="cpu"), torch.ones(2, 2).copy_(x)]
    assert all(type(tensor) is torch.Tensor and tensor.data_ptr() != x.data_ptr() for tensor in on_host)


def test_a_transfer_that_moves_nothing_copies_nothing():
    host, x = torch.ones(2), torch.ones(2, device=DEVICE)
    assert (
        x.npu() is x and x.to(DEVICE) is x and x.to(x.device, x.dtype) is x and torch.as_tensor(x, device=DEVICE) is x
    )
    assert host.cpu() is host and host.to("cpu") is host
    assert x.to(DEVICE, copy=True).data_ptr() != x.data_ptr()
    array = np.ones(2, np.float32)
    torch.as_tensor(array, device=DEVICE).zero_()
    assert array.all()


def test_fresh_results_are_contiguous_but_views_are_views():
    x = torch.arange(6.0, device=DEVICE).reshape(2, 3)
    for fresh in (x.t() * 1, x.t().half(), x.cpu().t().npu()):
        assert fresh.is_contiguous() and fresh.tolist() == [[0, 3], [1, 4], [2, 5]]
    x.t().detach()[0, 1] = 9
    assert x[1, 0] == 9


def test_a_default_device_and_other_devices():
    with torch.device(DEVICE):
        assert torch.zeros(1).is_npu and torch.tensor([1]).is_npu and not torch.zeros(1, device="cpu").is_npu
    with torch.device("meta"):
        assert torch.zeros(1).is_meta
    assert torch.zeros(1).is_cpu


def test_seeds_and_generators():
    torch.manual_seed(3)
    expected = torch.rand(4)
    torch.npu.manual_seed_all(3)
    assert torch.equal(torch.rand(4, device=DEVICE).cpu(), expected)
    generator = torch.Generator(device=DEVICE).manual_seed(3)
    assert isinstance(generator, torch.Generator) and isinstance(torch.default_generator, torch.Generator)
    assert torch.equal(torch.rand(4, device=DEVICE, generator=generator).cpu(), expected)


def test_half_precision_products():
    a, b = torch.rand(8, 300, device=DEVICE).half(), torch.rand(300, 8, device=DEVICE).half()
    exact = a.cpu().numpy().astype(np.float64) @ b.cpu().numpy().astype(np.float64)
    for product in (a @ b, torch.matmul(a, b), a.mm(b)):
        assert product.dtype == torch.float16 and product.is_npu
        np.testing.assert_allclose(product.cpu().numpy(), exact, rtol=1e-3)


def test_ordinary_torch_still_works():
    x = torch.tensor([1.0, 2.0], device=DEVICE)
    assert repr(x) == "tensor([1., 2.], device='npu:0')" and f"{x.sum():.1f}" == "3.0"
    torch.testing.assert_close(x, torch.tensor([1.0, 2.0]))
    with pytest.raises(AssertionError, match="not close"):
        torch.testing.assert_close(x, x + 1)
    layer = torch.nn.Linear(2, 1).to(DEVICE).npu()
    layer(x).sum().backward()
    assert layer.weight.grad.tolist() == [[1, 2]]
    torch.save(x.cpu(), file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).tolist() == [1, 2]
    assert torch.ones(1).pin_memory().item() == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_knows_the_factories():
    def add_one(x):
        return torch.zeros(2) + torch.ones_like(x) + x

    assert torch.jit.script(add_one)(torch.ones(2)).tolist() == [2, 2]


def test_other_threads_have_the_device_too():
    made = []
    thread = threading.Thread(target=lambda: made.append(torch.ones(1, device=DEVICE)))
    thread.start()
    thread.join()
    assert made[0].is_npu


def test_the_device_describes_itself():
    assert torch.npu.is_available() and "Ascend950" in torch.npu.get_device_name() and torch_npu.npu is torch.npu
    with options(cores=6):
        properties = torch.npu.get_device_properties(0)
    assert (properties.cube_core_num, properties.vector_core_num) == (6, 12)
    with torch.npu.device("npu:2"):
        assert torch.npu.current_device() == 2 and torch.ones(1, device="npu:2").device == torch.device("npu:2")
    assert torch.npu.current_device() == 0
    with pytest.raises(ValueError, match="not an NPU"):
        torch.npu.set_device("cpu")


def test_streams_nest():
    default, other = torch.npu.current_stream(), torch.npu.Stream()
    with torch.npu.stream(other):
        assert torch.npu.current_stream() is other
        other.wait_stream(default)
        start, end = other.record_event(), other.record_event()
    assert torch.npu.current_stream() is default and start.elapsed_time(end) >= 0


def test_hifloat8():
    # By the format's definition: sign, prefix, exponent, mantissa.
    codes = {1.0: 0b0_0001_000, -1.5: 0b1_0001_100, 2.0: 0b0_001_0_000, 0.5: 0b0_001_1_000, 0.0: 0, 2.0**-22: 1}
    codes |= {16.0: 0b0_10_000_00, 2.0**15: 0b0_11_0111_0, math.inf: 0x6F, 1e9: 0x6F, 1.0625: 0b0_0001_001}
    cast = torch_npu.npu_dtype_cast(torch.tensor([*codes, math.nan], device=DEVICE), torch_npu.hifloat8)
    assert cast.dtype == torch.uint8 and cast.is_npu and cast.tolist() == [*codes.values(), 0x80]
    every = torch.arange(256, device=DEVICE).to(torch.uint8)
    values = torch_npu.npu_dtype_cast(every, torch.float32, input_dtype=torch_npu.hifloat8)
    assert torch.equal(torch_npu.npu_dtype_cast(values, torch_npu.hifloat8), every)


def test_quantisation_parameters():
    (bits,) = struct.unpack("I", struct.pack("f", -0.1))
    packed = torch_npu.npu_trans_quant_param(torch.tensor([-0.1], device=DEVICE), torch.tensor([-2.0], device=DEVICE))
    assert packed.dtype == torch.int64 and packed.item() == (1 << 46) + (510 << 37) + (bits >> 13 << 13)


def test_a_kernel_sees_the_fractals_of_an_nz_tensor():
    @pl.jit
    def peek(x: pl.Ptr[pl.DT_INT16], out: pl.Tensor[[1], pl.DT_INT16]):
        with pl.section_vector():
            flat = pl.make_tensor(x, [32 * 48])
            out[0] = flat[(2 * 32 + 17) * 16 + 3]  # strip 2, of 32 padded rows
            flat[32 * 16] = -1

    plain = torch.arange(20 * 40, dtype=torch.int16, device=DEVICE).reshape(20, 40)
    boxed, out = torch_npu.npu_format_cast(plain, 29), torch.zeros(1, dtype=torch.int16, device=DEVICE)
    assert (torch_npu.get_npu_format(plain), torch_npu.get_npu_format(boxed)) == (2, 29)
    peek(boxed, out)
    assert out.item() == 17 * 40 + 35
    with pytest.raises(TypeError, match="view of an NZ tensor"):
        peek(boxed[:16], out)
    plain[0, 16] = -1
    back = torch_npu.npu_format_cast(boxed, 2)
    assert torch.equal(boxed.cpu(), plain.cpu()) and torch.equal(back, plain) and torch_npu.get_npu_format(back) == 2


def test_an_nz_parameter_loads_a_cast_tensor():
    @pl.jit(auto_sync=True)
    def copy(x: pl.Tensor[[32, 48], pl.DT_FP16, pl.NZ], out: pl.Tensor[[32, 48], pl.DT_FP16, pl.NZ]):
        with pl.section_vector():
            tile = pl.make_tile(pl.TileType([16, 32], pl.DT_FP16, layout=pl.NZ), addr=0)
            pl.load(tile, x, [16, 16])
            pl.store(out, tile, [0, 0])

    x, expected = torch.randn(32, 48).half(), torch.zeros(32, 48).half()
    out = torch_npu.npu_format_cast(expected.npu(), 29)
    copy(torch_npu.npu_format_cast(x.npu(), 29), out)
    expected[:16, :32] = x[16:, 16:]
    assert torch.equal(out.cpu(), expected)


def test_the_profiler_says_once_that_it_records_nothing(capsys):
    profiler = torch_npu.profiler
    for _ in range(2):
        with profiler.profile(activities=[profiler.ProfilerActivity.NPU], schedule=profiler.schedule(wait=0)) as run:
            run.step()
    assert capsys.readouterr().err.count("records nothing") == 1


def test_the_rest_is_refused_by_name():
    with pytest.raises(KernelError, match=r"device_suite.py:\d+: error: `npu_format_cast` to format 3 "):
        torch_npu.npu_format_cast(torch.ones(16, 16), 3)
    assert not hasattr(torch_npu, "npu_fusion_attention") and not hasattr(torch.npu, "NPUGraph")
