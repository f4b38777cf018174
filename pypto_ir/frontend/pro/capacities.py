"""What a kernel or its host may ask about the target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pypto_ir.diagnostics.misuse import KernelTypeError
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Call, Refusal, Value
from pypto_ir.settings import current_settings
from pypto_ir.target import TARGETS, Space, Target

if TYPE_CHECKING:
    from pypto_ir.frontend.pro.translator import ProTranslator

_NOT_ON_CHIP = "the argument is not an on-chip memory; pass one such as pl.MemorySpace.Vec"


def _capacity(target: Target, space: object) -> int | None:
    if not isinstance(space, Space) or space is Space.DDR:
        return None
    return target.memories[space].capacity if space in target.memories else 0


@builtin("memory_capacity")
def _in_kernel(tr: ProTranslator, space: Value) -> int:
    """The bytes that one core has of a `MemorySpace` on the kernel's target, as a constant; 0 if it has none."""
    if (capacity := _capacity(tr.target, space)) is None:
        raise Refusal(_NOT_ON_CHIP)
    return capacity


class _MemoryCapacity:
    """One core's bytes of a `MemorySpace`: on the host under the `arch` option, in a kernel on its target."""

    def __call__(self, space: Space) -> int:
        if (capacity := _capacity(TARGETS[current_settings().arch], space)) is None:
            raise KernelTypeError(f"memory_capacity: {_NOT_ON_CHIP}")
        return capacity

    def translate_call(self, translator: ProTranslator, call: Call) -> Value:
        return translator.call_named("memory_capacity", call)


memory_capacity = _MemoryCapacity()
