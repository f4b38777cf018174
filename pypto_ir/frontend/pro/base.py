"""The base of PyPTO Pro's translator, with the state that the built-ins in `storage` need."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Block, Operation

from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.translator import Translator
from pypto_ir.target import Core, Target


class ProBase(Translator):
    stages: dict[Block, str] | None = None
    """The name of the stage that each block calls, or None unless the kernel has `jit(pipeline=)`."""

    def __init__(
        self, builder: Builder, *, constants: Mapping[str, Any], target: Target, cores: Sequence[Core] = ()
    ) -> None:
        super().__init__(builder, constants=constants, cores=cores)
        self.target = target
        self.automatic_groups: set[Operation] = set()
        """The groups that were made with `mutex_ids="auto"`."""
