"""`install` changes the whole process, so each of these tests starts one."""

import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="torch is not installed")


def python(source: str, *arguments: str) -> str:
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_upstream_names_resolve_without_torch():
    output = python("""
        import importlib.util, sys
        import pypto_ir, pypto_ir.compat, pypto_ir.language

        assert importlib.util.find_spec("pypto_pro") is None
        pypto_ir.compat.install()
        finders = list(sys.meta_path)
        pypto_ir.compat.install()
        assert sys.meta_path == finders

        import pypto, pypto_pro
        assert pypto_pro.runtime.platform.get_platform_info().soc_version == "DAV_3510"
        import pypto_pro.language as pl
        from pypto_pro._errors import InvalidShape
        from pypto_pro.language import Tensor, jit
        from pypto_pro.language.parser.diagnostics._exceptions import ParserSyntaxError, ParserTypeError
        from pypto_pro.runtime.opc.pypto_compile import generate_binary_headers
        from pypto_pro.runtime.platform import get_platform_info
        from pypto_pro.runtime.tilingkey import TilingKeyField

        assert pl is pypto_ir.language and pl.__name__ == "pypto_ir.language" and jit is pl.jit
        assert TilingKeyField(bits=1, values=[0, 1]).values == (0, 1)
        assert pypto.options(pass_options={})(len) is len
        with pypto_ir.options(cores=4):
            assert (get_platform_info().core_num, get_platform_info().vector_core_num) == (4, 8)
        for error in (InvalidShape, ParserSyntaxError, ParserTypeError):
            try:
                Tensor[[0], pl.DT_FP16]
            except error:
                print("caught")
        for attempt in ("generate_binary_headers(None)", "pypto.frontend", "import pypto_pro.language.kernel"):
            try:
                exec(attempt)
            except (pypto_ir.KernelError, ImportError) as error:
                print(error)
        assert "torch" not in sys.modules
    """)
    assert output.count("caught") == 3
    assert "`generate_binary_headers` is not supported" in output
    assert "`pypto.frontend` is not supported" in output
    assert "does not provide the module 'pypto_pro.language.kernel'" in output


def test_a_real_installation_that_is_already_imported_is_reported(monkeypatch):
    from pypto_ir import KernelError
    from pypto_ir.compat import imports

    monkeypatch.setattr(sys, "meta_path", [finder for finder in sys.meta_path if finder is not imports._FINDER])
    monkeypatch.setitem(sys.modules, "pypto", sys)
    with pytest.raises(KernelError, match="another `pypto` is already imported"):
        imports.install()


@needs_torch
def test_a_suite_written_for_the_device():
    source = "import sys, pytest, pypto_ir.compat; pypto_ir.compat.install(); sys.exit(pytest.main(sys.argv[1:]))"
    assert " passed" in python(source, "-q", "-p", "no:cacheprovider", str(Path(__file__).with_name("device_suite.py")))


@needs_torch
def test_torch_imported_first():
    source = "import torch, pypto_ir.compat; pypto_ir.compat.install(); print(torch.ones(1, device='npu:0').device)"
    assert python(source) == "npu:0\n"
