"""The module `pypto_pro.runtime.opc.pypto_compile`."""

from typing import Any, NoReturn

from pypto_ir.diagnostics.misuse import UnsupportedError


def generate_binary_headers(*_: Any, **__: Any) -> NoReturn:
    raise UnsupportedError("`generate_binary_headers` is not supported; run it with the device's toolchain")
