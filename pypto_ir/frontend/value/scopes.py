"""The built-ins of a `@pl.jit` body that start tasks and order them."""

from __future__ import annotations

from xdsl.ir import SSAValue

from pypto_ir.dialects.value import tasks
from pypto_ir.dialects.value.types import ArrayType, TaskType
from pypto_ir.frontend import scalars
from pypto_ir.frontend.value.base import is_integer
from pypto_ir.frontend.value.orchestration import Grouping, Orchestrator, Scope, Untracked
from pypto_ir.frontend.value.terms import Level, Plane, ScopeMode, SplitMode, TaskKind
from pypto_ir.frontend.value.vocabulary import CONTROL, scalar_dtype
from pypto_ir.frontend.values import Refusal, Value, constant, describe, has_type
from pypto_ir.target import TARGETS

_TIMING_ONLY = ("allow_early_resolve", "sync_start", "dumps", "role", "attrs")
"""The options of a task that change only when the device does its work, or what it logs."""


def _ids(deps: Value) -> tuple[SSAValue, ...]:
    if isinstance(deps, tuple):
        return tuple(it for part in deps for it in _ids(part))
    if deps is not None and not has_type(deps, TaskType, ArrayType):
        raise Refusal(f"`deps` holds {describe(deps)}; pass ids from `with pl.at(...) as name`, or arrays of them")
    return () if deps is None else (deps,)


def _task(
    tr: Orchestrator,
    blocks: Value,
    name_hint: Value = "",
    deps: Value = (),
    no_dep_args: Value = (),
    predicate: Value = True,
    optimizations: Value = (),
    **options: Value,
) -> Scope:
    if tr.plane is Plane.host:
        raise Refusal("the host cannot open an InCore scope; open it in a @pl.jit function, and dispatch that")
    for name in options.keys() - _TIMING_ONLY:
        raise Refusal(f"there is no option `{name}`; use name_hint, deps, no_dep_args, predicate or {_TIMING_ONLY[0]}")
    if not isinstance(name_hint, str):
        raise Refusal(f"`name_hint` is {describe(name_hint)}; pass a string")
    if blocks is not None and not is_integer(blocks):
        raise Refusal(f"the number of blocks is {describe(blocks)}; pass an integer")
    mode = next((it for it in tr.unpack(optimizations) if isinstance(it, SplitMode)), SplitMode.NONE)
    return Scope(name_hint, _ids(deps), blocks, tuple(tr.unpack(no_dep_args)), predicate, mode)


@CONTROL("at")
def at(tr: Orchestrator, level: Value, **options: Value) -> Scope:
    if level not in (Level.CORE_GROUP, Level.AIC, Level.AIV):
        raise Refusal(f"a scope at {describe(level)} is not supported; pass level=pl.Level.CORE_GROUP")
    return _task(tr, None, **options)


@CONTROL("spmd")
def spmd(tr: Orchestrator, core_num: Value, **options: Value) -> Scope:
    return _task(tr, core_num, **options)


def _submitted(tr: Orchestrator, kernel: Value, args: tuple[Value, ...], scope: Scope) -> Value:
    return tr.call_kernel(kernel, tr.current_call._replace(args=args, kwargs={}), scope)


@CONTROL("submit")
def submit(tr: Orchestrator, kernel: Value, *args: Value, **options: Value) -> Value:
    return _submitted(tr, kernel, args, _task(tr, None, **options))


@CONTROL("spmd_submit")
def spmd_submit(tr: Orchestrator, kernel: Value, *args: Value, core_num: Value, **options: Value) -> Value:
    return _submitted(tr, kernel, args, _task(tr, core_num, **options))


@CONTROL("task_dummy", "task_invalid")
def task_dummy(tr: Orchestrator, deps: Value = ()) -> Value:
    return tr.emit(tasks.JoinOp, deps=_ids(deps)).result


@CONTROL("available_cluster_count")
def available_cluster_count(tr: Orchestrator) -> int:
    return TARGETS[tr.unit.arch].blocks


@CONTROL("available_aiv_count")
def available_aiv_count(tr: Orchestrator) -> int:
    return available_cluster_count(tr) * TARGETS[tr.unit.arch].vector_cores_per_block


@CONTROL("no_dep")
def no_dep(tr: Orchestrator, tensor: Value) -> Untracked:
    return Untracked(tensor)


@CONTROL("manual_scope")
def manual_scope(tr: Orchestrator) -> Grouping:
    return Grouping(is_manual=True)


@CONTROL("scope")
def scope(tr: Orchestrator, mode: Value = ScopeMode.AUTO) -> Grouping:
    return Grouping(is_manual=mode is ScopeMode.MANUAL)


@CONTROL("cluster")
def cluster(tr: Orchestrator, name_hint: Value = "") -> Grouping:
    return Grouping()


@CONTROL("split")
def split(tr: Orchestrator, mode: Value, slot_num: Value = None) -> Value:
    if not isinstance(mode, SplitMode):
        raise Refusal(f"`mode` is {describe(mode)}; pass one such as pl.SplitMode.UP_DOWN")
    return mode


@CONTROL("cross_core_slot")
def cross_core_slot(tr: Orchestrator, slot_num: Value) -> None:
    """Accept the depth of the ring between the cores, which the compiler chooses by itself."""


@CONTROL("array.create")
def create_array(tr: Orchestrator, extent: Value, dtype: Value) -> Value:
    if type(length := constant(extent, "the length")) is not int or length < 1:
        raise Refusal(f"the length is {describe(length)}; pass a positive integer")
    element = TaskType() if dtype is TaskKind.TASK_ID else scalars.ir_type(scalar_dtype(dtype))
    return tr.emit(tasks.MakeArrayOp, ArrayType(element), length=length).result


@CONTROL("array.get_element")
def get_element(tr: Orchestrator, array: Value, index: Value) -> Value:
    return scalars.wrap_result(tr.emit(tasks.GetOp, source=array, position=(index,)).result)


@CONTROL("array.update_element")
def update_element(tr: Orchestrator, array: Value, index: Value, value: Value) -> Value:
    tr.emit(tasks.SetOp, target=array, position=(index,), element=task_dummy(tr) if value is None else value)
    return array
