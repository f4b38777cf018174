"""Graphs: the scalar programs that make tensors, and start kernels as tasks."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from pypto_ir.dialects.declaration import (
    DeclaredOp,
    declare,
    index,
    indices,
    operand,
    operands,
    option,
    optional_operand,
    require,
)
from pypto_ir.dialects.system.kernel import EntryOp
from pypto_ir.dialects.system.ranks import Reduction, Schedule
from pypto_ir.dialects.system.scalars import AllocatesResult
from pypto_ir.dialects.types import INDEX, SCALAR_TYPES, scalar_type
from pypto_ir.dialects.value.types import ArrayType, TaskType, ViewType, view_spec

_POSITIONS = "Positions among `inputs`."


@irdl_op_definition
class GraphOp(EntryOp):
    """Define the orchestration of one device, or of the host. It runs on live data, and its tasks run kernels."""

    name = "value.graph"


class EffectOp(DeclaredOp):
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


class NewViewOp(DeclaredOp):
    RESULTS = 1

    shape: tuple[object, ...]

    def check(self) -> None:
        static = tuple(size if isinstance(size, int) else None for size in self.shape)
        matches = isinstance(self.result.type, ViewType) and self.result.type.data.shape == static
        require(matches, "the result must be a !value.view of this shape")


@declare
class CreateOp(NewViewOp):
    """Allocate a tensor. If the result is a window, each rank gets a copy."""

    name = "value.create"
    traits = traits_def(AllocatesResult())

    shape = indices()
    fill = optional_operand(*SCALAR_TYPES, keyword_only=True, doc="Without it, the contents are undefined.")
    untracked = option(bool, False, doc="Whether the runtime infers no order from this tensor.")


@declare
class SubviewOp(NewViewOp):
    """View the box of a tensor that starts at `offsets`."""

    name = "value.subview"
    traits = traits_def(MemoryReadEffect())

    source = operand(ViewType)
    offsets = indices()
    shape = indices()

    def check(self) -> None:
        super().check()
        rank = len(view_spec(self.source).shape)
        require(
            len(self.offsets) == len(self.shape) == rank, f"the tensor has {rank} axes; give each an offset and size"
        )


@declare
class ViewAsOp(NewViewOp):
    """View the memory of a tensor, from its first byte, with the result's shape, dtype and strides."""

    name = "value.view_as"
    traits = traits_def(MemoryReadEffect())

    source = operand(ViewType)
    shape = indices()


@declare
class ExtentOp(DeclaredOp):
    """Return the size of one axis of a tensor."""

    name = "value.extent"
    RESULTS = 1
    RESULT_TYPE = INDEX
    traits = traits_def(Pure())

    source = operand(ViewType)
    axis = option(int)


@declare
class GetOp(DeclaredOp):
    """Return an element of an array, or of a tensor once the tasks that write it have ended."""

    name = "value.get"
    RESULTS = 1
    traits = traits_def(MemoryReadEffect())

    source = operand(ViewType, ArrayType)
    position = indices()

    def infer_result_types(self) -> Sequence[Attribute]:
        if isinstance(self.source.type, ArrayType):
            return [self.source.type.element]
        kind = scalar_type(dtype := view_spec(self.source).dtype)
        require(kind is not None, f"{dtype} has no scalar form; read it in a kernel")
        return [kind] if kind else []


@declare
class SetOp(EffectOp):
    """Set an element of an array or a tensor."""

    name = "value.set"

    target = operand(ViewType, ArrayType)
    position = indices()
    element = operand(TaskType, *SCALAR_TYPES)


@declare
class CopyOp(EffectOp):
    """Give `target` what the tasks so far have left in `source`, which has the same shape."""

    name = "value.copy"

    source = operand(ViewType)
    target = operand(ViewType)


@declare
class MakeArrayOp(DeclaredOp):
    """Make an array of zeros, or of ids of no task."""

    name = "value.make_array"
    RESULTS = 1
    traits = traits_def(AllocatesResult())

    length = option(int, keyword_only=False)

    def check(self) -> None:
        require(isinstance(self.result.type, ArrayType), "the result must be a !value.array")


class TaskOp(EffectOp):
    RESULTS = 1
    RESULT_TYPE = TaskType()


@declare
class LaunchOp(TaskOp):
    """Start a kernel as a task. It follows `deps`, and the earlier tasks whose tracked tensors it depends on."""

    name = "value.launch"

    kernel = option(str, keyword_only=False)
    inputs = operands(ViewType, *SCALAR_TYPES)
    blocks = index(default=1, keyword_only=True)
    deps = operands(TaskType, ArrayType, keyword_only=True)
    outputs = option(tuple, (), doc=f"The tensors that the runtime takes it to write. {_POSITIONS}")
    write_only = option(tuple, (), doc=f"The tensors that start undefined for it. {_POSITIONS}")
    untracked = option(tuple, (), doc=f"The tensors from which no order is inferred. {_POSITIONS}")
    manual = option(bool, False, doc="Whether no order at all is inferred for it.")


@declare
class JoinOp(TaskOp):
    """Start a task that does no work, and follows `deps`."""

    name = "value.join"

    deps = operands(TaskType, ArrayType)


@declare
class DispatchOp(EffectOp):
    """Have a rank run a graph, after what the host gave it before."""

    name = "value.dispatch"

    graph = option(str, keyword_only=False)
    inputs = operands(ViewType, *SCALAR_TYPES)
    rank = index(keyword_only=True)


@declare
class CollectiveOp(EffectOp):
    """Run a collective of the `system` dialect on every rank."""

    name = "value.collective"

    kind = option(str, keyword_only=False, doc="The name of that op.")
    source = optional_operand(ViewType, keyword_only=True)
    target = optional_operand(ViewType, keyword_only=True)
    signal = optional_operand(ViewType, keyword_only=True)
    root = optional_operand(IndexType, keyword_only=True)
    op = option(Reduction, None)
    mode = option(Schedule, None)
    core_num = option(int, None)


@declare
class CallbackOp(EffectOp):
    """Call a Python function on the host, once the tasks so far have ended."""

    name = "value.callback"

    callee = option(str, keyword_only=False)
    inputs = operands(ViewType, *SCALAR_TYPES)


@declare
class ResultsOp(EffectOp):
    """Hand the values that a graph returns to its caller."""

    name = "value.results"

    values = operands(ViewType, *SCALAR_TYPES)
