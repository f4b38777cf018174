"""Lists the kernels of a module, and applies `--kernel`, `--arch` and `--sync` to them."""

from collections.abc import Iterable, Mapping

from xdsl.dialects.builtin import ModuleOp

from pypto_ir.diagnostics import KernelError, SourceLocation, invalid
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.kernel import EntryOp, KernelOp, SyncMode


def entries(module: ModuleOp) -> list[EntryOp]:
    return [op for block in module.body.blocks for op in block.ops if isinstance(op, EntryOp)]


def no_such_kernel(name: str, known: Iterable[str], filename: str) -> KernelError:
    fix = f"use one of {names}" if (names := ", ".join(known)) else "this file has none"
    return invalid(f"there is no kernel `{name}`; {fix}", SourceLocation(filename, 0))


def select_kernel(module: ModuleOp, name: str, filename: str) -> None:
    """Remove every kernel but the named one."""
    names = [entry.sym_name.data for entry in entries(module)]
    if name not in names:
        raise no_such_kernel(name, names, filename)
    for entry in entries(module):
        if entry.sym_name.data != name:
            module.body.block.detach_op(entry)


def configure_kernels(module: ModuleOp, settings: Mapping[str, str]) -> None:
    for entry in entries(module):
        for name, given in settings.items():
            value = SyncMode(given) if name == "sync" else given
            if not isinstance(entry, KernelOp) and value != entry.setting(name):
                raise refuse(entry, f"--{name}={given} cannot change a lowered program; give it when lowering")
            entry.configure(**{name: value})
