"""Builds types and ops from plain Python values, and reports each mistake at the line that made it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from numbers import Real
from typing import Any, TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    UnknownLoc,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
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
from pypto_ir.dialects.types import INDEX, GroupSpec, GroupType, TensorSpec, TensorType, TilePad, TileSpec, TileType
from pypto_ir.frontend.signature import is_integer
from pypto_ir.target import DType, Layout, Space

_Type = TypeVar("_Type", bound=Attribute)


def spelled(choices: Any, text: str, noun: str) -> Any:
    """Return the member of `choices` that IR text spells as `text`."""
    known = {str(member): member for member in choices}
    if text not in known:
        raise KernelValueError(f"there is no {noun} {text!r}; use one of {', '.join(known)}")
    return known[text]


def _sizes(shape: object, expected: str, rank: int | None = None) -> tuple[Any, ...]:
    """Check a shape and return it as Python integers. Only a tensor's shape, which has no `rank`, may hold None."""
    sizes = tuple(shape) if isinstance(shape, Iterable) else ()
    known = [size for size in sizes if size is not None or rank]
    if not sizes or len(sizes) != (rank or len(sizes)) or not all(is_integer(size) and size > 0 for size in known):
        raise KernelValueError(f"{shape!r} is not a valid shape; give {expected}")
    require_printable(sizes)
    return tuple(size and int(size) for size in sizes)


def _verified(kind: Callable[[Any], _Type], spec: TileSpec | TensorSpec | GroupSpec) -> _Type:
    try:
        return kind(spec)
    except VerifyException as error:
        raise KernelValueError(str(error)) from None


def tile_type(
    shape: tuple[int, int],
    dtype: str,
    memory: str = "Vec",
    layout: str = "ND",
    *,
    valid: tuple[int, int] = (-1, -1),
    pad: str = "null",
    compact: int = 0,
) -> TileType:
    """Make a tile type: `tile_type((8, 64), "fp32", pad="zero")` is `!tile.buf<8x64xfp32, Vec, ND, pad = zero>`."""
    rows, cols = _sizes(shape, "two positive integers", rank=2)
    kind = spelled(DType, dtype, "dtype"), spelled(Space, memory, "memory"), spelled(Layout, layout, "layout")
    sizes = tuple(valid) if isinstance(valid, Iterable) else ()
    require_printable((*sizes, compact))
    if len(sizes) != 2 or not all(map(is_integer, sizes)):
        raise KernelValueError(f"{valid!r} is not a valid shape; give two integers, with -1 for one set at run time")
    if not is_integer(compact):
        raise KernelValueError(f"compact={compact!r} is not a mode; use 0, 1 or 2")
    spec = TileSpec(rows, cols, *kind, (int(sizes[0]), int(sizes[1])), spelled(TilePad, pad, "pad"), int(compact))
    return _verified(TileType, spec)


def group_type(depth: int, tile: TileType) -> Attribute:
    """Make a group type: `group_type(2, tile_type((8, 64), "fp32"))` is `!tile.group<2 of 8x64xfp32, Vec, ND>`."""
    if not is_integer(depth) or not isinstance(tile, TileType):
        raise KernelTypeError("these are not the parts of a group's type; give an int and a type from tile_type()")
    require_printable([depth])
    return _verified(GroupType, GroupSpec(int(depth), tile.data))


def tensor_type(shape: Sequence[int | None], dtype: str, layout: str = "ND") -> Attribute:
    """Make a tensor type: `tensor_type((None, 64), "fp32")` is `!tile.tensor<?x64xfp32>`."""
    sizes = _sizes(shape, "a positive integer or None for each axis")
    return _verified(TensorType, TensorSpec(sizes, spelled(DType, dtype, "dtype"), spelled(Layout, layout, "layout")))


def calling_line() -> LocationAttr:
    here = script_line()
    return file_location(here.file, here.line)


def constant(value: float, type: Attribute | None = None) -> SSAValue:
    """Make an `arith.constant`. By default a bool is an `i1`, an int an `index`, and a float an `f32`."""
    kind = _literal_types(value)[0] if type is None and isinstance(value, Real) else type
    require_printable([value])
    try:
        if isinstance(kind, AnyFloat) and isinstance(value, Real):
            attribute: IntegerAttr | FloatAttr = FloatAttr(float(value), kind)
        elif isinstance(kind, IndexType | IntegerType) and (is_integer(value) or isinstance(value, bool)):
            if not -(2**63) <= value < 2**64:
                raise OverflowError
            attribute = IntegerAttr(int(value) - (2**64 if value >= 2**63 else 0), kind)
        else:
            raise KernelTypeError(f"{value!r} is not a constant of type {kind}; give a number and a type that holds it")
    except (OverflowError, VerifyException):
        raise KernelValueError(f"{value!r} does not fit {kind}; give a smaller number or a wider type") from None
    return located(arith.ConstantOp(attribute), calling_line()).result


def _literal_types(value: object) -> list[Attribute]:
    """Return the types that a Python number may take, the preferred one first."""
    floats: list[Attribute] = [f32, f64, f16, bf16]
    return [i1] if isinstance(value, bool) else [INDEX, i64, i32, *floats] if is_integer(value) else floats


def _literal(param: OperandParam, given: Any) -> SSAValue | None:
    kind = next((it for it in _literal_types(given) if not param.types or isinstance(it, param.types)), None)
    if kind is None:
        return None
    value = constant(given, kind)
    if isinstance(value.owner, Operation) and value.owner.parent is None:
        cause = f"the constant for `{param.name}` has no block to go in"
        raise KernelValueError(f"{cause}; build inside `with ImplicitBuilder(block)`, or give a value")
    return value


def _option_value(param: OptionParam, value: Any) -> Any:
    if issubclass(param.kind, Enum):
        name = value.name if isinstance(value, param.kind) else value
        return param.kind[spelled(param.kind.__members__, name, param.name)]
    if not param.accepts(value):
        raise KernelTypeError(f"{value!r} is not a valid {param.name}; give a Python {param.kind.__name__}")
    return value


def _value(param: OperandParam | IndexParam, given: Any) -> SSAValue | int:
    if isinstance(given, SSAValue) or (isinstance(given, Operation) and len(given.results) == 1):
        return SSAValue.get(given)
    if isinstance(param, IndexParam) and is_integer(given):
        return int(given)
    if isinstance(param, OperandParam) and isinstance(given, Real) and (value := _literal(param, given)):
        return value
    shown = f"{given.name}, which has {len(given.results)} results" if isinstance(given, Operation) else repr(given)
    if isinstance(param, IndexParam):
        raise TypeError(f"`{param.name}` needs an int or an index value, not {shown}")
    raise TypeError(f"`{param.name}` needs a value, not {shown}")


def _argument(param: Param, given: Any) -> Any:
    """Check an argument and convert it for the op's constructor, which checks nothing itself."""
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
        raise KernelValueError(
            f"{kind.name} is not built from parameters; use func, scf, section(), loop() or branch()"
        )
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
    """Build one of our ops by its IR name, or one of yours by its class. An xDSL `ImplicitBuilder` inserts it.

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
