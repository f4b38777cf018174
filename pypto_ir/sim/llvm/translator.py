"""Translates the Python subset of `subset` to LLVM IR.

A function annotates its parameters and its result, and a local variable has the type of its first value. Statements
are assignments, `if`, `while`, `for` over a `range` or over a struct with `__len__` and `__getitem__`, `break`,
`continue` and `return`. An `assert` only informs mypy. A global name is a constant, a class or a function.
Integers wrap at 64 bits. `typing.cast` reinterprets a word. Only `is None` tests a pointer.

Each function also returns whether a Python exception is set, in which case its caller returns at once.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import textwrap
import typing
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from types import NoneType
from typing import Any, NamedTuple, TypeVar

from pypto_ir.sim.llvm import subset
from pypto_ir.sim.llvm.subset import Array, Bytes, PythonObject, Struct, Type, parameters_of, type_of, types_of

_INT, _FLOAT, _BOOL, _NONE = map(Type, (int, float, bool, NoneType))

_PRELUDE = """
declare i64 @PyMem_RawCalloc(i64, i64)
declare void @PyMem_RawFree(i64)
declare i64 @PyErr_NoMemory()
declare i64 @PyObject_CallMethod(i64, ptr, ptr, ...)
declare i64 @PyLong_AsLongLong(i64)
declare void @Py_DecRef(i64)
declare i64 @llvm.ctlz.i64(i64, i1)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
"""
_INTEGER_OPS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.LShift: "shl",
    ast.RShift: "ashr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_FLOAT_OPS: dict[type, str] = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_RELATIONS: dict[type, tuple[str, str]] = {
    ast.Eq: ("eq", "oeq"),
    ast.NotEq: ("ne", "une"),
    ast.Is: ("eq", "oeq"),
    ast.IsNot: ("ne", "une"),
    ast.Lt: ("slt", "olt"),
    ast.LtE: ("sle", "ole"),
    ast.Gt: ("sgt", "ogt"),
    ast.GtE: ("sge", "oge"),
}


class _Value(NamedTuple):
    text: str
    type: Type

    def __str__(self) -> str:
        return f"{_machine_type(self.type)} {self.text}"


class _Place(NamedTuple):
    """Where a variable, a field or an item is stored."""

    pointer: str
    type: Type
    is_byte: bool = False


def _machine_type(kind: Type) -> str:
    return "double" if kind.kind is float else "i64"


def _constant(value: object) -> _Value:
    if isinstance(value, float):
        return _Value(f"0x{subset.bits_of(value) % 2**64:016x}", _FLOAT)
    if value is None:
        return _Value("0", _NONE)
    if not isinstance(value, int):
        raise TypeError(f"{value!r} is no number")
    return _Value(str(int(value)), _BOOL if isinstance(value, bool) else _INT)


def _is_a(kind: Type, base: type) -> bool:
    return isinstance(kind.kind, type) and issubclass(kind.kind, base)


def translate(exports: Mapping[str, Callable[..., Any]]) -> str:
    """Return a module with these functions under these symbols, and with all that they call."""
    module = _Module()
    for symbol, function in exports.items():
        kinds, result = parameters_of(function).values(), _machine_type(types_of(function)["return"])
        parameters = ", ".join(f"{_machine_type(kind)} %p{place}" for place, kind in enumerate(kinds))
        module.parts.append(
            f'define {result} @"{symbol}"({parameters}) {{\n'
            f"%pair = call {{{result}, i1}} {module.symbol(function)}({parameters}) noinline\n"
            f"%result = extractvalue {{{result}, i1}} %pair, 0\nret {result} %result\n}}"
        )
    while module.pending:
        module.parts.append(_Function(module, module.pending.pop()).text())
    return "\n".join(module.parts)


class _Module:
    def __init__(self) -> None:
        self.parts = [_PRELUDE]
        self.pending: list[Callable[..., Any]] = []
        self._symbols: dict[object, str] = {}

    def symbol(self, function: Callable[..., Any]) -> str:
        if function not in self._symbols:
            self._symbols[function] = f'@"{function.__qualname__}.{len(self._symbols)}"'
            self.pending.append(function)
        return self._symbols[function]

    def string(self, text: str) -> str:
        if text not in self._symbols:
            name = self._symbols[text] = f"@text{len(self._symbols)}"
            self.parts.append(f'{name} = private constant [{len(text) + 1} x i8] c"{text}\\00"')
        return self._symbols[text]


class _Function:
    def __init__(self, module: _Module, function: Callable[..., Any]) -> None:
        self._module, self._function = module, function
        self._result = types_of(function)["return"]
        self._pair = f"{{{_machine_type(self._result)}, i1}}"
        self._numbers = count()
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._variables: dict[str, _Place] = {}
        self._loops: list[tuple[str, str]] = []
        """The labels that `continue` and `break` go to."""

    def text(self) -> str:
        function = self._function
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        assert isinstance(definition, ast.FunctionDef)
        parameters = {name: _Value(f"%p.{name}", kind) for name, kind in parameters_of(function).items()}
        for name, value in parameters.items():
            self._assign(ast.Name(name), value)
        self._block(definition.body)
        head = f"define internal {self._pair} {self._module.symbol(function)}"
        raised = f"raised:\nret {self._pair} {{{_machine_type(self._result)} undef, i1 true}}"
        body = [*self._slots, *self._lines, f"ret {self._pair} zeroinitializer", raised]
        marks = "nounwind alwaysinline" if getattr(function, "is_inline", False) else "nounwind"
        return "\n".join([f"{head}({', '.join(map(str, parameters.values()))}) {marks} {{", *body, "}"])

    # Instructions

    def _emit(self, instruction: str) -> str:
        self._lines.append(f"{(name := f'%t{next(self._numbers)}')} = {instruction}")
        return name

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _jump(self, label: str, then: str | None = None) -> None:
        """Branch to `label`, and go on writing at `then`, or else where nothing leads."""
        self._lines += [f"br label %{label}", f"{then or self._label()}:"]

    def _branch(self, condition: str, true: str, false: str, then: str) -> None:
        self._lines += [f"br i1 {condition}, label %{true}, label %{false}", f"{then}:"]

    def _raise_if(self, condition: str) -> None:
        self._branch(condition, "raised", label := self._label(), label)

    def _slot(self, kind: Type) -> _Place:
        self._slots.append(f"{(name := f'%v{next(self._numbers)}')} = alloca {_machine_type(kind)}")
        return _Place(name, kind)

    def _pointer(self, address: _Value) -> str:
        return self._emit(f"inttoptr {address} to ptr")

    def _load(self, place: _Place) -> _Value:
        if place.is_byte:
            return _Value(self._emit(f"zext i8 {self._emit(f'load i8, ptr {place.pointer}')} to i64"), _INT)
        return _Value(self._emit(f"load {_machine_type(place.type)}, ptr {place.pointer}"), place.type)

    def _store(self, place: _Place, value: _Value) -> None:
        stored = f"i8 {self._emit(f'trunc {value} to i8')}" if place.is_byte else self._as(place.type, value)
        self._lines.append(f"store {stored}, ptr {place.pointer}")

    def _as(self, kind: Type, value: _Value) -> _Value:
        if kind.kind is float and value.type.kind is not float:
            return _Value(self._emit(f"sitofp {value} to double"), _FLOAT)
        if kind.kind is not float and value.type.kind is float:
            raise TypeError("a float needs int() here")
        return _Value(value.text, kind)

    def _boolean(self, condition: str) -> _Value:
        return _Value(self._emit(f"zext i1 {condition} to i64"), _BOOL)

    def _test(self, node: ast.expr) -> str:
        value = self._value(node)
        if value.type.kind not in (int, bool):
            raise TypeError("only an int or a bool is a condition")
        return self._emit(f"icmp ne {value}, 0")

    # Statements

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            try:
                self._statement(statement)
            except (TypeError, LookupError, AttributeError, ValueError) as error:
                code = self._function.__code__
                line = code.co_firstlineno + statement.lineno - 1
                raise SyntaxError(f"outside the native subset: {error}", (code.co_filename, line, 0, None)) from error

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Assert() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, computed in zip(targets, [self._value(value) for value in values], strict=True):
                    self._assign(target, computed)
            case ast.Assign(targets, value):
                computed = self._value(value)
                for target in targets:
                    self._assign(target, computed)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                self._assign(target, self._as(self._type(annotation), self._value(value)))
            case ast.AugAssign(target, operator, value):
                place = self._place(target)
                self._store(place, self._binary(operator, self._load(place), self._value(value)))
            case ast.If(test, body, orelse):
                self._choose(self._test(test), lambda: self._block(body), lambda: self._block(orelse))
            case ast.While(test, body, []):
                self._loop(lambda: self._test(test), lambda: self._block(body), lambda: None)
            case ast.For(target, iterable, body, []):
                self._for(target, iterable, body)
            case ast.Continue() | ast.Break():
                self._jump(self._loops[-1][isinstance(node, ast.Break)])
            case ast.Return(returned):
                result = self._as(self._result, self._value(returned or ast.Constant(None)))
                pair = self._emit(f"insertvalue {self._pair} zeroinitializer, {result}, 0")
                self._lines += [f"ret {self._pair} {pair}", f"{self._label()}:"]
            case _:
                raise TypeError(f"no such {type(node).__name__} statement")

    def _assign(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name) and target.id not in self._variables:
            self._variables[target.id] = self._slot(value.type)
        self._store(self._place(target), value)

    def _choose(self, condition: str, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        true, false, after = self._label(), self._label(), self._label()
        self._branch(condition, true, false, true)
        then()
        self._jump(after, false)
        otherwise()
        self._jump(after, after)

    def _loop(self, test: Callable[[], str], body: Callable[[], None], step: Callable[[], None]) -> None:
        head, trip, following, after = (self._label() for _ in range(4))
        self._jump(head, head)
        self._branch(test(), trip, after, trip)
        self._loops.append((following, after))
        body()
        self._loops.pop()
        self._jump(following, following)
        step()
        self._jump(head, after)

    def _for(self, target: ast.expr, iterable: ast.expr, body: Sequence[ast.stmt]) -> None:
        counter, sequence = self._slot(_INT), None
        match iterable:
            case ast.Call(ast.Name("range"), [_] | [_, _] as bounds):
                start, stop = [_constant(0), *map(self._value, bounds)][-2:]
            case _:
                sequence = self._value(iterable)
                start, stop = _constant(0), self._method(sequence, "__len__", [])

        def trip() -> None:
            index = self._load(counter)
            self._assign(target, index if sequence is None else self._method(sequence, "__getitem__", [index]))
            self._block(body)

        self._store(counter, start)
        self._loop(
            lambda: self._compare(ast.Lt(), self._load(counter), stop),
            trip,
            lambda: self._store(counter, self._binary(ast.Add(), self._load(counter), _constant(1))),
        )

    # Expressions

    def _global(self, node: ast.expr) -> Any:
        return eval(ast.unparse(node), self._function.__globals__)

    def _type(self, node: ast.expr) -> Type:
        return type_of(self._global(node))

    def _place(self, node: ast.expr) -> _Place:
        match node:
            case ast.Name(name):
                return self._variables[name]
            case ast.Attribute(owner, name):
                struct = self._value(owner)
                kind = types_of(struct.type.kind)[name].given(struct.type.item)
                return self._item(struct, _constant(struct.type.kind.FIELDS.index(name)), kind)
            case ast.Subscript(owner, index):
                return self._element(self._value(owner), self._value(index))
        raise TypeError(f"{type(node).__name__} cannot be assigned")

    def _element(self, array: _Value, index: _Value) -> _Place:
        if array.type.kind is Bytes:
            return _Place(self._emit(f"getelementptr i8, ptr {self._pointer(array)}, {index}"), _INT, is_byte=True)
        if array.type.kind is not Array or array.type.item is None:
            raise TypeError("this is no Array")
        return self._item(array, index, array.type.item)

    def _item(self, base: _Value, index: _Value, kind: Type) -> _Place:
        return _Place(self._emit(f"getelementptr i64, ptr {self._pointer(base)}, {index}"), kind)

    def _value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value):
                return _constant(value)
            case ast.Name(name) if name not in self._variables:
                return _constant(self._function.__globals__[name])
            case ast.Name() | ast.Attribute():
                return self._load(self._place(node))
            case ast.Subscript(owner, index):
                whole, at = self._value(owner), self._value(index)
                is_struct = _is_a(whole.type, Struct)
                return self._method(whole, "__getitem__", [at]) if is_struct else self._load(self._element(whole, at))
            case ast.NamedExpr(target, assigned):
                self._assign(target, computed := self._value(assigned))
                return computed
            case ast.BinOp(left, operator, right):
                return self._binary(operator, self._value(left), self._value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return self._boolean(self._emit(f"xor i1 {self._test(operand)}, true"))
            case ast.UnaryOp(ast.USub() | ast.Invert() as operator, operand):
                return self._binary(ast.Sub(), _constant(-isinstance(operator, ast.Invert)), self._value(operand))
            case ast.Compare(left, [relation], [right]):
                return self._boolean(self._compare(relation, self._value(left), self._value(right)))
            case ast.Compare(left, [low, high], [ast.Name() as middle, right]):
                both: list[ast.expr] = [ast.Compare(left, [low], [middle]), ast.Compare(middle, [high], [right])]
                return self._value(ast.BoolOp(ast.And(), both))
            case ast.BoolOp(operator, [first, *others]):
                rest = ast.BoolOp(operator, others) if len(others) > 1 else others[0]
                rest = ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), rest))
                sides = (rest, ast.Constant(False)) if isinstance(operator, ast.And) else (ast.Constant(True), rest)
                return self._value(ast.IfExp(first, *sides))
            case ast.IfExp(test, body, orelse):
                return self._conditional(test, body, orelse)
            case ast.Call(ast.Attribute(owner, name), arguments, []):
                return self._method(self._value(owner), name, arguments)
            case ast.Call(ast.Name() as callee, arguments, []):
                return self._intrinsic(self._global(callee), arguments) or self._call(self._global(callee), arguments)
        raise TypeError(f"no such {type(node).__name__} expression")

    def _conditional(self, test: ast.expr, body: ast.expr, orelse: ast.expr) -> _Value:
        slots: list[_Place] = []

        def then() -> None:
            value = self._value(body)
            slots.append(self._slot(value.type))
            self._store(slots[0], value)

        self._choose(self._test(test), then, lambda: self._store(slots[0], self._value(orelse)))
        return self._load(slots[0])

    def _binary(self, operator: ast.operator, left: _Value, right: _Value) -> _Value:
        if _FLOAT in (left.type, right.type) or isinstance(operator, ast.Div):
            left, right = self._as(_FLOAT, left), self._as(_FLOAT, right)
            return _Value(self._emit(f"{_FLOAT_OPS[type(operator)]} {left}, {right.text}"), _FLOAT)
        if not isinstance(operator, ast.FloorDiv | ast.Mod):
            return _Value(self._emit(f"{_INTEGER_OPS[type(operator)]} {left}, {right.text}"), _INT)
        # The divisor must be positive. `below` is -1 where C's quotient is one more than Python's.
        remainder = self._emit(f"srem {left}, {right.text}")
        below = self._emit(f"ashr i64 {remainder}, 63")
        if isinstance(operator, ast.Mod):
            return _Value(self._emit(f"add i64 {remainder}, {self._emit(f'and {right}, {below}')}"), _INT)
        return _Value(self._emit(f"add i64 {self._emit(f'sdiv {left}, {right.text}')}, {below}"), _INT)

    def _compare(self, relation: ast.cmpop, left: _Value, right: _Value) -> str:
        of_integers, of_floats = _RELATIONS[type(relation)]
        if _FLOAT in (left.type, right.type):
            return self._emit(f"fcmp {of_floats} {self._as(_FLOAT, left)}, {self._as(_FLOAT, right).text}")
        return self._emit(f"icmp {of_integers} {left}, {right.text}")

    # Calls

    def _method(self, owner: _Value, name: str, arguments: Sequence[ast.expr | _Value]) -> _Value:
        method = getattr(owner.type.kind, name)
        if _is_a(owner.type, PythonObject):
            return self._call_python(owner, method, arguments)
        return self._call(method, [owner, *arguments], owner.type.item)

    def _given(self, argument: ast.expr | _Value) -> _Value:
        return argument if isinstance(argument, _Value) else self._value(argument)

    def _call(self, callee: Any, arguments: Sequence[ast.expr | _Value], item: Type | None = None) -> _Value:
        """`item` is what the callee's type variable stands for. A `type[T]` argument sets it, and passes its size."""
        function, passed = inspect.unwrap(callee), []
        for kind, argument in zip(parameters_of(function).values(), arguments, strict=True):
            if kind.kind is type and isinstance(argument, ast.expr):
                item = self._type(argument)
                passed.append(_constant(len(getattr(item.kind, "FIELDS", ()))))
            else:
                passed.append(self._as(kind, self._given(argument)))
        result = types_of(function)["return"].given(item)
        pair = f"{{{_machine_type(result)}, i1}}"
        both = self._emit(f"call {pair} {self._module.symbol(function)}({', '.join(map(str, passed))})")
        self._raise_if(self._emit(f"extractvalue {pair} {both}, 1"))
        return _Value(self._emit(f"extractvalue {pair} {both}, 0"), result)

    def _call_python(self, owner: _Value, method: Any, arguments: Sequence[ast.expr | _Value]) -> _Value:
        _, *kinds = parameters_of(method).values()
        passed = [self._as(kind, self._given(it)) for kind, it in zip(kinds, arguments, strict=True)]
        codes = "".join("d" if kind.kind is float else "L" for kind in kinds)
        texts = [f"ptr {self._module.string(text)}" for text in (method.__name__, f"({codes})")]
        listed = ", ".join([str(owner), *texts, *map(str, passed)])
        returned = self._emit(f"call i64 (i64, ptr, ptr, ...) @PyObject_CallMethod({listed})")
        self._raise_if(self._emit(f"icmp eq i64 {returned}, 0"))
        result = types_of(method)["return"]
        word = "0" if result == _NONE else self._emit(f"call i64 @PyLong_AsLongLong(i64 {returned})")
        self._lines.append(f"call void @Py_DecRef(i64 {returned})")
        return _Value(word, result)

    def _intrinsic(self, callee: Any, nodes: Sequence[ast.expr]) -> _Value | None:
        if callee is typing.cast:
            kind = self._type(nodes[0])
            return self._as(Type(subset.T) if isinstance(kind.kind, TypeVar) else kind, self._value(nodes[1]))
        if callee.__module__ not in ("builtins", subset.__name__):
            return None
        first, *rest = map(self._value, nodes)
        match callee:
            case builtins.len:
                return self._method(first, "__len__", [])
            case builtins.min | builtins.max:
                (second,) = rest
                if _FLOAT in (first.type, second.type):
                    first, second = self._as(_FLOAT, first), self._as(_FLOAT, second)
                wins = self._compare(ast.Lt() if callee is min else ast.Gt(), second, first)
                return _Value(self._emit(f"select i1 {wins}, {second}, {first}"), first.type)
            case builtins.float:
                return self._as(_FLOAT, first)
            case builtins.int | subset.address_of | subset.words_in:
                return self._as(_INT, first)
            case subset.bit_length:
                return _Value(self._emit(f"sub i64 64, {self._emit(f'call i64 @llvm.ctlz.i64({first}, i1 0)')}"), _INT)
            case subset.zeroed_bytes:
                address = self._emit(f"call i64 @PyMem_RawCalloc(i64 1, {first})")
                failed = self._emit(f"icmp eq i64 {address}, 0")
                self._choose(failed, lambda: self._emit("call i64 @PyErr_NoMemory()"), lambda: None)
                self._raise_if(failed)
                return _Value(address, _INT)
            case subset.free_bytes:
                action = f"@PyMem_RawFree({first})"
            case subset.copy_bytes:
                ends = f"ptr {self._pointer(first)}, ptr {self._pointer(rest[0])}"
                action = f"@llvm.memmove.p0.p0.i64({ends}, {rest[1]}, i1 0)"
            case subset.fill_bytes:
                byte = self._emit(f"trunc {rest[0]} to i8")
                action = f"@llvm.memset.p0.i64(ptr {self._pointer(first)}, i8 {byte}, {rest[1]}, i1 0)"
            case subset.prefetch:
                action = f"@llvm.prefetch.p0(ptr {self._pointer(first)}, i32 0, i32 3, i32 1)"
            case subset.call:
                action = f"{self._pointer(first)}({', '.join(map(str, rest))})"
            case _:
                raise TypeError(f"native code has no {callee.__name__}")
        self._lines.append(f"call void {action}")
        return _constant(None)
