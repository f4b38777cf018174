"""`@pl.vector_function` and `pl.Vf`."""

from pypto_ir.frontend.vector import access as access  # registers its built-ins
from pypto_ir.frontend.vector.function import Vf, vector_function

__all__ = ["Vf", "vector_function"]
