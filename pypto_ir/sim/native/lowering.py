"""What the lowering of one op works with, and the registry of lowerings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from xdsl.ir import Operation

from pypto_ir.sim.native.registers import RegisterBuilder
from pypto_ir.sim.native.staging import Staging
from pypto_ir.sim.native.surplus import Surplus
from pypto_ir.sim.registry import OpRegistry


class Lowering(RegisterBuilder):
    staging: Staging
    surplus: Surplus


Lower = Callable[[Lowering, Any], Any]
"""`f(e, op)` returns the op's result, a tuple of several, or None. A register may have lanes of any width."""

_F = TypeVar("_F", bound=Lower)
_REGISTRY = OpRegistry[Operation]("pypto_ir.sim.native.ops")


def lowers(*kinds: type[Operation]) -> Callable[[_F], _F]:
    """Register the lowering of ops, or of a base class of them."""
    return _REGISTRY.register(*kinds)


def lowering_of(kind: type[Operation]) -> Lower | None:
    return _REGISTRY.find(kind)
