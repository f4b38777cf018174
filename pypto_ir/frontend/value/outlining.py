"""Builds one `system.kernel` from an InCore function, or from the body of a `with pl.at`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Region, SSAValue

from pypto_ir.collector import collector_paused
from pypto_ir.diagnostics import Finding, KernelError, SourceLocation, collect_warnings
from pypto_ir.dialects.declaration import Role
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located, source_of
from pypto_ir.dialects.structure import ancestors, as_loop
from pypto_ir.dialects.system.kernel import KernelOp, SyncMode
from pypto_ir.dialects.tile.descriptors import MakeTensorOp
from pypto_ir.dialects.types import TensorSpec, TensorType
from pypto_ir.frontend import scalars
from pypto_ir.frontend.context import name_value
from pypto_ir.frontend.value import compute, movement, products, remote  # noqa: F401  (they fill the name tables)
from pypto_ir.frontend.value.accumulators import check_sums
from pypto_ir.frontend.value.arrays import Array, dense_strides
from pypto_ir.frontend.value.in_place import update_in_place
from pypto_ir.frontend.value.incore import InCoreTranslator, Operand
from pypto_ir.frontend.value.placement import Choices, Revised
from pypto_ir.frontend.value.sections import assign_cores
from pypto_ir.frontend.value.terms import Dynamic, Index
from pypto_ir.frontend.values import Scalar, Value
from pypto_ir.target import TARGETS, DType

Body = Callable[[InCoreTranslator, dict[str, Value]], Value]
"""Translates the kernel, given its arguments by name, and gives what the caller gets back."""


class Signature(NamedTuple):
    """Everything that a kernel is specialised for, besides its source and its constants."""

    parameters: tuple[tuple[str, Array | DType | Index], ...]
    outputs: tuple[str, ...]
    overlapping: tuple[tuple[int, ...], ...]
    arch: str
    rank_count: int
    """The number of ranks, or 0 if it is not known."""
    dimensions: tuple[tuple[Dynamic, int], ...]


@dataclass(eq=False)
class Outlined:
    module: ModuleOp
    """The kernel's module, before any pass."""
    result: Value
    """The value that the body returned."""
    scratch: list[TensorSpec]
    """The further tensors that a launch has to pass."""
    written: set[int]
    """The positions of the arguments that the kernel may write."""
    loaded: dict[int, SourceLocation]
    """For each argument that the kernel reads before it can have written it, the first such read."""
    rebound: dict[int, KernelError]
    warnings: list[Finding] = field(default_factory=list)
    with_copies: Callable[[], Outlined] | None = None
    """Translates the kernel again with aliases copied, for when a loop remakes a tile that is still in use."""


def outline(
    name: str, location: LocationAttr, signature: Signature, body: Body, copies_aliases: bool = False
) -> Outlined:
    choices = Choices(copies_aliases=copies_aliases)
    while True:
        with collector_paused(), suppress(Revised), collect_warnings() as warnings:
            tr = InCoreTranslator(TARGETS[signature.arch], signature.rank_count, dict(signature.dimensions), choices)
            tr.builder.location = location
            arguments = {key: _argument(tr, key, kind) for key, kind in signature.parameters}
            tr.outputs = {key: arguments[key] for key in signature.outputs}
            kernel = _finished(tr, name, location, signature, arguments, body(tr, dict(arguments)))
            kernel.warnings = warnings
            kernel.with_copies = None if copies_aliases else partial(outline, name, location, signature, body, True)
            return kernel


def _argument(tr: InCoreTranslator, name: str, kind: Array | DType | Index) -> Value:
    entry = tr.builder.entry
    position = len(entry.args)
    if isinstance(kind, Array):
        tensor: SSAValue = entry.insert_arg(TensorType(TensorSpec(kind.shape, kind.dtype)), position)
        name_value(tensor, name)
        if kind.strides != dense_strides(kind.shape):
            view = MakeTensorOp(tensor, kind.shape, kind.strides, result_types=[tensor.type])
            tensor = tr.builder.emit(view).result
            name_value(tensor, name)
        return Operand(kind.shape, kind.dtype, kind.is_window, kind.strides, tensor, position)
    held = kind if isinstance(kind, DType) and kind is not DType.BOOL else DType.INT64
    scalar = Scalar(entry.insert_arg(scalars.ir_type(held), position), held)
    name_value(scalar, name)
    if kind is Index.INDEX:
        tr.indices.add(scalar.ssa)
    return tr.truth(scalar) if kind is DType.BOOL else scalar


def _accesses(entry: Block) -> tuple[set[SSAValue], dict[SSAValue, SourceLocation]]:
    """Return what the kernel writes, and where it first reads each value that it cannot have written yet."""
    changed: set[SSAValue] = set()
    first_reads: dict[SSAValue, Instruction] = {}
    for op in entry.walk():
        for param, value in op.memory_operands() if isinstance(op, Instruction) else ():
            assert isinstance(op, Instruction)
            if param.role is not Role.READ:
                changed.add(value)
                read = first_reads.get(value)
                if read is not None and any(as_loop(it) and it.is_ancestor(read) for it in ancestors(op)):
                    del first_reads[value]
            elif value not in changed and isinstance(value.type, TensorType):
                first_reads.setdefault(value, op)
    return changed, {value: source_of(op) for value, op in first_reads.items()}


def _finished(
    tr: InCoreTranslator,
    name: str,
    location: LocationAttr,
    signature: Signature,
    arguments: Mapping[str, Value],
    result: Value,
) -> Outlined:
    check_sums(tr.tiles)
    changed, first_reads = _accesses(tr.builder.entry)
    tensors = [it for it in arguments.values() if isinstance(it, Operand)]
    written = {it.position for it in tensors if it.ssa in changed}
    loaded = {it.position: first_reads[it.ssa] for it in tensors if it.ssa in first_reads}
    rebound = {it.position: error for it, error in tr.rebound.items() if isinstance(it, Operand)}
    update_in_place(tr.builder.entry)
    kind = assign_cores(tr.builder)
    tr.builder.finish()
    scratch = [spec for _, spec in tr.tiles.scratch]
    names = [*arguments, *(f"handover.{number}" for number in range(len(scratch)))]
    settings = {"arch": signature.arch, "kind": kind, "sync": SyncMode.complete, "overlapping": signature.overlapping}
    kernel = located(KernelOp(name, names, Region(tr.builder.entry), **settings), location)
    return Outlined(located(ModuleOp([kernel]), location), result, scratch, written, loaded, rebound)
