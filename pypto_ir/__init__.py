"""An xDSL compiler toolkit and simulator for PyPTO Pro kernels. Kernels import `pypto_ir.language`."""

from pypto_ir.diagnostics import Finding, KernelError, SourceLocation
from pypto_ir.settings import options

__all__ = ["Finding", "KernelError", "SourceLocation", "options"]
