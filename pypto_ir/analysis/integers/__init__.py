"""The integer analysis: forms, ranges and congruences of the scalars of a kernel or a vector function."""

from pypto_ir.analysis.integers.analysis import IntegerAnalysis
from pypto_ir.analysis.integers.congruences import Congruence
from pypto_ir.analysis.integers.polynomials import Polynomial

__all__ = ["Congruence", "IntegerAnalysis", "Polynomial"]
