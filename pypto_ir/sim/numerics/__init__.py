"""Elements as NumPy holds them, and conversions between dtypes.

Values are either *stored* (`numpy_dtype`: as in memory, a 4-bit element in the low half of a byte) or *widened* (floats
as fp32, integers as stored), which is the form to compute in. Callers silence NumPy's floating-point warnings.
"""

from pypto_ir.sim.numerics.conversion import convert, narrow, round_to_whole, stored_scalar, widen, widened_scalar
from pypto_ir.sim.numerics.formats import Array, numpy_dtype

__all__ = ["Array", "convert", "narrow", "numpy_dtype", "round_to_whole", "stored_scalar", "widen", "widened_scalar"]
