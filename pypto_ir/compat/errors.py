"""Upstream's error classes. They change between its versions, so every class name here catches all our refusals."""

from pypto_ir.diagnostics import KernelError


def __getattr__(name: str) -> type[KernelError]:
    if not name[:1].isupper():
        raise AttributeError(f"pypto-ir has no error class {name!r}")
    return KernelError
