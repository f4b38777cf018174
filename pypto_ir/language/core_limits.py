"""How many cores a launch may take, where its stream or the device has been limited."""

from collections.abc import Callable
from typing import NamedTuple

from pypto_ir.diagnostics.misuse import KernelValueError
from pypto_ir.target import Core, KernelKind, Target


class CoreLimit(NamedTuple):
    """The most cube and vector cores that a launch may use. None means no limit."""

    cube: int | None = None
    vector: int | None = None

    def over(self, other: "CoreLimit") -> "CoreLimit":
        """Return this limit, with `other`'s for each kind of core that it leaves open."""
        return CoreLimit(self.cube or other.cube, self.vector or other.vector)

    def blocks(self, block_dim: int, kind: KernelKind, target: Target) -> int:
        """Return how many of the blocks that a launch asks for fit."""
        if self.cube and Core.cube in kind.cores:
            block_dim = min(block_dim, self.cube)
        if self.vector and Core.vector in kind.cores:
            needed = 1 if kind is KernelKind.vector else target.vector_cores_per_block
            if self.vector < needed:
                cause = f"a block of this kernel needs {needed} vector cores, but the limit is {self.vector}"
                raise KernelValueError(f"{cause}; raise `vector_num`")
            block_dim = min(block_dim, self.vector // needed)
        return block_dim


NO_LIMIT = CoreLimit()
_sources: list[Callable[[object], CoreLimit]] = []


def take_limits_from(source: Callable[[object], CoreLimit]) -> None:
    """Register the function that gives the limit for a launch's stream, which may be None."""
    _sources[:] = [source]


def limit_of(stream: object) -> CoreLimit:
    return _sources[0](stream) if _sources else NO_LIMIT
