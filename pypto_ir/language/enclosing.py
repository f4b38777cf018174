"""Finds the names that a decorated function sees around its definition, in its frame and its closure."""

import inspect
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from pypto_ir.diagnostics.misuse import KernelTypeError, script_frames
from pypto_ir.frontend.source_text import closure_of


def refuse_hidden_kernel(wrapper: FunctionType, is_kernel: Callable[[FunctionType], bool]) -> None:
    """Refuse a decorator's `*args` wrapper around a kernel, which would fail later with an obscure error."""
    if wrapper.__code__.co_flags & inspect.CO_VARARGS:
        for held in closure_of(wrapper).values():
            if isinstance(held, FunctionType) and is_kernel(held):
                raise KernelTypeError(
                    f"a decorator hides `{held.__name__}` behind `{wrapper.__name__}`; put pl.jit nearest to the `def`"
                )


def defining_frame(function: FunctionType) -> FrameType | None:
    """Return the running frame that holds the function's `def`, or else the caller's if it is in the same module."""
    frames = script_frames()
    holders = (frame for frame in frames if any(constant is function.__code__ for constant in frame.f_code.co_consts))
    return next(holders, frames[0] if frames[0].f_globals is function.__globals__ else None)


def enclosing_names(function: FunctionType) -> dict[str, Any]:
    """Return the names around a function's definition, as they are now."""
    frame = defining_frame(function)
    return (dict(frame.f_locals) if frame else {}) | closure_of(function)
