"""What `pypto-opt` reports about each pass: IR dumps, time and statistics. The flags have `mlir-opt`'s names."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp

from pypto_ir.diagnostics import KernelError
from pypto_ir.dialects.parsing import print_module

_SWITCHES = {
    "--mlir-print-ir-before-all": "Print the IR before each pass",
    "--mlir-print-ir-after-all": "Print the IR after each pass",
    "--mlir-print-ir-after-change": "Print the IR after a pass only if the pass changed it",
    "--mlir-print-ir-after-failure": "Print the IR after a pass only if the pass failed",
    "--mlir-pass-statistics": "Print how each pass changed the count of each op",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reports on standard error, in which each stage of lower-kernel is a pass")
    for when in ("before", "after"):
        group.add_argument(
            f"--mlir-print-ir-{when}",
            type=lambda names: names.split(","),
            action="extend",
            default=[],
            metavar="PASS,PASS",
            help=f"Print the IR {when} these passes",
        )
    for flag, text in _SWITCHES.items():
        group.add_argument(flag, action="store_true", help=text)
    group.add_argument("--mlir-timing", dest="time_passes", action="store_true", help="The same as --time-passes")


class Instrumentation:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self.named_passes: list[str] = [*args.mlir_print_ir_before, *args.mlir_print_ir_after]
        switches = (getattr(args, flag.removeprefix("--").replace("-", "_")) for flag in _SWITCHES)
        self.is_active = bool(self.named_passes or args.time_passes or any(switches))

    @contextmanager
    def observing(self, name: str, module: ModuleOp) -> Iterator[None]:
        """Report on the pass that runs inside this `with` block."""
        args = self._args
        if args.mlir_print_ir_before_all or name in args.mlir_print_ir_before:
            _dump(f"Before {name}", self.text(module))
        is_chosen = args.mlir_print_ir_after_all or name in args.mlir_print_ir_after
        if args.mlir_print_ir_after_change or args.mlir_print_ir_after_failure:
            is_chosen = is_chosen or not args.mlir_print_ir_after
        before = self.text(module) if is_chosen and args.mlir_print_ir_after_change else None
        counts = _count_ops(module) if args.mlir_pass_statistics else None
        start = time.perf_counter()
        try:
            yield
        except KernelError:
            if is_chosen:  # a pass that stops half way may leave ops that their own printers cannot take
                _dump(f"After {name} Failed", print_module(module, locations=args.print_debuginfo, generic=True))
            raise
        if args.time_passes:
            print(f"Pass {name} took {time.perf_counter() - start:.4f} seconds", file=sys.stderr)
        if is_chosen and not args.mlir_print_ir_after_failure and (after := self.text(module)) != before:
            _dump(f"After {name}", after)
        if counts is not None:
            _print_statistics(name, counts, _count_ops(module))

    @contextmanager
    def dumping_if_named(self, name: str, module: ModuleOp) -> Iterator[None]:
        """Dump the IR around a pipeline whose stages are observed one by one, if the flags name the pipeline."""
        if name in self._args.mlir_print_ir_before:
            _dump(f"Before {name}", self.text(module))
        yield
        if name in self._args.mlir_print_ir_after:
            _dump(f"After {name}", self.text(module))

    def text(self, module: ModuleOp) -> str:
        return print_module(module, locations=self._args.print_debuginfo, generic=self._args.print_op_generic)


def _dump(title: str, text: str) -> None:
    print(f"// -----// IR Dump {title} //----- //\n{text}", file=sys.stderr)


def _count_ops(module: ModuleOp) -> Counter[str]:
    return Counter(op.name for op in module.walk() if op is not module)


def _print_statistics(name: str, before: Counter[str], after: Counter[str]) -> None:
    changes = [f"  {after[op] - before[op]:+6} {op}" for op in sorted(before | after) if after[op] != before[op]]
    print(f"{name}: {before.total()} -> {after.total()} ops", *changes, sep="\n", file=sys.stderr)
