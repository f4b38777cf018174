"""Builds one `system.kernel` from an InCore function, or from the body of a scope."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_ir.diagnostics import Finding, KernelError, SourceLocation, collect_warnings
from pypto_ir.dialects.declaration import Role
from pypto_ir.dialects.declaration.attributes import integer_attr
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located, source_of
from pypto_ir.dialects.structure import ancestors, as_loop
from pypto_ir.dialects.system.kernel import MAX_BUFFERS, KernelOp, SyncMode
from pypto_ir.dialects.tile.descriptors import MakeTensorOp
from pypto_ir.dialects.types import TensorSpec, TensorType
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.base import SPLIT_AXIS
from pypto_ir.dialects.value.types import ViewSpec, is_value, value_spec
from pypto_ir.frontend import scalars
from pypto_ir.frontend.context import name_value
from pypto_ir.frontend.value import compute, cores, indexing, movement, products, remote  # noqa: F401  (they fill the tables)
from pypto_ir.frontend.value.arrays import Operand
from pypto_ir.frontend.value.base import Kind
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.terms import Dynamic, SplitMode
from pypto_ir.frontend.values import Scalar, Value, constant, is_constant
from pypto_ir.target import DType

Body = Callable[[InCoreTranslator, dict[str, Value]], Value]
"""Translates the kernel, given its arguments by name, and gives what the caller gets back."""


class Signature(NamedTuple):
    """Everything that a kernel is specialised for, besides its source and its constants."""

    parameters: tuple[tuple[str, ViewSpec | Kind], ...]
    outputs: tuple[str, ...]
    fresh: tuple[str, ...]
    """The tensors that have no contents yet."""
    arch: str
    rank_count: int
    """The number of ranks, or 0 if it is not known."""
    dimensions: tuple[tuple[Dynamic, int], ...]
    has_blocks: bool
    split: SplitMode


class Returned(NamedTuple):
    """Stands in a kernel's result for one of its tensors, or for the scalar that it left in one."""

    name: str
    spec: ViewSpec
    scalar: DType | None = None


@dataclass(frozen=True)
class Expired:
    description: str = "a value that ended with its scope"


@dataclass(eq=False)
class Outlined:
    kernel: KernelOp
    """The kernel, before any pass. It takes only the parameters that it uses."""
    result: Value
    """The value that the body returned."""
    spills: dict[str, ViewSpec]
    """The hidden tensors through which it hands back tiles and scalars."""
    written: set[str]
    read: set[str]
    first_reads: dict[str, SourceLocation]
    """For each argument that the kernel reads before it can have written it, the first such read."""
    rebound: dict[str, KernelError]
    warnings: list[Finding]

    @property
    def names(self) -> list[str]:
        return [name.data for name in self.kernel.arg_names]


def outline(name: str, location: LocationAttr, signature: Signature, body: Body) -> Outlined:
    tr = InCoreTranslator(signature.rank_count, dict(signature.dimensions))
    tr.builder.location = location
    names: dict[SSAValue, str] = {}
    spills: dict[str, ViewSpec] = {}

    def argument(key: str, kind: ViewSpec | Kind) -> Value:
        made = (
            _tensor(tr, key, kind, key in signature.fresh)
            if isinstance(kind, ViewSpec)
            else tr.scalar_argument(key, kind)
        )
        names[tr.builder.entry.args[-1]] = key
        return made

    def returned(value: Value) -> Value:
        if type(value) is tuple:
            return tuple(map(returned, value))
        if isinstance(value, Operand):
            return Expired() if value.argument is None else Returned(names[value.argument], value.spec)
        if is_constant(value):
            return constant(value)
        if signature.has_blocks or not (is_value(value) or isinstance(value, Scalar)):
            return Expired()
        dtype = None if is_value(value) else DType.INT32 if value.dtype is DType.BOOL else value.dtype
        spec = spills[key := f"result.{len(spills)}"] = (
            ViewSpec((1,), dtype) if dtype else ViewSpec(*value_spec(value)[:2])
        )
        if dtype:
            tr.apply("write", argument(key, spec), 0, scalars.convert(tr.builder, value, dtype))
        else:
            tr.apply("store", value, (0,) * len(spec.shape), argument(key, spec))
        return Returned(key, spec, dtype and value.dtype)

    with collect_warnings() as warnings:
        arguments = {key: argument(key, kind) for key, kind in signature.parameters}
        tr.outputs = {key: arguments[key] for key in signature.outputs}
        result = body(tr, arguments)
        tr.builder.location = location
        result = returned(result)
    tr.builder.finish()
    entry = tr.builder.entry
    written, read, first_reads = _accesses(entry)
    for unused in [it for it in entry.args if it.first_use is None]:
        entry.erase_arg(unused)
    settings = {"arch": signature.arch, "sync": SyncMode.complete, "multi_buffer": min(tr.stages, MAX_BUFFERS)}
    kernel = located(KernelOp(name, [names[it] for it in entry.args], Region(entry), **settings), location)
    if signature.split is not SplitMode.NONE:
        kernel.attributes[SPLIT_AXIS] = integer_attr(int(signature.split is SplitMode.LEFT_RIGHT))

    def named(values: Iterable[SSAValue]) -> set[str]:
        return {names[it] for it in values if it in names}

    early = {names[it]: place for it, place in first_reads.items() if it in names}
    rebound = {names[it.argument]: error for it, error in tr.rebound.items()}
    return Outlined(kernel, result, spills, named(written), named(read), early, rebound, warnings)


def _tensor(tr: InCoreTranslator, name: str, spec: ViewSpec, is_fresh: bool) -> Operand:
    entry = tr.builder.entry
    whole = entry.insert_arg(TensorType(TensorSpec(spec.shape, spec.dtype)), len(entry.args))
    name_value(whole, name)
    tensor = Operand(spec, whole, whole, is_fresh)
    if not spec.strides:
        return tensor
    view = tr.emit(MakeTensorOp, whole.type, source=whole, shape=tr.shape_of(tensor), stride=spec.strides)
    name_value(view.result, name)
    return Operand(spec, tr.builder.optional(view), whole)


def _accesses(entry: Block) -> tuple[set[SSAValue], set[SSAValue], dict[SSAValue, SourceLocation]]:
    """Return what the kernel writes and reads, and where it first reads each tensor that it cannot have written yet."""
    written: set[SSAValue] = set()
    read: set[SSAValue] = set()
    first_reads: dict[SSAValue, Operation] = {}
    for op in entry.walk():
        roles = [(it.role, value) for it, value in op.memory_operands()] if isinstance(op, Instruction) else []
        if isinstance(op, data.LoadOp | data.StoreOp):
            roles = [(Role.READ if isinstance(op, data.LoadOp) else Role.WRITE, op.tensor)]
        for role, value in roles:
            tensor = value.owner.source if isinstance(value.owner, MakeTensorOp) else value
            if role is Role.READ:
                read.add(tensor)
                if tensor not in written:
                    first_reads.setdefault(tensor, op)
                continue
            written.add(tensor)
            early = first_reads.get(tensor)
            if early is not None and any(as_loop(it) and it.is_ancestor(early) for it in ancestors(op)):
                del first_reads[tensor]
    return written, read, {value: source_of(op) for value, op in first_reads.items()}
