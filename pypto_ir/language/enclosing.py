"""What a decorated function sees around its definition: the names of its frame and of its closure."""

import inspect
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from pypto_ir.diagnostics.misuse import KernelTypeError
from pypto_ir.frontend.source_text import closure_of


def refuse_hidden_kernel(wrapper: FunctionType, is_kernel: Callable[[FunctionType], bool]) -> None:
    """Otherwise a decorator's `*args` wrapper would fail later, for a reason that does not name it."""
    if wrapper.__code__.co_flags & inspect.CO_VARARGS:
        for held in closure_of(wrapper).values():
            if isinstance(held, FunctionType) and is_kernel(held):
                raise KernelTypeError(
                    f"a decorator hides `{held.__name__}` behind `{wrapper.__name__}`; "
                    "put pl.jit nearest to the `def`, or use functools.wraps in that decorator"
                )


def enclosing_names(function: FunctionType, caller: FrameType) -> dict[str, Any]:
    """A snapshot of the frame that defines the function, which a decorator that calls `jit` puts further up."""
    frame: FrameType | None = caller
    while frame is not None and not any(constant is function.__code__ for constant in frame.f_code.co_consts):
        frame = frame.f_back
    if frame is None and caller.f_globals is function.__globals__:
        frame = caller
    return (dict(frame.f_locals) if frame else {}) | closure_of(function)
