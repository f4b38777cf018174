"""The API for compilers that embed pypto-ir: build IR, run passes, simulate, and declare instructions.

The names in `__all__` stay compatible, with the members that docs/embedding.md lists.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import Enum
from typing import Any

from xdsl.builder import ImplicitBuilder
from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Attribute, Block, Dialect, Operation, Region
from xdsl.passes import PassPipeline
from xdsl.transforms import get_all_passes as get_xdsl_passes

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError, script_line
from pypto_ir.dialects import get_all_dialects
from pypto_ir.dialects.declaration import DeclaredOp, OptionParam, Role, declare, index, operand, option, require
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import file_location, located
from pypto_ir.dialects.parsing import make_context, parse_module, print_module, room_to_nest
from pypto_ir.dialects.system.control import SectionOp, YieldOp
from pypto_ir.dialects.system.kernel import EntryOp, KernelOp
from pypto_ir.dialects.types import TensorSpec, TensorType, TileSpec, TileType
from pypto_ir.dialects.verification import verify_module
from pypto_ir.passes import get_all_passes
from pypto_ir.settings import Settings, current_settings
from pypto_ir.sim.report import LaunchReport, recording_refusal
from pypto_ir.sim.semantics import Machine, implements
from pypto_ir.sim.views import TileView
from pypto_ir.target import Core, DType, Layout, Pipe, Space
from pypto_ir.tools.kernels import configure_kernels, entries, functions_to_kernels, select_kernel

__all__ = [
    "Instruction",
    "LaunchReport",
    "Machine",
    "Pipe",
    "Role",
    "TileType",
    "TileView",
    "build",
    "declare",
    "implements",
    "index",
    "operand",
    "option",
    "parse",
    "require",
    "run_passes",
    "section",
    "simulate",
    "tensor_type",
    "tile_type",
    "to_text",
]


def _spelled(choices: Any, text: str, noun: str) -> Any:
    """The choice that IR text spells so."""
    known = {str(member): member for member in choices}
    if text not in known:
        raise KernelValueError(f"there is no {noun} {text!r}; use one of {', '.join(known)}")
    return known[text]


def tile_type(shape: tuple[int, int], dtype: str, memory: str = "Vec", layout: str = "ND") -> TileType:
    """`tile_type((8, 64), "fp32")` is `!tile.buf<8x64xfp32, Vec, ND>`."""
    rows, cols = shape
    space, order = _spelled(Space, memory, "memory"), _spelled(Layout, layout, "layout")
    return TileType(TileSpec(rows, cols, _spelled(DType, dtype, "dtype"), space, order))


def tensor_type(shape: Sequence[int | None], dtype: str, layout: str = "ND") -> Attribute:
    """`tensor_type((None, 64), "fp32")` is `!tile.tensor<?x64xfp32>`."""
    return TensorType(TensorSpec(tuple(shape), _spelled(DType, dtype, "dtype"), _spelled(Layout, layout, "layout")))


def _calling_line() -> LocationAttr:
    here = script_line()
    return file_location(here.file, here.line)


def _option_value(param: OptionParam, value: Any) -> Any:
    if issubclass(param.kind, Enum):
        name = value.name if isinstance(value, param.kind) else value
        return param.kind[_spelled(param.kind.__members__, name, param.name)]
    if not param.accepts(value):
        raise KernelTypeError(f"{value!r} is not a valid {param.name}; give a Python {param.kind.__name__}")
    return value


def build(
    name: str, /, *args: Any, result_type: Attribute | None = None, origin: Operation | None = None, **kwargs: Any
) -> Operation:
    """The op of ours with this IR name, from its parameters. An xDSL `ImplicitBuilder` inserts it.

    An enum option is given by its member's name. Findings point at the line of `origin`, or else at this call.
    """
    load = get_all_dialects().get(name.partition(".")[0])
    kind = next((op for op in load().operations if op.name == name), None) if load else None
    if kind is None:
        raise KernelValueError(f"there is no op {name!r}; use an IR name, such as 'tile.load'")
    if not issubclass(kind, DeclaredOp):
        raise KernelValueError(f"{name} is not built from parameters; use func, scf and section() for structure")
    names = [param.name for param in kind.PARAMS]
    given = dict(zip(names, args, strict=False)) | kwargs
    missing = [param.name for param in kind.PARAMS if param.required and param.name not in given]
    if missing or len(given) < len(args) + len(kwargs) or not given.keys() <= set(names):
        raise KernelTypeError(f"wrong arguments for {name}; it takes ({', '.join(names)})")
    for param in kind.PARAMS:
        if isinstance(param, OptionParam) and (value := given.get(param.name)) is not None:
            given[param.name] = _option_value(param, value)
    try:
        op = kind(**given, result_types=None if result_type is None else [result_type])
    except (TypeError, ValueError) as error:
        cause = str(error).replace("result_types", "result_type")
        raise KernelTypeError(f"wrong arguments for {name}: {cause}; it takes ({', '.join(names)})") from None
    return located(op, origin or _calling_line())


def section(core: str) -> AbstractContextManager[None]:
    """Inside an `ImplicitBuilder`: only the "cube" or the "vector" cores run the ops made in this `with` block."""
    op = SectionOp(_spelled(Core, core, "core"), [], Region(Block()))
    if located(op, _calling_line()).parent is None:
        raise KernelValueError("this section has no block to go in; use it inside `with ImplicitBuilder(block)`")
    return _filling(op)


@contextmanager
def _filling(op: SectionOp) -> Iterator[None]:
    with ImplicitBuilder(op.body):
        yield
        located(YieldOp(), op)


def _context(dialects: Sequence[Dialect] = ()) -> Context:
    context = make_context()
    for dialect in dialects:
        context.load_dialect(dialect)
    return context


def parse(text: str, filename: str = "<string>", *, dialects: Sequence[Dialect] = ()) -> ModuleOp:
    """Read and verify IR in our dialects, xDSL's and the given ones. Each op keeps its line."""
    module = parse_module(text, filename, _context(dialects))
    verify_module(module)
    return module


def to_text(module: ModuleOp, *, locations: bool = False) -> str:
    """The text that `parse` reads back; with `locations`, each op's source line too."""
    return print_module(module, locations=locations)


def run_passes(module: ModuleOp, pipeline: str = "lower-kernel") -> None:
    """Verify the module, and run on it, in place, our passes and xDSL's as `pypto-opt -p` names them."""
    passes, context = PassPipeline.parse_spec(get_xdsl_passes() | get_all_passes(), pipeline).passes, _context()
    verify_module(module)
    for stage in passes:
        with room_to_nest():
            stage.apply(context, module)
        verify_module(module)


def simulate(module: ModuleOp, /, *arguments: Any, kernel: str | None = None, block_dim: int = 1) -> LaunchReport:
    """Lower a copy of a kernel from whichever stage it is at, and launch it under the current `pypto_ir.options`.

    Arrays are changed in place. `kernel` picks one of several by name.
    """
    from pypto_ir.language.arguments import checked_arguments
    from pypto_ir.language.buffers import overlapping
    from pypto_ir.language.variant import Variant

    settings = current_settings()
    verify_module(module)
    with room_to_nest():
        copy = module.clone()
        entry = _only_entry(copy, kernel)
        name, names = entry.sym_name.data, [name.data for name in entry.arg_names]
        if len(arguments) != len(names):
            raise KernelTypeError(f"`{name}` got {len(arguments)} arguments; it takes ({', '.join(names)})")
        checked = checked_arguments(entry, dict(zip(names, arguments, strict=True)))
        chosen = {key: getattr(settings, key) for key in ("arch", "sync")}
        configure_kernels(copy, {key: value for key, value in chosen.items() if value != getattr(Settings, key)})
        if isinstance(entry, KernelOp) and (groups := overlapping(checked)):
            entry.configure(overlapping=groups)
        with recording_refusal(name, block_dim):
            variant = Variant(copy)
        return variant.launch(checked, block_dim, settings)


def _only_entry(module: ModuleOp, kernel: str | None) -> EntryOp:
    functions_to_kernels(module)
    if kernel is not None:
        select_kernel(module, kernel, script_line().file)
    found = entries(module)
    if len(found) != 1:
        names = ", ".join(entry.sym_name.data for entry in found)
        mend = f"pick one of {names} with kernel=" if found else "add a func.func or a system.kernel"
        raise KernelValueError(f"the module has {len(found)} kernels; {mend}")
    return found[0]
