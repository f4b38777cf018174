"""An xDSL compiler toolkit and simulator for PyPTO Pro kernels. Kernels import `pypto_ir.language`."""

from pypto_ir import compat
from pypto_ir.configuration import options
from pypto_ir.diagnostics import Finding, KernelError, SourceLocation

__all__ = ["Finding", "KernelError", "SourceLocation", "compat", "options"]
