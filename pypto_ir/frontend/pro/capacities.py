"""`pl.memory_capacity`, with which a kernel or its host asks for the size of a memory."""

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
    """Return the bytes that one core has of a `MemorySpace` on the kernel's target, or 0 if it has none."""
    if (capacity := _capacity(tr.target, space)) is None:
        raise Refusal(_NOT_ON_CHIP)
    return capacity


class _MemoryCapacity:
    """Gives one core's bytes of a `MemorySpace`: for the `arch` option on the host, for the target in a kernel."""

    def __call__(self, space: Space) -> int:
        if (capacity := _capacity(TARGETS[current_settings().arch], space)) is None:
            raise KernelTypeError(f"memory_capacity: {_NOT_ON_CHIP}")
        return capacity

    def translate_call(self, translator: ProTranslator, call: Call) -> Value:
        return translator.call_named("memory_capacity", call)


memory_capacity = _MemoryCapacity()
