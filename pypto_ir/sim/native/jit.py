"""LLVM IR to machine code for this host."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm

_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)


class Processor(NamedTuple):
    """What to generate code for. The default is the least that the host's architecture guarantees."""

    name: str = ""
    features: str = ""

    @property
    def has_half(self) -> bool:
        """Whether it converts fp16 in hardware. Elsewhere LLVM would call a library that the process may lack."""
        return "+f16c" in self.features or llvm.get_process_triple().startswith(("aarch64", "arm64"))


@cache
def host() -> Processor:
    try:
        return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    except RuntimeError:
        return Processor()


class MachineCode(NamedTuple):
    run: Callable[[int, int, int, int, int], None]
    engine: Any
    """Owns the code."""


@cache
def compile_module(text: str, processor: Processor) -> MachineCode:
    """The text holds no names or lines, so functions of equal structure are compiled once."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=processor.name, features=processor.features, opt=2, jit=True)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    # Each op is already four or more host vectors wide; unrolling would only lengthen the compilation.
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return MachineCode(_SIGNATURE(engine.get_function_address("run")), engine)
