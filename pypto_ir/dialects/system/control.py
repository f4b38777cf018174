"""Structured control flow that, unlike `scf`, can be left early.

A block ends in `system.yield` (on to what follows; in a loop's body, the next trip), `system.continue` or
`system.break` (innermost loop), `system.leave` (innermost scope) or `system.return` (the core's program).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, StringAttr, i1
from xdsl.interfaces import RegionBranchOpInterface, RegionBranchTerminatorOpInterface
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsolatedFromAbove,
    IsTerminator,
    Pure,
    RecursivelySpeculatable,
    RecursiveMemoryEffect,
    RegionBranchPoint,
    RegionSuccessor,
)
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.declaration import require
from pypto_ir.dialects.declaration.attributes import enum_attr, enum_class, parse_enum
from pypto_ir.dialects.declaration.definition import OpClass
from pypto_ir.dialects.declaration.syntax import parse_operand, parse_optional_operand, parse_text
from pypto_ir.dialects.system.kernel import CoreOp, parse_body
from pypto_ir.target import Core


class ExitOp(IRDLOperation, RegionBranchTerminatorOpInterface, metaclass=OpClass):
    """Ends a block and hands `values` to the op that it continues at.

    Only `system.yield` states its effects. To xDSL's passes the others' are unknown, so an op that holds a jump stays.
    """

    values = var_operand_def()

    traits = traits_def(IsTerminator())

    def __init__(self, *values: SSAValue) -> None:
        super().__init__(operands=[values])

    def destination(self) -> Operation | None:
        """Return the op whose results, or whose next trip, receive the values."""
        return self.parent_op()

    def _innermost(self, *kinds: type[Operation]) -> Operation | None:
        op = self.parent_op()
        while op is not None and not isinstance(op, kinds):
            op = op.parent_op()
        return op

    def verify_(self) -> None:
        destination = self.destination()
        require(isinstance(destination, RegionOp), f"{self.name} has nothing here to exit; remove it")
        assert destination is not None
        if self.operand_types != destination.result_types:
            expected = ", ".join(map(str, destination.result_types))
            raise VerifyException(f"{self.name} must pass ({expected}) to its {destination.name}")
        self._verify_crossed(destination)

    def _verify_crossed(self, destination: Operation | None) -> None:
        op = self.parent_op()
        while op is not None and op is not destination and not op.has_trait(IsolatedFromAbove):
            require(isinstance(op, RegionOp | CoreOp), f"{self.name} cannot jump out of {op.name}; use the system op")
            op = op.parent_op()

    def print(self, printer: Printer) -> None:
        if self.values:
            printer.print_string(" ")
            printer.print_list(self.values, printer.print_operand)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        values = parser.parse_optional_undelimited_comma_separated_list(
            lambda: parse_optional_operand(parser), lambda: parse_operand(parser)
        )
        return cls(*(values or ()))


@irdl_op_definition
class YieldOp(ExitOp):
    """Go on after the enclosing op with these values, or in a loop to its next trip."""

    name = "system.yield"

    traits = traits_def(Pure())


class LoopExitOp(ExitOp):
    def destination(self) -> Operation | None:
        return self._innermost(LoopOp, ForOp)


@irdl_op_definition
class ContinueOp(LoopExitOp):
    """Start the next trip of the innermost loop, with these carried values."""

    name = "system.continue"


@irdl_op_definition
class BreakOp(LoopExitOp):
    """End the innermost loop, with these results."""

    name = "system.break"


@irdl_op_definition
class LeaveOp(ExitOp):
    """End the innermost `system.scope`, with these results."""

    name = "system.leave"

    def destination(self) -> Operation | None:
        return self._innermost(ScopeOp)


@irdl_op_definition
class ReturnOp(ExitOp):
    """End this core's program."""

    name = "system.return"

    def destination(self) -> None:
        return None

    def verify_(self) -> None:
        require(not self.values, "a kernel returns nothing; store its results to a tensor")
        self._verify_crossed(None)


class RegionOp(IRDLOperation, RegionBranchOpInterface, metaclass=OpClass):
    """An op of structured control flow. In its text, a `system.yield` of nothing is implicit."""

    def successor_regions(self, point: RegionBranchPoint) -> Sequence[RegionSuccessor]:
        if isinstance(point.terminator, ExitOp):
            return self._successors_of(point.terminator) if point.terminator.destination() is self else ()
        entered = [RegionSuccessor(region) for region in self.regions]
        # xDSL's edges end at a terminator's own parent. An edge from the entry stands for each jump from further in.
        return [*entered, RegionSuccessor(self)] if self._can_skip_body() or self._is_jumped_to() else entered

    def successor_inputs(self, successor: RegionSuccessor) -> Sequence[SSAValue]:
        if successor.region is None:
            return self.results
        arguments = successor.region.block.args
        return arguments[max(0, len(arguments) - len(self.results)) :]

    def _successors_of(self, leaving: ExitOp) -> Sequence[RegionSuccessor]:
        return [RegionSuccessor(self)]

    def _can_skip_body(self) -> bool:
        return False

    def _is_jumped_to(self) -> bool:
        exits = (op for op in self.walk() if isinstance(op, ExitOp) and op.parent_op() is not self)
        return any(op.destination() is self for op in exits)

    def verify_(self) -> None:
        for region in self.regions:
            require(isinstance(region.block.last_op, ExitOp), f"the body of {self.name} must end in an exit")

    def _print_results(self, printer: Printer) -> None:
        if self.results:
            printer.print_string(" -> ")
            with printer.in_parens():
                printer.print_list(self.result_types, printer.print_attribute)

    @staticmethod
    def _parse_results(parser: Parser) -> Sequence[Attribute]:
        if parser.parse_optional_punctuation("->"):
            return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
        return ()

    @staticmethod
    def _print_body(printer: Printer, region: Region) -> None:
        last = region.block.last_op
        printer.print_string(" ")
        printer.print_region(region, False, False, not isinstance(last, YieldOp) or bool(last.values))

    @staticmethod
    def _parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
        region = parse_body(parser, arguments)
        last = region.block.last_op
        if last is None or not last.has_trait(IsTerminator):
            region.block.add_op(YieldOp())
        return region


class CarryingOp(RegionOp):
    """A loop. Its results are the carried values after the last trip, or those of a `system.break`."""

    def _successors_of(self, leaving: ExitOp) -> Sequence[RegionSuccessor]:
        again, after = RegionSuccessor(self.regions[0]), RegionSuccessor(self)
        return [after] if isinstance(leaving, BreakOp) else [again, after] if self._can_skip_body() else [again]

    def _verify_carried(self, inits: Sequence[SSAValue], carried: Sequence[SSAValue]) -> None:
        types = [[value.type for value in values] for values in (inits, carried, self.results)]
        require(types[0] == types[1] == types[2], "initial values, carried values and results must have equal types")

    def _print_carried(self, printer: Printer, inits: Sequence[SSAValue], carried: Sequence[SSAValue]) -> None:
        def print_pair(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_operand(pair[0])
            printer.print_string(" = ")
            printer.print_operand(pair[1])

        if inits:
            printer.print_string(" carry")
            with printer.in_parens():
                printer.print_list(zip(carried, inits, strict=True), print_pair)
        self._print_body(printer, self.regions[0])

    @staticmethod
    def _parse_carried(parser: Parser) -> tuple[list[SSAValue], list[Parser.Argument]]:
        def parse_pair() -> tuple[SSAValue, Parser.Argument]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            init = parse_operand(parser)
            return init, argument.resolve(init.type)

        carries = parser.parse_optional_keyword("carry")
        pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_pair) if carries else []
        return [init for init, _ in pairs], [argument for _, argument in pairs]


@irdl_op_definition
class ForOp(CarryingOp):
    """Count from `start` towards `stop` by `step`, which may be negative. The body takes the counter first."""

    name = "system.for"

    start = operand_def(IndexType)
    stop = operand_def(IndexType)
    step = operand_def(IndexType)
    inits = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, start: SSAValue, stop: SSAValue, step: SSAValue, inits: Sequence[SSAValue], body: Region):
        types = [init.type for init in inits]
        super().__init__(operands=[start, stop, step, inits], result_types=[types], regions=[body])

    def _can_skip_body(self) -> bool:
        return True

    def verify_(self) -> None:
        super().verify_()
        arguments = self.body.block.args
        require(arguments and isinstance(arguments[0].type, IndexType), "the body must take an index counter first")
        self._verify_carried(self.inits, arguments[1:])

    def print(self, printer: Printer) -> None:
        counter, *carried = self.body.block.args
        for word, value in ((" ", counter), (" = ", self.start), (" to ", self.stop), (" step ", self.step)):
            printer.print_string(word)
            printer.print_operand(value)
        self._print_carried(printer, self.inits, carried)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(IndexType())
        bounds = []
        for word in ("=", "to", "step"):
            parser.parse_characters(word)
            bounds.append(parse_operand(parser))
        inits, carried = cls._parse_carried(parser)
        return cls(bounds[0], bounds[1], bounds[2], inits, cls._parse_body(parser, [counter, *carried]))


@irdl_op_definition
class LoopOp(CarryingOp):
    """Repeat until an exit. A `while` is a loop whose body starts by testing whether to break."""

    name = "system.loop"

    inits = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")

    def __init__(self, inits: Sequence[SSAValue], body: Region) -> None:
        super().__init__(operands=[inits], result_types=[[init.type for init in inits]], regions=[body])

    def verify_(self) -> None:
        super().verify_()
        self._verify_carried(self.inits, self.body.block.args)

    def print(self, printer: Printer) -> None:
        self._print_carried(printer, self.inits, self.body.block.args)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inits, carried = cls._parse_carried(parser)
        return cls(inits, cls._parse_body(parser, carried))


@irdl_op_definition
class IfOp(RegionOp):
    """Run the first region if the condition holds, and otherwise the second."""

    name = "system.if"

    condition = operand_def(i1)
    outputs = var_result_def()
    then = region_def("single_block")
    otherwise = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable())

    def __init__(
        self, condition: SSAValue, types: Sequence[Attribute], then: Region, otherwise: Region | None = None
    ) -> None:
        otherwise = otherwise or Region(Block([YieldOp()]))
        super().__init__(operands=[condition], result_types=[types], regions=[then, otherwise])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        self._print_results(printer)
        self._print_body(printer, self.then)
        if self.results or not isinstance(self.otherwise.block.first_op, YieldOp):
            printer.print_string(" else")
            self._print_body(printer, self.otherwise)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, types, then = parse_operand(parser), cls._parse_results(parser), cls._parse_body(parser)
        return cls(condition, types, then, cls._parse_body(parser) if parser.parse_optional_keyword("else") else None)


@irdl_op_definition
class ScopeOp(RegionOp):
    """Run the body once. `system.leave` ends it early, as `return` ends an inlined function."""

    name = "system.scope"

    outputs = var_result_def()
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, types: Sequence[Attribute], body: Region) -> None:
        super().__init__(result_types=[types], regions=[body])

    def print(self, printer: Printer) -> None:
        self._print_results(printer)
        self._print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(cls._parse_results(parser), cls._parse_body(parser))


@irdl_op_definition
class SectionOp(RegionOp):
    """Code that only one kind of core runs. On the other kind it is skipped, and its results are undefined.

    `stage "NAME"` after the core marks it as a stage of the loop around it, for `software-pipeline`.
    """

    name = "system.section"

    core_name = prop_def(enum_class(Core))
    stage = opt_prop_def(StringAttr)
    outputs = var_result_def()
    body = region_def("single_block")

    def __init__(self, core: Core, types: Sequence[Attribute], body: Region) -> None:
        super().__init__(properties={"core_name": enum_attr(core)}, result_types=[types], regions=[body])

    @property
    def core(self) -> Core:
        return Core(self.core_name.data)

    def _can_skip_body(self) -> bool:
        return True

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.core}")
        if self.stage is not None:
            printer.print_string(" stage ")
            printer.print_string_literal(self.stage.data)
        self._print_results(printer)
        self._print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        core = parse_enum(parser, Core)
        stage = StringAttr(parse_text(parser)) if parser.parse_optional_keyword("stage") else None
        section = cls(core, cls._parse_results(parser), cls._parse_body(parser))
        section.stage = stage
        return section


OPS: list[type[Operation]] = [ForOp, LoopOp, IfOp, ScopeOp, SectionOp, YieldOp, ContinueOp, BreakOp, LeaveOp, ReturnOp]
