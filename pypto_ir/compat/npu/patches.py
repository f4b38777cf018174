"""Patches torch as torch_npu does, adding the device "npu", `torch.npu` and the ways to put a tensor there."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
import torch.utils._device

from pypto_ir.compat.npu import runtime
from pypto_ir.compat.npu.tensors import NpuTensor, is_npu, place, transfer

_Base = torch._C.TensorBase

# The functions that take `device=`, by how they choose one when it is left out: the default device, or their input's.
_FACTORIES = (
    *("empty", "zeros", "ones", "full", "eye", "empty_strided", "empty_permuted", "tensor", "scalar_tensor"),
    *("arange", "range", "linspace", "logspace", "tril_indices", "triu_indices"),
    *("rand", "randn", "randint", "randperm", "normal"),
    *("bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"),
)
_LIKE_FACTORIES = ("empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "randint_like")
_METHOD_FACTORIES = ("new_empty", "new_zeros", "new_ones", "new_full", "new_tensor", "new_empty_strided")
_CONVERTERS = ("as_tensor", "asarray")


@cache
def extend_torch() -> None:
    _register_device()
    # `with torch.device(...)` recognises the factories by identity, so it must see them before they are wrapped.
    torch.utils._device._device_constructors()
    for name in _FACTORIES:
        setattr(torch, name, _factory(getattr(torch, name), follows_default=name != "normal"))
    for name in _LIKE_FACTORIES:
        setattr(torch, name, _factory(getattr(torch, name), follows_default=False))
    for name in _METHOD_FACTORIES:
        setattr(torch.Tensor, name, _factory(getattr(torch.Tensor, name), follows_default=False))
    for name in _CONVERTERS:
        setattr(torch, name, _converter(getattr(torch, name)))
    for name in (*_FACTORIES, *_LIKE_FACTORIES, *_CONVERTERS):
        torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")  # TorchScript goes by identity too
    torch.Tensor.to, torch.Tensor.npu, torch.Tensor.pin_memory = _to, _npu, _pin_memory
    torch.Tensor.is_npu = property(lambda tensor: isinstance(tensor, NpuTensor))
    torch.nn.Module.npu = lambda module, device=None: module.to("npu")
    torch.Generator = _generator_class(torch.Generator)
    torch.testing.assert_close = _on_any_device(torch.testing.assert_close)


def _register_device() -> None:
    from torch.utils import backend_registration

    # Newer versions can register the hooks without which autograd fails once the backend has a name.
    if setup := getattr(backend_registration, "_setup_privateuseone_for_python_backend", None):
        setup("npu", runtime)
    else:
        torch.utils.rename_privateuse1_backend("npu")
        torch._register_device_module("npu", runtime)


def _default_device() -> Any:
    """Return the device that `with torch.device(...)` or `torch.set_default_device` chose, if any."""
    for depth in range(torch._C._len_torch_function_stack() - 1, -1, -1):
        if isinstance(mode := torch._C._get_function_stack_at(depth), torch.utils._device.DeviceContext):
            return mode.device
    return None


def _factory(original: Callable[..., Any], *, follows_default: bool) -> Callable[..., Any]:
    @wraps(original)
    def factory(*args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if device is None and follows_default:
            device = _default_device()
        if device is None:
            return original(*args, **kwargs)
        if on_npu := is_npu(device):
            kwargs["device"] = "cpu"
        result = original(*args, **kwargs)
        return result if result is kwargs.get("out") else place(result, on_npu=on_npu)

    return factory


def _converter(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `as_tensor` or `asarray`, which share memory with their input except across devices."""

    @wraps(original)
    def converter(data: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs.update(zip(("dtype", "device"), args, strict=False))
        device = _default_device() if kwargs.get("device") is None else kwargs["device"]
        if device is None or not (is_npu(device) or isinstance(data, NpuTensor)):
            return original(data, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            converted = original(data, **kwargs | {"device": "cpu"})
        return converted.to(device)

    return converter


def _to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    target = args[0] if args else kwargs.get("device", kwargs.get("other"))
    device = target.device if isinstance(target, torch.Tensor) else target
    if device is None or isinstance(device, torch.dtype | type):
        return _Base.to(tensor, *args, **kwargs)
    on_npu = is_npu(device)
    if not on_npu and not (isinstance(tensor, NpuTensor) and torch.device(device).type == "cpu"):
        with torch._C.DisableTorchFunctionSubclass():
            return _Base.to(tensor, *args, **kwargs)
    names = ("device", "dtype", "non_blocking", "copy")
    if isinstance(target, torch.Tensor):
        given = dict(zip(names, (device, target.dtype, *args[1:]), strict=False)) | kwargs
    else:
        given = dict(zip(names, args, strict=False)) | kwargs
    memory_format = given.get("memory_format") or torch.preserve_format
    return transfer(tensor, on_npu, given.get("dtype"), given.get("copy", False), memory_format)


def _npu(
    tensor: Any, device: Any = None, non_blocking: bool = False, memory_format: Any = torch.preserve_format
) -> Any:
    runtime.device_index(device)
    return transfer(tensor, True, memory_format=memory_format)


def _pin_memory(tensor: Any, device: Any = None) -> Any:
    return tensor.clone()


def _generator_class(original: Any) -> type:
    class Meta(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, original)

        def __call__(cls, device: Any = "cpu") -> Any:
            return original("cpu" if is_npu(device) else device)

    return Meta("Generator", (), {"__doc__": original.__doc__, "__module__": original.__module__})


def _on_any_device(assert_close: Callable[..., None]) -> Callable[..., None]:
    """Make `assert_close` ignore devices, since some device tensors, such as parameters, still say "cpu" here."""

    @wraps(assert_close)
    def compare(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True  # pytest shows the caller's line
        with torch._C.DisableTorchFunctionSubclass():
            assert_close(*args, **kwargs)

    return compare
