"""A Python script as the input of an xDSL tool."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from pypto_ir.configuration import options
from pypto_ir.settings import Settings
from pypto_ir.tools.kernels import configure_kernels
from pypto_ir.tools.scripts import compile_script


@dataclass(frozen=True)
class PythonFrontend(Frontend):
    """Import a script and give the IR of its kernels. The options are those of `pypto-opt`."""

    name = "py"

    kernel: str | None = None
    arch: str | None = None
    sync: str | None = None

    def __post_init__(self) -> None:
        Settings(arch=self.arch or Settings.arch, sync=self.sync or Settings.sync)  # refuses a wrong value

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        settings = {name: value for name, value in (("arch", self.arch), ("sync", self.sync)) if value}
        with options(trace=None, report=None, **settings):
            module = compile_script(input_name, input.read(), self.kernel)
        configure_kernels(module, settings)
        return module
