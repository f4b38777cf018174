"""Verifies IR, with errors that point at the source line of the op at fault."""

import re

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import DiagnosticException

from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.mismatches import origin_of
from pypto_ir.dialects.parsing import room_to_nest


def verify_module(module: Operation) -> None:
    """Verify the module and that each use follows its definition. A fault raises a `KernelError` with its line."""
    with room_to_nest():
        _verify(module, set())


def _verify(op: Operation, visible: set[SSAValue]) -> None:
    for place, operand in enumerate(op.operands):
        if operand not in visible:
            name = f"%{operand.name_hint}" if operand.name_hint else f"operand {place}"
            raise refuse(op, f"{op.name}: the definition of {name} does not dominate this use; define it before")
    if op.regions:
        inside = set() if op.has_trait(IsolatedFromAbove, value_if_unregistered=False) else visible
        for region in op.regions:
            _verify_region(op, region, inside)
    try:
        op.verify(verify_nested_ops=False)
    except KernelError as error:
        raise KernelError(error.findings) from None
    except DiagnosticException as error:
        message = " ".join(str(error).split())
        if (value := _mistyped_operand(op, message)) is not None:
            message = f"{message.rstrip('.')}; {origin_of(value)}, so convert that value or use another"
        raise refuse(op, message if message.startswith(op.name) else f"{op.name}: {message}") from None
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        # The generic syntax can leave out parts of an op that its verifier assumes to exist.
        raise refuse(op, f"{op.name} is malformed ({error!r}); write it in its custom syntax") from error


def _mistyped_operand(op: Operation, message: str) -> SSAValue | None:
    """Return the operand that xDSL's verifier, or a declared op's, says has the wrong type."""
    if match := re.search(r"operand (?:'\w+' )?at position (\d+) does not verify", message):
        return op.operands[int(match[1])]
    match = re.match(r"`(\w+)` must be a [^;]*$", message)
    value = getattr(op, match[1], None) if match else None
    return value if isinstance(value, SSAValue) else None


def _verify_region(parent: Operation, region: Region, visible: set[SSAValue]) -> None:
    if region.first_block is region.last_block:
        if (block := region.first_block) is not None:
            if block.is_empty and not parent.has_trait(NoTerminator):
                raise refuse(parent, f"{parent.name}: a region is empty; end it with a terminator")
            _verify_block(block, visible, [])
        return
    from xdsl.irdl.dominance import DominanceInfo

    dominance = DominanceInfo(region)
    for block in region.blocks:
        above = [other for other in region.blocks if dominance.strictly_dominates(other, block)]
        inherited = [value for other in above for op in other.ops for value in op.results]
        _verify_block(block, visible, [*inherited, *(value for other in above for value in other.args)])


def _verify_block(block: Block, visible: set[SSAValue], inherited: list[SSAValue]) -> None:
    defined = [*inherited, *block.args]
    visible.update(defined)
    for op in block.ops:
        _verify(op, visible)
        if results := op.results:
            visible.update(results)
            defined.extend(results)
    visible.difference_update(defined)
