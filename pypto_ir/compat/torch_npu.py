"""The module `torch_npu`. Of its operators, only those that prepare a kernel's arguments are here."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NoReturn

import torch

from pypto_ir.compat.missing import missing
from pypto_ir.compat.npu import profiler
from pypto_ir.compat.npu import runtime as npu
from pypto_ir.compat.npu.fractal import FractalStorage
from pypto_ir.compat.npu.tensors import placed_like
from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError, UnsupportedError
from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.sim.numerics import convert, widen
from pypto_ir.target import DType

__all__ = ["Format", "hifloat8", "npu", "profiler"]
__version__ = torch.__version__


class Format(IntEnum):
    NCHW = 0
    ND = 2
    FRACTAL_NZ = 29


class _ByteDType:
    """An element type that torch lacks. Its tensors are uint8."""

    def __repr__(self) -> str:
        return "torch_npu.hifloat8"


hifloat8 = _ByteDType()


def npu_dtype_cast(input: Any, dtype: Any, input_dtype: Any = None) -> Any:
    for given in (dtype, input_dtype or input.dtype):
        if given is not hifloat8 and not isinstance(given, torch.dtype):
            raise KernelTypeError(f"{given!r} is not a dtype; use one of torch's, or torch_npu.hifloat8")
    if input_dtype is hifloat8:
        input = placed_like(input, torch.from_numpy(widen(input.view(torch.uint8).numpy(), DType.HF8)))
    elif input_dtype is not None:
        input = input.view(input_dtype)
    if dtype is hifloat8:
        codes = convert(input.detach().float().numpy(), DType.FP32, DType.HF8, RoundMode.CAST_ROUND)
        return placed_like(input, torch.from_numpy(codes))
    return input.to(dtype)


def npu_trans_quant_param(scale: Any, offset: Any = None, round_mode: int = 0) -> Any:
    """Pack FixPipe's 64-bit parameters: the scale's top 19 bits, a 9-bit offset at bit 37, and bit 46 for signed."""
    if round_mode:
        raise UnsupportedError("`npu_trans_quant_param` with a round_mode is not supported; round the scale beforehand")
    packed = scale.float().contiguous().view(torch.int32).long() & 0xFFFFE000 | 1 << 46
    if offset is None:
        return packed
    return packed | (offset.float().round().clamp(-256, 255).long() & 0x1FF) << 37


def get_npu_format(tensor: Any) -> Format:
    return Format.FRACTAL_NZ if hasattr(tensor, "device_storage") else Format.ND


def npu_format_cast(tensor: Any, acl_format: int, **_: Any) -> Any:
    if acl_format not in tuple(Format):
        raise UnsupportedError(
            f"`npu_format_cast` to format {acl_format} is not supported; lay the data out with reshape and permute"
        )
    to_fractals = acl_format == Format.FRACTAL_NZ
    if to_fractals == (get_npu_format(tensor) is Format.FRACTAL_NZ):
        return tensor
    cast = tensor.clone(memory_format=torch.contiguous_format)
    if to_fractals:
        if cast.dim() < 2 or not cast.numel():
            raise KernelValueError(f"a tensor of shape {list(cast.shape)} has no NZ format; pass matrices")
        cast.device_storage = FractalStorage(cast)
    return cast


def __getattr__(name: str) -> NoReturn:
    raise missing("torch_npu", name, "compute it with torch's own operators")
