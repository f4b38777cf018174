"""Reads a kernel's parameter annotations, which may be objects or strings."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from tokenize import TokenError
from typing import Any

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError, MisuseError
from pypto_ir.frontend.signature import Ptr, Tensor, Tiling, TilingField
from pypto_ir.target import DType

Annotation = Tensor | Ptr | DType | Tiling

MAX_ARRAY_LENGTH = 2048
_PYTHON_SCALARS = {"int": DType.INT64, "float": DType.FP32, "bool": DType.BOOL}
_KERNEL_SPELLING = re.compile(r"\b(Tensor|Ptr|Scalar)\s*\[|\bDT_[A-Z]")
_FIELD = re.compile(r"(int|float|bool)\s*(?:\[\s*(-?\w+)\s*\])?")


def definition_line(function: Callable[..., Any]) -> SourceLocation:
    return SourceLocation(function.__code__.co_filename, function.__code__.co_firstlineno)


def has_kernel_annotation(function: Callable[..., Any], names: Mapping[str, Any]) -> bool:
    """Return whether some parameter is a tensor, a pointer or a typed scalar."""
    for parameter in inspect.signature(function).parameters.values():
        try:
            annotation = _evaluate(parameter.annotation, function, names)
        except Exception:  # its names may be bound later; the launch reports it if they are not
            if _KERNEL_SPELLING.search(parameter.annotation):
                return True
        else:
            if isinstance(annotation, Tensor | Ptr | DType) or annotation is Tensor or annotation is Ptr:
                return True
    return False


def read_annotations(function: Callable[..., Any], names: Mapping[str, Any]) -> dict[str, Annotation]:
    """Return each parameter's annotation, evaluated with `names` in scope before the function's globals."""
    annotations: dict[str, Annotation] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        try:
            if any(isinstance(earlier, Tiling) for earlier in annotations.values()):
                raise KernelTypeError("it follows the tiling data; put one tiling parameter last")
            annotations[name] = _read(parameter, function, names)
        except MisuseError as error:
            raise type(error)(f"parameter `{name}`: {error.message}", _parameter_line(function, name)) from None
    return annotations


def _evaluate(annotation: Any, function: Callable[..., Any], names: Mapping[str, Any]) -> Any:
    for _ in range(2):  # `from __future__ import annotations` quotes a string annotation again
        if type(annotation) is str:
            annotation = eval(annotation, function.__globals__, dict(names))
    return annotation


def _read(parameter: inspect.Parameter, function: Callable[..., Any], names: Mapping[str, Any]) -> Annotation:
    fix = "use pl.Tensor[[...], dtype], pl.Ptr[dtype], a dtype such as pl.DT_INT64, or a tiling dataclass"
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise KernelTypeError("a kernel takes a fixed number of arguments; name each one")
    if parameter.annotation is parameter.empty:
        if parameter.name in ("self", "cls"):
            raise KernelTypeError("a kernel gets no Python object; drop this parameter, as in a static method")
        raise KernelTypeError(f"it has no annotation; {fix}")
    try:
        annotation = _evaluate(parameter.annotation, function, names)
    except MisuseError:
        raise
    except Exception as error:
        raise KernelTypeError(f"its annotation fails with {type(error).__name__}: {error}; {fix}") from None
    if isinstance(annotation, Tensor | Ptr):
        return annotation
    if isinstance(annotation, DType):
        if annotation not in (DType.BOOL, DType.FP32) and not (annotation.is_int() and annotation.width >= 8):
            raise KernelTypeError(f"a scalar argument cannot be {annotation}; use pl.DT_FP32 or an integer type")
        return annotation
    if annotation is int or annotation is float or annotation is bool:
        return _PYTHON_SCALARS[annotation.__name__]
    if isinstance(annotation, type) and (dataclasses.is_dataclass(annotation) or inspect.get_annotations(annotation)):
        return _read_tiling(annotation)
    raise KernelTypeError(f"{getattr(annotation, '__name__', annotation)!r} is not a kernel type; {fix}")


def _read_tiling(schema: type) -> Tiling:
    if dataclasses.is_dataclass(schema):
        declared = {field.name: field.type for field in dataclasses.fields(schema)}
    else:
        declared = inspect.get_annotations(schema)
    if not declared:
        raise KernelTypeError(f"`{schema.__name__}` has no fields; give it one, or drop the parameter")
    return Tiling(tuple(_read_field(schema, name, kind) for name, kind in declared.items()), schema.__name__)


def _read_field(schema: type, name: str, kind: Any) -> TilingField:
    title = f"`{schema.__name__}.{name}`"
    text = kind.strip("'\" ") if isinstance(kind, str) else kind.__name__ if isinstance(kind, type) else str(kind)
    match = _FIELD.fullmatch(text)
    if match is None:
        raise KernelTypeError(f"the field {title} is a {text}; use int, float, bool, or an array such as int[4]")
    element, size = match.groups()
    if size is None:
        return TilingField(name, _PYTHON_SCALARS[element], None)
    try:
        length = int(size, 0)
    except ValueError:
        length = 0
    if not 1 <= length <= MAX_ARRAY_LENGTH:
        raise KernelValueError(f"the field {title} has length {size}; write a number from 1 to {MAX_ARRAY_LENGTH}")
    return TilingField(name, _PYTHON_SCALARS[element], length)


def _parameter_line(function: Callable[..., Any], name: str) -> SourceLocation:
    start = definition_line(function)
    try:
        lines, first = inspect.getsourcelines(function)
    except (OSError, SyntaxError, TokenError):  # the file is gone, or has been edited
        return start
    declares = re.compile(rf"(^|[(,])\s*\**{re.escape(name)}\s*([:,=)]|$)")
    found = (first + offset for offset, line in enumerate(lines) if declares.search(line))
    return SourceLocation(start.file, next(found, start.line))
