"""Random kernels with no sync, each with a sequential NumPy twin that gives the expected values."""

from support.random_kernels.hybrid import HybridWriter
from support.random_kernels.program import RandomKernel
from support.random_kernels.statements import CubeWriter, VectorWriter

WRITERS = (*(VectorWriter, VectorWriter, CubeWriter) * 3, HybridWriter)


def random_kernel(seed):
    return RandomKernel(seed, *WRITERS[seed % len(WRITERS)](seed).write())
