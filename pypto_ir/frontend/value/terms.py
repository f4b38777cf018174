"""The names of the value-style language other than ops: annotations, enums and decorated functions."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from types import FunctionType
from typing import Any, ClassVar

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.diagnostics.misuse import KernelTypeError, MisuseError
from pypto_ir.frontend.signature import is_index
from pypto_ir.frontend.source import definition_of
from pypto_ir.frontend.values import Call, Refusal, Value
from pypto_ir.target import DType, Layout

Level = Enum("Level", "AIV AIC CORE_GROUP CHIP_DIE CHIP HOST")
AtomicType = Enum("AtomicType", "None_ Add")
Role = Enum("Role", "Orchestrator SubWorker")
FunctionKind = Enum("FunctionKind", "Opaque Orchestration InCore Inline AIC AIV Group Spmd")
SplitMode = Enum("SplitMode", "NONE UP_DOWN LEFT_RIGHT")
ScopeMode = Enum("ScopeMode", "AUTO MANUAL")
MaskPattern = Enum("MaskPattern", "P0101 P1010 P0001 P0010 P0100 P1000 P1111")


class Index(Enum):
    """The type of counters and sizes. It is held as an int64, but does not convert to a float."""

    INDEX = "index"


class TaskKind(Enum):
    """The type of a task's id."""

    TASK_ID = "task id"


class Plane(Enum):
    """Where a function runs. Each value is its decorator."""

    host = "@pl.jit.host"
    device = "@pl.jit"
    incore = "@pl.jit.incore"
    inline = "@pl.jit.inline"
    callback = "SubWorker"
    extern = "@pl.jit.extern"


@dataclass(frozen=True, eq=False)
class Dynamic:
    """A dimension that the arguments decide."""

    name: str

    def __repr__(self) -> str:
        return str(self.name)

    def _derived(self, _: object) -> Dynamic:
        """Return a size that an annotation computes from this one. It is not checked against it."""
        return Dynamic(f"a size from {self.name}")

    __add__ = __radd__ = __sub__ = __mul__ = __rmul__ = __floordiv__ = _derived


@dataclass(frozen=True)
class Tensor:
    """`Tensor[[64, 128], FP32]`: an array in global memory. A bare `Tensor` takes both from its argument."""

    shape: tuple[int | Dynamic, ...] | None = None
    dtype: DType | None = None
    is_output: bool = False
    is_input: bool = True

    IS_WINDOW: ClassVar[bool] = False

    def __class_getitem__(cls, items: Any) -> Tensor:
        shape, dtype, *layout = items if isinstance(items, tuple) and len(items) > 1 else (None, None)
        if not isinstance(shape, list | tuple) or not isinstance(dtype, DType):
            raise KernelTypeError(f"a tensor takes a shape and a dtype; write {cls.__name__}[[64, 64], pl.FP32]")
        if layout not in ([], [Layout.ND]):
            raise KernelTypeError("a tensor's layout is not supported; write its row-major shape and its dtype only")
        for size in shape:
            if not isinstance(size, Dynamic) and not (is_index(size) and size > 0):
                raise KernelTypeError(f"{size!r} is not a dimension; use a positive integer or pl.dynamic(name)")
        return cls(tuple(size if isinstance(size, Dynamic) else int(size) for size in shape), dtype)


class DistributedTensor(Tensor):
    """A view of a window, which other ranks can reach."""

    IS_WINDOW = True


@dataclass(frozen=True)
class Scalar:
    """`Scalar[INT32]`: a number that is passed by value."""

    dtype: DType | Index | None = None

    def __class_getitem__(cls, dtype: Any) -> Scalar | None:
        if not isinstance(dtype, DType | Index | TaskKind):
            raise KernelTypeError(f"{dtype!r} is not a scalar's type; write pl.Scalar[pl.INT32]")
        return cls(dtype) if isinstance(dtype, DType | Index) else None


class Array:
    """`Array[4, TASK_ID]` annotates what `pl.array.create` gives. It is not checked."""

    def __class_getitem__(cls, _: object) -> type[Array]:
        return cls


Annotation = Tensor | Scalar | None


def _instance(annotation: Any) -> Annotation:
    if isinstance(annotation, type) and issubclass(annotation, Tensor | Scalar):
        return annotation()
    if isinstance(annotation, DType | Index):
        return Scalar(annotation)
    return annotation if isinstance(annotation, Tensor | Scalar) else None


class Out:
    """`Out[Tensor]`: the function writes this parameter."""

    def __class_getitem__(cls, item: Any) -> Tensor:
        if not isinstance(tensor := _instance(item), Tensor):
            raise KernelTypeError(f"only a tensor has a direction; write pl.{cls.__name__}[pl.Tensor[...]]")
        return replace(tensor, is_output=True, is_input=cls is InOut)


class InOut(Out):
    """`InOut[Tensor]`: the function reads and writes this parameter."""


class Function:
    """A decorated function. Its body is parsed, and never run as Python."""

    def __init__(self, function: FunctionType, plane: Plane, enclosing: Mapping[str, Any]) -> None:
        self.function, self.plane, self.enclosing = function, plane, enclosing
        self.name, self.signature = function.__name__, inspect.signature(function)
        self.description = f"a {plane.value} function"
        self.owner: object = None
        """The `@pl.program` that a method belongs to, which its `self` stands for."""
        self._is_method = next(iter(self.signature.parameters), None) == "self"
        self.signature = self.signature.replace(parameters=list(self.signature.parameters.values())[self._is_method :])

    def bound(self, call: Call) -> dict[str, Value]:
        """Return a call's arguments by the names of their parameters."""
        try:
            given = self.signature.bind(*call.args, **call.kwargs)
        except TypeError as error:
            names = ", ".join(self.signature.parameters)
            raise Refusal(f"`{self.name}` is called wrongly: {error}; pass ({names})") from None
        given.apply_defaults()
        return dict(given.arguments)

    def with_self(self, arguments: Mapping[str, Value]) -> Mapping[str, Value]:
        return {"self": self.owner, **arguments} if self._is_method else arguments

    def translate_call(self, translator: Any, call: Call) -> Value:
        if self.plane is Plane.extern:
            raise Refusal(
                f"`{self.name}` is external C++, which cannot be simulated; write it as a @pl.jit.incore function"
            )
        return translator.call_function(self, call)

    def line_of(self, parameter: str | None = None) -> SourceLocation:
        code = self.function.__code__
        try:
            node = definition_of(self.function).node
        except Refusal:
            return SourceLocation(code.co_filename, code.co_firstlineno)
        named = [it for it in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs) if it.arg == parameter]
        return SourceLocation(code.co_filename, (named[0] if named else node).lineno)

    @cached_property
    def annotations(self) -> dict[str, Annotation]:
        found: dict[str, Annotation] = {}
        for name, parameter in self.signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise KernelTypeError(f"`{name}` takes any number of arguments; name each one", self.line_of())
            written = parameter.annotation
            try:
                for _ in range(2):  # `from __future__ import annotations` quotes a string annotation again
                    if type(written) is str:
                        written = eval(written, self.function.__globals__, dict(self.enclosing))
            except MisuseError as error:
                raise type(error)(error.message, self.line_of(name)) from None
            except Exception as error:
                message = f"the annotation of `{name}` fails with {type(error).__name__}: {error}; correct it"
                raise KernelTypeError(message, self.line_of(name)) from None
            found[name] = _instance(written)
        return found
