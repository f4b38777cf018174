"""Tensors that are "on the NPU": host memory under a subclass, so that ops on ordinary tensors pay nothing.

The subclass is how a transfer knows whether the device would copy: `x.to("npu")` copies a host tensor and returns a
device tensor as it is, and scripts depend on both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import torch

from pypto_ir.compat.npu.runtime import current_device

_Base = torch._C.TensorBase
_without_hooks = torch._C.DisableTorchFunctionSubclass

_HALF_PRECISION = (torch.float16, torch.bfloat16)
_PRODUCTS = {
    *(getattr(owner, name) for owner in (torch, torch.Tensor) for name in ("matmul", "mm", "bmm")),
    torch.Tensor.__matmul__,
}


class NpuTensor(torch.Tensor):  # type: ignore[misc]
    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        with _without_hooks():
            if answer := _PLACEMENT_QUERIES.get(function):
                return answer()
            if function in _PRODUCTS and not kwargs and _are_half_precision(args):
                # The cube accumulates in fp32, which is also ten times faster on a CPU.
                result = function(*(operand.float() for operand in args)).to(args[0].dtype)
            else:
                result = function(*args, **kwargs)
            if isinstance(result, torch.Tensor):
                return _adopt(result, (args, kwargs))
            if isinstance(result, tuple | list) and result and isinstance(result[0], torch.Tensor):
                return type(result)([_adopt(item, (args, kwargs)) for item in result])
            return result

    def cpu(self, memory_format: Any = torch.preserve_format) -> Any:
        return transfer(self, False, memory_format=memory_format)

    def record_stream(self, stream: Any) -> None:
        """Do nothing, as no stream still uses the memory once its launch has returned."""

    # torch's own versions of the next three treat subclasses differently.
    def __repr__(self) -> str:
        return f"{repr(self._as_host())[:-1]}, device='{self.device}')"

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.dim() == 0 else repr(self), specification)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return place(deepcopy(self._as_host(), memo), on_npu=True)

    def _as_host(self) -> Any:
        with _without_hooks():
            return self.detach().requires_grad_(self.requires_grad)


_PLACEMENT_QUERIES: dict[Any, Callable[[], Any]] = {
    _Base.device.__get__: lambda: torch.device("npu", current_device()),
    _Base.is_cpu.__get__: lambda: False,
    _Base.get_device: current_device,
}


def _are_half_precision(operands: tuple[Any, ...]) -> bool:
    dtypes = {getattr(operand, "dtype", None) for operand in operands}
    return len(dtypes) == 1 and dtypes.pop() in _HALF_PRECISION


def _tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)


def _adopt(result: Any, inputs: Any) -> Any:
    """Mark an op's result as a device tensor, unless it is one of the op's host inputs."""
    if type(result) is not torch.Tensor or any(result is tensor for tensor in _tensors_in(inputs)):
        return result
    if result.layout is torch.strided and not result.is_contiguous():
        # CPU ops give a fresh result their input's strides; the device's ops make it contiguous.
        storage = result.untyped_storage()
        if not any(storage is tensor.untyped_storage() for tensor in _tensors_in(inputs)):
            result = result.contiguous()
    return place(result, on_npu=True)


def place(fresh: Any, *, on_npu: bool) -> Any:
    """Mark a tensor that nothing else refers to as being on the device or on the host."""
    if type(fresh) in (torch.Tensor, NpuTensor):
        fresh.__class__ = NpuTensor if on_npu else torch.Tensor
    return fresh


def placed_like(model: Any, fresh: Any) -> Any:
    return place(fresh, on_npu=isinstance(model, NpuTensor))


def is_npu(device: Any) -> bool:
    """Tell whether `device` names the NPU. A bare index does, as it means the accelerator everywhere in torch."""
    if isinstance(device, str):
        return device.startswith("npu") and torch.device(device).type == "npu"
    return type(device) is int or (isinstance(device, torch.device) and device.type == "npu")


def transfer(
    tensor: Any, on_npu: bool, dtype: Any = None, copy: bool = False, memory_format: Any = torch.preserve_format
) -> Any:
    """Move a tensor to the device or the host. The result is a copy, or the tensor itself if nothing changes."""
    moves = isinstance(tensor, NpuTensor) != on_npu
    if moves and on_npu and memory_format is torch.preserve_format:
        memory_format = torch.contiguous_format
    with _without_hooks():
        result = _Base.to(tensor, "cpu", dtype or tensor.dtype, copy=copy or moves, memory_format=memory_format)
    return result if result is tensor else place(result, on_npu=on_npu)
