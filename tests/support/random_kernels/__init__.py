"""Random kernels with no sync within a core, each with a sequential NumPy twin that gives the expected values."""

from support.random_kernels.hybrid import HybridWriter
from support.random_kernels.patterns import PatternedCubeWriter, PatternedVectorWriter
from support.random_kernels.program import RandomKernel
from support.random_kernels.signalled import SignalledWriter
from support.random_kernels.statements import CubeWriter, VectorWriter

WRITERS = (
    *(VectorWriter, VectorWriter, CubeWriter, PatternedVectorWriter, PatternedVectorWriter),
    *(PatternedCubeWriter, PatternedVectorWriter, VectorWriter, SignalledWriter, HybridWriter),
)
"""The last digit of a seed picks one."""


def random_kernel(seed):
    return RandomKernel(seed, *WRITERS[seed % len(WRITERS)](seed).write())
