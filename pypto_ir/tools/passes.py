"""Our passes as the tools run them. A pass sees only kernels, so each first makes a kernel of every `func.func`."""

from collections.abc import Callable
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.passes import get_all_passes, load_class
from pypto_ir.tools.kernels import functions_to_kernels, has_functions


@cache
def load_pass(name: str) -> type[ModulePass]:
    plain = get_all_passes()[name]()

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        if has_functions(op):
            op = op.clone() if name == "verify-sync" else op  # a check leaves its input as it is
            functions_to_kernels(op)
        plain.apply(self, ctx, op)

    return type(plain.__name__, (plain,), {"apply": apply, "__module__": plain.__module__, "__doc__": plain.__doc__})


def pass_loaders() -> dict[str, Callable[[], type[ModulePass]]]:
    """Return our passes, and our versions of two of xDSL's, which run on any IR."""
    ours = {name: partial(load_pass, name) for name in get_all_passes()}
    return {**ours, "canonicalize": partial(load_class, "canonicalize"), "licm": partial(load_class, "licm")}
