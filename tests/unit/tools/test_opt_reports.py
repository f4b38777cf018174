"""The flags that `pypto-opt` shares with `mlir-opt`: expected diagnostics, IR dumps, statistics and plug-ins."""

import re
import shutil

import numpy as np
import pytest
from support.repository import EXAMPLES

from pypto_ir import KernelError
from pypto_ir.tools.optimizer import Optimizer

WRONG = "pipe.mutex_lock ALL, [0]"
NESTED = "system.kernel @k() {\nsystem.section cube {\nsystem.section vector { // HERE\n}\n}\n}"


def verify(tmp_path, text, *flags):
    (path := tmp_path / "in.mlir").write_text(text)
    Optimizer([str(path), "--verify-diagnostics", "--split-input-file", *flags]).run()


@pytest.mark.parametrize(
    "text",
    [
        WRONG + " // expected-error {{run on ALL}}",
        "// expected-error@+2 {{}}\n\n" + WRONG,
        WRONG + "\n// expected-error @-1 {{run on ALL}}",
        WRONG + "\n// expected-error @above {{run on ALL}}",
        "// -----\n// expected-error-re @below {{{{pipe.[a-z]{5}}}_lock cannot {{run|walk}} on}}\n" + WRONG,
        NESTED.replace("HERE", "expected-warning {{no core runs a vector section}}"),
    ],
)
def test_an_expected_diagnostic_passes(tmp_path, capsys, text):
    verify(tmp_path, text, "-p", "legalize-kernel")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "errors"),
    [
        ("// expected-error @+1 {{never}}\nsystem.kernel @k() {}", ['1: error: expected error "never" was not']),
        (WRONG + " // expected-error {{run . ALL}}", ["1: error: unexpected error: ", "was not produced"]),
        (WRONG + " // expected-warning {{ALL}}", ["unexpected error", 'expected warning "ALL" was not']),
        ("// expected-error {{ALL}}\n" + WRONG, ["2: error: unexpected error", "1: error: expected error"]),
        (WRONG + " // expected-error {{ALL}}\n// -----\n" + WRONG, ["3: error: unexpected error"]),
        (WRONG + " // expected-error {{ALL}}\n// expected-error @-1 {{ALL}}", ["2: error: expected error"]),
        (WRONG + " // expected-error {ALL}", ["unexpected error"]),
        (WRONG + " // expected-error-re {{{{(}}}}", ["regular expression is not valid"]),
        (NESTED + " // expected-remark {{}}", ["3: error: unexpected warning", "was not produced"]),
    ],
)
def test_a_mismatch_fails_and_writes_nothing(tmp_path, text, errors):
    with pytest.raises(KernelError) as raised:
        verify(tmp_path, text, "-p", "legalize-kernel", "-o", str(tmp_path / "out.mlir"))
    assert all(words in str(finding) for words, finding in zip(errors, raised.value.findings, strict=True))
    assert not (tmp_path / "out.mlir").exists()


def lower(scale_ir, capsys, *flags, pipeline="lower-kernel"):
    Optimizer([str(scale_ir), "--sync", "complete", "-p", pipeline, *flags]).run()
    return capsys.readouterr()


def dumps(text):
    return re.findall(r"// -----// IR Dump (.*) //----- //\nbuiltin.module", text)


def test_dumps(scale_ir, capsys):
    changing = ["legalize-kernel", "split-sections", "insert-sync", "assign-event-ids", "convert-to-interp"]
    assert dumps(lower(scale_ir, capsys, "--mlir-print-ir-after-change").err) == [f"After {it}" for it in changing]
    flags = ["--mlir-print-ir-before=insert-sync", "--mlir-print-ir-after=multi-buffer,lower-kernel"]
    printed = lower(scale_ir, capsys, *flags)
    assert dumps(printed.err) == ["After multi-buffer", "Before insert-sync", "After lower-kernel"]
    assert printed.out == lower(scale_ir, capsys).out
    with pytest.raises(KernelError):
        lower(scale_ir, capsys, "--mlir-print-ir-after-failure", pipeline="legalize-kernel,insert-sync")
    assert re.findall("IR Dump (.*) //-", capsys.readouterr().err) == ["After insert-sync Failed"]


def test_statistics(scale_ir, capsys):
    # A flag from the load to the add, and one from the add to the store.
    lines = lower(scale_ir, capsys, "--mlir-pass-statistics").err.partition("insert-sync:")[2]
    assert re.search(r"\+2 pipe.sync_dst\n +\+2 pipe.sync_src\n", lines.partition("insert-dcci:")[0])


def test_stopping_after_a_stage(scale_ir, capsys):
    whole = lower(scale_ir, capsys).out
    part = lower(scale_ir, capsys, pipeline="lower-kernel{stop-after=split-sections}").out
    assert "system.core vector" in part and "pipe.sync_src" not in part
    scale_ir.write_text(part)
    assert lower(scale_ir, capsys).out == whole
    with pytest.raises(SystemExit):
        lower(scale_ir, capsys, pipeline="lower-kernel{stop-after=sync}")
    assert "no stage `sync`; use one of legalize-kernel" in capsys.readouterr().err


def test_pypto_run_loads_a_dialect_from_a_file(tool, tmp_path):
    from examples.embedding.foreign_op import KERNEL

    shutil.copy(EXAMPLES / "embedding/foreign_op.py", tmp_path)
    (tmp_path / "scan.mlir").write_text(KERNEL)
    np.save(tmp_path / "x.npy", np.ones((64, 128), np.float32))
    flags = ["--sync=complete", "--load-dialect-plugin=foreign_op.py", "--arg", "x=x.npy", "--save", "y=y.npy"]
    result = tool("run", "scan.mlir", *flags)
    assert result.returncode == 0, result.stderr
    assert (np.load(tmp_path / "y.npy") == np.arange(128, 0, -1)).all()


def test_a_plug_in_that_offers_nothing_is_refused(tool, tmp_path):
    (tmp_path / "idle.py").write_text("from xdsl.passes import ModulePass\n")
    result = tool("opt", "--load-pass-plugin=idle.py", input="")
    assert result.returncode == 1 and result.stderr.startswith("idle.py: error: this plug-in offers nothing")
