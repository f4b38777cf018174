"""The pass reference: each pass's docstring and options, and what it really does to a sample."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from devtools.reference.markdown import docstring, fenced, page, table
from devtools.reference.samples import SAMPLES
from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.parsing import parse_module, print_module
from pypto_ir.dialects.plugins import make_context
from pypto_ir.dialects.verification import verify_module
from pypto_ir.passes import get_all_passes
from pypto_ir.passes.lower_kernel import LowerKernelPass

_INTRODUCTION = """\
# Pass reference

`lower-kernel` runs the passes of this table in order, up to `convert-to-interp`. First it runs `lower-value` if a
kernel needs it: the passes from `flatten-axes` to `assign-cores`. Each also runs alone, as in
`pypto-opt kernel.mlir -p 'legalize-kernel,multi-buffer{count=3}'`, and reads a kernel's settings from the IR.
Each *after* below is the pass's real output for the *before*."""


def _option_rows(kind: type[ModulePass]) -> Iterator[list[str]]:
    """Yield a table row for each option. The source is parsed, as Python keeps no docstring of a field."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    for statement, following in pairwise([*definition.body, None]):
        if isinstance(statement, ast.AnnAssign):
            name = ast.unparse(statement.target)
            default = getattr(kind, name)
            meaning = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
            yield [f"`{name}`", "unset" if default is None else f"`{str(default).lower()}`", " ".join(meaning.split())]


def _kernel_text(module: ModuleOp) -> str:
    """Print a module's contents without the module op around them."""
    return textwrap.dedent("\n".join(print_module(module).strip().splitlines()[1:-1]))


def _example(kind: type[ModulePass]) -> Iterator[str]:
    sample = SAMPLES[kind.name]
    module = parse_module(sample.ir, "kernel.mlir")
    for earlier in sample.prepared_by:
        get_all_passes()[earlier]()().apply(make_context(), module)
    before = _kernel_text(module)
    yield from (f"{sample.caption} Before:", fenced("mlir", [before]))
    # Read back, so that the lines of an error are those shown.
    module = parse_module(before, "kernel.mlir")
    try:
        kind().apply(make_context(), module)
    except KernelError as error:
        if not sample.refused:
            raise
        yield from ("It reports:", fenced("text", textwrap.wrap(str(error).splitlines()[0], 120)))
    else:
        assert not sample.refused, f"{kind.name} accepts its faulty sample"
        verify_module(module)
        yield from ("After:", fenced("mlir", [_kernel_text(module)]))


def _entry(kind: type[ModulePass]) -> Iterator[str]:
    topics = re.findall(r"`docs/(.*?)`", docstring(sys.modules[kind.__module__]))
    yield f"## {kind.name}"
    yield "\n".join([docstring(kind), *(f"See [{topic}]({topic})." for topic in topics)])
    yield table(("Option", "Default", "Meaning"), _option_rows(kind))
    yield from _example(kind)


def reference() -> str:
    kinds = {name: load() for name, load in get_all_passes().items()}
    order = dict.fromkeys([*(stage.name for stage in LowerKernelPass().stages()), *kinds])
    rows = ([f"[`{name}`](#{name})", docstring(kinds[name]).splitlines()[0]] for name in order)
    entries = (block for name in order for block in _entry(kinds[name]))
    return page([_INTRODUCTION, table(("Pass", "Does"), rows), *entries])
