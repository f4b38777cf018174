"""The error for a part of an upstream module that we do not provide."""

from pypto_ir.diagnostics.misuse import MissingNameError


def missing(module: str, name: str, fix: str) -> AttributeError:
    if name.startswith("_"):
        return AttributeError(f"module {module!r} has no attribute {name!r}")
    return MissingNameError(f"`{module}.{name}` is not supported; {fix}")
