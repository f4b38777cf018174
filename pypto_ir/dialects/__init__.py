"""The six dialects: `value`, `tile`, `vf`, `system`, `pipe` and `interp`."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.ir import Dialect


def _load(name: str) -> Dialect:
    dialect: Dialect = import_module(f"{__name__}.{name}").dialect()
    return dialect


def get_all_dialects() -> dict[str, Callable[[], Dialect]]:
    """Return a loader for each dialect, as `Context.register_dialect` takes them."""
    return {name: partial(_load, name) for name in ("value", "tile", "vf", "system", "pipe", "interp")}
