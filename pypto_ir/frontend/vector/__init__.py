"""`@pl.vector_function` and `pl.Vf`."""

from pypto_ir.frontend.vector import access as access  # these register their built-ins
from pypto_ir.frontend.vector import indexed as indexed
from pypto_ir.frontend.vector import unaligned as unaligned
from pypto_ir.frontend.vector.function import Vf, vector_function

__all__ = ["Vf", "vector_function"]
