"""Inspects the wrappers that users' decorators put around a function, as `functools.wraps` records them."""

import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from pypto_ir.diagnostics.misuse import KernelTypeError

_CACHED = type(cache(len))


def is_transparent(wrapper: Any) -> bool:
    """Tell whether a wrapper can be skipped, as a cache, NumPy's dispatcher and our own decorators can."""
    module = wrapper.__globals__.get("__name__") if isinstance(wrapper, FunctionType) else type(wrapper).__module__
    return isinstance(wrapper, _CACHED | staticmethod) or str(module).partition(".")[0] in ("pypto_ir", "numpy")


def wrapper_name(wrapper: Any) -> str:
    """Return the wrapper's own name. Its `__name__` is that of the function inside."""
    if isinstance(wrapper, FunctionType):
        return wrapper.__code__.co_qualname.replace(".<locals>", "")
    return type(wrapper).__qualname__.replace(".<locals>", "")


def refuse_wrappers(function: Callable[..., Any], decorator: str) -> None:
    """Refuse a wrapper below one of our decorators, which translates only the innermost function."""
    layer: Any = function
    plain = inspect.unwrap(function)
    while layer is not plain:
        if not is_transparent(layer):
            cause = f"the wrapper `{wrapper_name(layer)}` would never run, since {decorator} takes `{plain.__name__}`"
            raise KernelTypeError(f"{cause}; put its decorator above {decorator}, or remove it")
        layer = layer.__wrapped__
