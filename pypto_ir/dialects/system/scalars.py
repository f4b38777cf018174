"""Scalar state beyond `arith`: core ids, mutable cells, and run-time choice."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from xdsl.dialects.builtin import IntegerAttr
from xdsl.interfaces import ConditionallySpeculatableInterface, HasFolderInterface
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import (
    ConstantLike,
    EffectInstance,
    MemoryAllocEffect,
    MemoryEffectKind,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoMemoryEffect,
    Pure,
)

from pypto_ir.dialects.declaration import DeclaredOp, Index, declare, index, indices, operand, operands, require
from pypto_ir.dialects.declaration.attributes import integer_attr
from pypto_ir.dialects.types import INDEX, SCALAR_TYPES, SpecType


class AllocatesResult(MemoryAllocEffect):
    """The op allocates only what its result refers to, so `dce` removes it if that is unused."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


def fold_result(value: Index) -> list[SSAValue | Attribute]:
    """Return what a folder gives for an op whose one result is this index."""
    return [IntegerAttr(value, INDEX) if isinstance(value, int) else value]


class CoreIdOp(DeclaredOp):
    RESULTS = 1
    RESULT_TYPE = INDEX
    traits = traits_def(Pure())


@declare
class BlockIdxOp(CoreIdOp):
    """Return the block's number, or `block * 2 + subblock` on a hybrid kernel's vector core."""

    name = "system.block_idx"
    SPELLINGS = {"get_block_idx": {}}


@declare
class BlockOp(CoreIdOp):
    """Return the block's number, on any core. `split-sections` writes `system.block_idx` in terms of it."""

    name = "system.block"


@declare
class BlockNumOp(CoreIdOp):
    """Return the number of blocks that run."""

    name = "system.block_num"
    SPELLINGS = {"get_block_num": {}}


@declare
class SubblockIdxOp(CoreIdOp):
    """Return which of a hybrid block's vector cores this is, or 0 on any other core."""

    name = "system.subblock_idx"
    SPELLINGS = {"get_subblock_idx": {}}


@declare
class SubblockNumOp(CoreIdOp):
    """Return 2 on a hybrid kernel's vector core, and 1 on any other core."""

    name = "system.subblock_num"
    SPELLINGS = {"get_subblock_num": {}}


@declare
class UndefinedOp(DeclaredOp):
    """Stands for a name that has no value on this path or this core. A scalar reads as zero."""

    name = "system.undefined"
    RESULTS = 1
    traits = traits_def(Pure())


class SelectionOp(DeclaredOp, ConditionallySpeculatableInterface):
    """Picks one of several things by position. It can fault, so it is speculatable only at a known, valid position."""

    RESULTS = 1
    traits = traits_def(NoMemoryEffect())

    if TYPE_CHECKING:
        position: Index

    @abstractmethod
    def choices(self) -> int: ...

    def is_speculatable(self) -> bool:
        return isinstance(self.position, int) and 0 <= self.position < self.choices()

    def known_position(self) -> int | None:
        """Return the position if it is a valid constant."""
        position = self.position
        if not isinstance(position, int):
            if not isinstance(constant := ConstantLike.get_constant_value(position), IntegerAttr):
                return None
            position = int(constant.value.data)
        return position if 0 <= position < self.choices() else None


@declare
class ChooseOp(SelectionOp, HasFolderInterface):
    """Return `values[position]`, for values of one type. A position out of range is a fault."""

    name = "system.choose"

    position = index()
    values = operands()

    def choices(self) -> int:
        return len(self.values)

    def fold(self) -> Sequence[SSAValue] | None:
        return None if (position := self.known_position()) is None else [self.values[position]]

    def infer_result_types(self) -> Sequence[Attribute]:
        require(self.values, "there is nothing to choose from; give at least one value")
        return [self.values[0].type]

    def check(self) -> None:
        require(len({value.type for value in self.values}) == 1, "the values have different types; give them one")


@declare
class LookupOp(SelectionOp, HasFolderInterface):
    """Return `table[position]`, for a table of integers. A position out of range is a fault."""

    name = "system.lookup"
    RESULT_TYPE = INDEX

    table = indices()
    position = index()

    def choices(self) -> int:
        return len(self.table)

    def fold(self) -> Sequence[SSAValue | Attribute] | None:
        return None if (position := self.known_position()) is None else fold_result(self.table[position])


MAX_CELLS = 1 << 16


class CellsSpec(NamedTuple):
    length: int
    element: Attribute


@irdl_attr_definition(init=False)
class CellsType(SpecType):
    """A reference to an array of scalars that is private to a core, such as one field of a struct array."""

    name = "system.cells"
    NOUN: ClassVar[str] = "cell array"

    length: IntegerAttr
    element_type: Attribute

    if TYPE_CHECKING:
        data: CellsSpec

    @staticmethod
    def parameters_of(data: CellsSpec) -> Sequence[Attribute]:
        return integer_attr(data.length), data.element

    def to_data(self) -> CellsSpec:
        length = self.length.value.data
        require(length > 0 and isinstance(self.element_type, SCALAR_TYPES), "cells hold one or more scalars")
        require(length <= MAX_CELLS, f"there are too many cells; keep them within {MAX_CELLS}")
        return CellsSpec(length, self.element_type)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            length = parser.parse_integer(allow_boolean=False)
            parser.parse_keyword("of")
            return cls.parameters_of(CellsSpec(length, parser.parse_type()))

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.length} of {self.data.element}>")


def cells_spec(cells: SSAValue) -> CellsSpec:
    assert isinstance(cells.type, CellsType)
    return cells.type.data


@declare
class MakeCellsOp(DeclaredOp):
    """Allocate an array of mutable scalars, all zero."""

    name = "system.make_cells"
    RESULTS = 1
    traits = traits_def(AllocatesResult())

    def check(self) -> None:
        require(isinstance(self.result.type, CellsType), "the result must be a !system.cells")


@declare
class GetCellOp(DeclaredOp):
    """Read one of the mutable scalars that `system.make_cells` made."""

    name = "system.get_cell"
    RESULTS = 1
    traits = traits_def(MemoryReadEffect())

    cells = operand(CellsType)
    position = index()

    def infer_result_types(self) -> Sequence[Attribute]:
        return [cells_spec(self.cells).element]


@declare
class SetCellOp(DeclaredOp):
    """Write one of the mutable scalars that `system.make_cells` made."""

    name = "system.set_cell"
    traits = traits_def(MemoryWriteEffect())

    cells = operand(CellsType)
    position = index()
    value = operand(*SCALAR_TYPES)

    def check(self) -> None:
        element = cells_spec(self.cells).element
        require(self.value.type == element, f"the cells hold {element}, not {self.value.type}; convert the value")
