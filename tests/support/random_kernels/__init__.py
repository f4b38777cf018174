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


def random_kernel(seed, arch="ascend950"):
    """a2a3 lacks the data paths of the hybrids, and vector functions."""
    writers = WRITERS if arch == "ascend950" else WRITERS[:-2]
    writer = writers[seed % len(writers)](seed)
    writer.has_vector_functions = arch == "ascend950"
    return RandomKernel(seed, *writer.write(), f"auto_sync=True, arch={arch!r}")
