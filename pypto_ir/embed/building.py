"""Types and ops from plain Python values, with each mistake reported at the line that made it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import Enum
from numbers import Number
from typing import Any, TypeVar

from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from pypto_ir.diagnostics import KernelError
from pypto_ir.diagnostics.misuse import (
    KernelTypeError,
    KernelValueError,
    require_printable,
    script_line,
)
from pypto_ir.dialects import get_all_dialects
from pypto_ir.dialects.declaration import (
    DeclaredOp,
    IndexParam,
    OperandParam,
    OptionParam,
    Param,
)
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import file_location, located
from pypto_ir.dialects.system.control import SectionOp, YieldOp
from pypto_ir.dialects.types import TensorSpec, TensorType, TileSpec, TileType
from pypto_ir.frontend.signature import is_integer
from pypto_ir.target import Core, DType, Layout, Space

_Type = TypeVar("_Type", bound=Attribute)


def _spelled(choices: Any, text: str, noun: str) -> Any:
    """The choice that IR text spells so."""
    known = {str(member): member for member in choices}
    if text not in known:
        raise KernelValueError(f"there is no {noun} {text!r}; use one of {', '.join(known)}")
    return known[text]


def _sizes(shape: object, expected: str, rank: int | None = None) -> tuple[Any, ...]:
    """As Python integers. Only a shape of no fixed rank, which is a tensor's, may have a None."""
    sizes = tuple(shape) if isinstance(shape, Iterable) else ()
    known = [size for size in sizes if size is not None or rank]
    if not sizes or len(sizes) != (rank or len(sizes)) or not all(is_integer(size) and size > 0 for size in known):
        raise KernelValueError(f"{shape!r} is not a valid shape; give {expected}")
    require_printable(sizes)
    return tuple(size and int(size) for size in sizes)


def _verified(kind: Callable[[Any], _Type], spec: TileSpec | TensorSpec) -> _Type:
    try:
        return kind(spec)
    except VerifyException as error:
        raise KernelValueError(str(error)) from None


def tile_type(shape: tuple[int, int], dtype: str, memory: str = "Vec", layout: str = "ND") -> TileType:
    """`tile_type((8, 64), "fp32")` is `!tile.buf<8x64xfp32, Vec, ND>`."""
    rows, cols = _sizes(shape, "two positive integers", rank=2)
    space, order = _spelled(Space, memory, "memory"), _spelled(Layout, layout, "layout")
    return _verified(TileType, TileSpec(rows, cols, _spelled(DType, dtype, "dtype"), space, order))


def tensor_type(shape: Sequence[int | None], dtype: str, layout: str = "ND") -> Attribute:
    """`tensor_type((None, 64), "fp32")` is `!tile.tensor<?x64xfp32>`."""
    sizes = _sizes(shape, "a positive integer or None for each axis")
    return _verified(TensorType, TensorSpec(sizes, _spelled(DType, dtype, "dtype"), _spelled(Layout, layout, "layout")))


def calling_line() -> LocationAttr:
    here = script_line()
    return file_location(here.file, here.line)


def _option_value(param: OptionParam, value: Any) -> Any:
    if issubclass(param.kind, Enum):
        name = value.name if isinstance(value, param.kind) else value
        return param.kind[_spelled(param.kind.__members__, name, param.name)]
    if not param.accepts(value):
        raise KernelTypeError(f"{value!r} is not a valid {param.name}; give a Python {param.kind.__name__}")
    return value


def _value(param: OperandParam | IndexParam, given: Any) -> SSAValue | int:
    if isinstance(given, SSAValue) or (isinstance(given, Operation) and len(given.results) == 1):
        return SSAValue.get(given)
    if isinstance(param, IndexParam) and is_integer(given):
        return int(given)
    shown = f"{given.name}, which has {len(given.results)} results" if isinstance(given, Operation) else repr(given)
    if isinstance(param, IndexParam):
        raise TypeError(f"`{param.name}` needs an int or an index value, not {shown}")
    constant = " such as that of an arith.ConstantOp" if isinstance(given, Number) else ""
    raise TypeError(f"`{param.name}` needs a value{constant}, not {shown}")


def _argument(param: Param, given: Any) -> Any:
    """In the form that an op's constructor takes, which trusts its caller."""
    if given is None and not param.required:
        return param.default
    if isinstance(param, OptionParam):
        return _option_value(param, given)
    assert isinstance(param, OperandParam | IndexParam)
    if not (param.is_list if isinstance(param, IndexParam) else param.variadic):
        return _value(param, given)
    if not isinstance(given, Iterable):
        raise TypeError(f"`{param.name}` needs a list, not {given!r}")
    return tuple(_value(param, item) for item in given)


def _op_class(name: object) -> type[DeclaredOp]:
    kind = name
    if isinstance(name, str) and (load := get_all_dialects().get(name.partition(".")[0])):
        kind = next((op for op in load().operations if op.name == name), None)
    if not (isinstance(kind, type) and issubclass(kind, Operation)):
        raise KernelValueError(f"there is no op {name!r}; use an IR name, such as 'tile.load', or your op's class")
    if not issubclass(kind, DeclaredOp):
        raise KernelValueError(f"{kind.name} is not built from parameters; use func, scf and section() for structure")
    if "PARAMS" not in vars(kind):
        raise KernelTypeError(f"{kind.__name__} is not declared; put @embed.declare above the class")
    return kind


def build(
    name: str | type[Instruction],
    /,
    *args: Any,
    result_type: Attribute | None = None,
    origin: Operation | None = None,
    **kwargs: Any,
) -> Operation:
    """The op of ours with this IR name, or of your class, from its parameters. An xDSL `ImplicitBuilder` inserts it.

    An enum option is given by its member's name. Findings point at the line of `origin`, or else at this call.
    """
    kind = _op_class(name)
    params = {param.name: param for param in kind.PARAMS}
    given = dict(zip(params, args, strict=False)) | kwargs
    missing = [param.name for param in kind.PARAMS if param.required and param.name not in given]
    usage = f"it takes ({', '.join(params)})"
    if missing or len(given) < len(args) + len(kwargs) or not given.keys() <= params.keys():
        raise KernelTypeError(f"wrong arguments for {kind.name}; {usage}")
    if not isinstance(result_type, Attribute | None):
        raise KernelTypeError(f"result_type is {result_type!r}; give a type, such as one from tile_type()")
    if not isinstance(origin, Operation | None):
        raise KernelTypeError("origin is not an op; give the op whose line this one takes")
    require_printable(given.values())
    try:
        given = {key: _argument(params[key], value) for key, value in given.items()}
        op = kind(**given, result_types=None if result_type is None else [result_type])
    except KernelError:
        raise
    except (TypeError, ValueError) as error:
        cause = str(error).replace("result_types", "result_type")
        raise KernelTypeError(f"wrong arguments for {kind.name}: {cause}; {usage}") from None
    return located(op, calling_line() if origin is None or isinstance(origin.location, UnknownLoc) else origin)


def section(core: str) -> AbstractContextManager[None]:
    """Inside an `ImplicitBuilder`: only the "cube" or the "vector" cores run the ops made in this `with` block."""
    op = SectionOp(_spelled(Core, core, "core"), [], Region(Block()))
    if located(op, calling_line()).parent is None:
        raise KernelValueError("this section has no block to go in; use it inside `with ImplicitBuilder(block)`")
    return _filling(op)


@contextmanager
def _filling(op: SectionOp) -> Iterator[None]:
    with ImplicitBuilder(op.body):
        yield
        located(YieldOp(), op)
