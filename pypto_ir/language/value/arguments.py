"""Converts between a script's arrays and the views that an entry function works on."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError
from pypto_ir.frontend.value.arrays import dense_strides
from pypto_ir.frontend.value.plan import Memory, View, admitted
from pypto_ir.frontend.value.terms import Dynamic, Function, Scalar, Tensor
from pypto_ir.frontend.values import Refusal, Value, from_python
from pypto_ir.language.buffers import host_buffer
from pypto_ir.target import DType

_HOST_NAMES = {
    **{dtype: dtype.value for dtype in DType if dtype is DType.BOOL or (dtype.is_int() and dtype.width >= 8)},
    DType.FP16: "float16",
    DType.BF16: "bfloat16",
    DType.FP32: "float32",
    DType.FP8E4M3FN: "float8_e4m3fn",
    DType.FP8E5M2: "float8_e5m2",
}
_DTYPES = {name: dtype for dtype, name in _HOST_NAMES.items()}


def bind(function: Function, given: Mapping[str, Any]) -> dict[str, Value]:
    arguments: dict[str, Value] = {}
    dimensions: dict[Dynamic, int] = {}
    for name, value in given.items():
        annotation = function.annotations[name]
        is_tensor = isinstance(annotation, Tensor) or (annotation is None and bool(getattr(value, "shape", ())))
        argument = _view(name, value) if is_tensor else from_python(value)
        try:
            arguments[name] = admitted(name, annotation, argument, dimensions)
        except Refusal as refusal:
            raise _WrongArgumentError(str(refusal)) from None
    return arguments


class _WrongArgumentError(KernelTypeError, KernelValueError):
    pass


def _view(name: str, value: Any) -> View:
    buffer = host_buffer(name, value)
    if buffer.dtype not in _DTYPES:
        raise KernelTypeError(f"argument `{name}` has dtype {buffer.dtype}; convert it to one such as float32")
    if not buffer.shape or 0 in buffer.shape:
        raise KernelValueError(
            f"argument `{name}` has shape {list(buffer.shape)}; pass an array with axes and elements"
        )
    if not buffer.contiguous:
        raise KernelValueError(f"argument `{name}` is not contiguous; pass a contiguous copy of it")
    return View.of(Memory(name, buffer.nbytes, buffer.bytes()), tuple(buffer.shape), _DTYPES[buffer.dtype])


def placeholders(function: Function) -> dict[str, Value]:
    """Make arguments with no contents from the function's annotations."""
    arguments: dict[str, Value] = {}
    for name, note in function.annotations.items():
        if isinstance(note, Scalar):
            arguments[name] = 0
            continue
        shape = tuple(size for size in note.shape or () if isinstance(size, int)) if note else ()
        if note is None or note.dtype is None or shape != note.shape:
            cause = f"`{function.name}` has no IR until `{name}` gets a shape and a dtype"
            fix = "annotate them, or compile it outside the `__main__` block"
            raise KernelValueError(f"{cause}; {fix}", function.line_of(name))
        arguments[name] = View(shape, note.dtype, note.IS_WINDOW, dense_strides(shape), Memory(name, 0, None))
    return arguments


def returned(value: Value, given: Mapping[str, Any]) -> Any:
    """Convert an entry's result: to the caller's own array where it is one, and otherwise to a copy of that kind."""
    if type(value) is tuple:
        return tuple(returned(part, given) for part in value)
    if not isinstance(value, View):
        return value if isinstance(value, int | float) else None
    if value.is_window:
        return None
    if tuple(getattr(own := given.get(value.memory.name), "shape", ())) == value.shape:
        return own
    name, size = _HOST_NAMES[value.dtype], value.dtype.nbytes()
    strides = [stride * size for stride in value.strides]
    array = np.ndarray(value.shape, getattr(ml_dtypes, name, name), value.bytes(), strides=strides).copy()
    torch = sys.modules.get("torch")
    if torch is None or not any(isinstance(argument, torch.Tensor) for argument in given.values()):
        return array
    return torch.from_numpy(array.view(np.uint8)).view(getattr(torch, name))
