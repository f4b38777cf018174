"""What a launch reports about a value-style program, and the nearest program that is right."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.value_programs import PLATFORMS, config, define, run_strictly, scoped, uniform

from pypto_ir import KernelError
from pypto_ir.diagnostics import collect_remarks
from pypto_ir.diagnostics.findings import invalid
from pypto_ir.dialects.rules import Rule
from pypto_ir.dialects.tile.elementwise import NegOp
from pypto_ir.passes.multi_buffer import MultiBufferPass
from pypto_ir.sim.report import record_launches

X = uniform(8, 32)


def findings_of(main, *arguments, ranks=1):
    with record_launches() as reports:
        main(*arguments, config=config(ranks=ranks))
    return [(it.kind, it.severity) for report in reports for it in report.findings]


@dataclass(frozen=True)
class Broken(Rule):
    def violation(self, op, target):
        return "a rule is broken; keep it"

    def describe(self):
        return "No call keeps this rule."


NEGATE = """
@pl.jit
def device(x, out):
    with pl.at(level=pl.Level.CORE_GROUP):
        out[:] = -x[:, :]
"""
ON_RANKS = """
@pl.jit.host
def main(x, out):
    for r in pl.range(2):
        device(x[r], out[r], device=r)
"""


@pytest.mark.parametrize("ranks", [1, 2])
def test_each_launch_reports_a_warning_from_compiling(ranks, monkeypatch):
    monkeypatch.setattr(NegOp, "RULES", [Broken(warns=True)])
    main, x = (define(NEGATE + "main = device"), X) if ranks == 1 else (define(NEGATE + ON_RANKS), np.stack([X, X]))
    for _ in range(2):
        assert findings_of(main, x, x.copy(), ranks=ranks) == [("invalid", "warning")]
    with pytest.raises(KernelError, match="a rule is broken"):
        run_strictly(main, x, x.copy(), ranks=ranks)


@pytest.mark.parametrize(("direction", "found"), [("pl.Out[pl.Tensor]", []), ("pl.Tensor", [("race", "warning")])])
def test_a_kernel_that_writes_an_input_is_not_waited_for(direction, found):
    main = define(f"""
@pl.jit.incore
def double(x: pl.Tensor, y: {direction}):
    y[:] = x[:, :] * 2.0

@pl.jit
def main(x, out):
    between = pl.create_tensor([8, 32], pl.FP32)
    double(x, between)
    double(between, out)
""")
    assert findings_of(main, X, X.copy()) == found


@pytest.mark.parametrize(("deps", "found"), [("[first]", []), ("[]", [("race", "warning")])])
def test_a_tensor_with_manual_dep_needs_deps(deps, found):
    main = define(f"""
@pl.jit
def main(x, out):
    between = pl.create_tensor([8, 32], pl.FP32, manual_dep=True)
    with pl.at(level=pl.Level.CORE_GROUP) as first:
        between[:] = x[:, :] * 2.0
    with pl.at(level=pl.Level.CORE_GROUP, deps={deps}):
        out[:] = between[:, :] * 2.0
""")
    assert findings_of(main, X, X.copy()) == found


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("out[:] = out[:, :] + 1.0", [("uninitialised", "warning")]),
        ("out[:] = x[:, :]\nout[:] = out[:, :] + 1.0", []),
        ("t = x[:, :]\nfor i in pl.range(2):\n    if i:\n        t = out[:, :]\n    out[:] = t + 1.0", []),
    ],
)
def test_an_out_tensor_is_read_only_after_it_is_written(body, found):
    assert findings_of(scoped(body), X, X, X.copy()) == found


def test_a_created_tensor_starts_as_poison():
    main = define("""
@pl.jit
def main(out):
    fresh = pl.create_tensor([8, 32], pl.FP32)
    with pl.at(level=pl.Level.CORE_GROUP):
        out[:] = fresh[:, :]
""")
    run_strictly(main, out := X.copy())
    assert np.isnan(out).all()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_reshape_checks_run_time_valid_columns(platform):
    main = define("""
@pl.jit
def main(x, out, cols: pl.Scalar[pl.INDEX]):
    with pl.at(level=pl.Level.CORE_GROUP):
        out[:] = pl.reshape(pl.load(x, [0, 0], [8, 32], valid_shape=[8, cols]), [4, 64])
""")
    run_strictly(main, X, out := np.zeros((4, 64), np.float32), 32, platform=platform)
    np.testing.assert_array_equal(out, X.reshape(4, 64))
    with pytest.raises(KernelError, match="form no box in rows of 64"):
        run_strictly(main, X, out, 16, platform=platform)


@pytest.mark.parametrize(("scale", "findings"), [(1e5, [("unsettled", "warning")]), (2.0, [])])
def test_a_float_that_overflows_without_saturation_is_unsettled(scale, findings):
    main = scoped(f"out[:] = pl.cast(x * {scale}, pl.FP16, saturation_mode='off')")
    assert findings_of(main, X, X, np.zeros(X.shape, np.float16)) == findings


@pytest.mark.parametrize(("cols", "fits"), [(128, True), (96, False)])
def test_a_cast_narrows_in_place_only_if_its_rows_are_whole_repeats(cols, fits):
    x = uniform(36864 // cols, cols)  # 144 KiB, which leaves no room for a result beside it
    main, out = scoped("out[:] = pl.cast(x, pl.FP16, 'rint')"), np.zeros(x.shape, np.float16)
    if fits:
        run_strictly(main, x, X, out)
        np.testing.assert_array_equal(out, x.astype(np.float16))
    else:
        with pytest.raises(KernelError, match="exceeds platform limit"):
            run_strictly(main, x, X, out)


def doubled_in_a_pipeline(monkeypatch, error):
    def apply(self, ctx, module):
        if module.ops.first.setting("multi_buffer") > 1:
            raise error

    monkeypatch.setattr(MultiBufferPass, "apply", apply)
    main, out = scoped("for i in pl.pipeline(8, stage=2):\n    out[i : i + 1] = x[i : i + 1] * 2.0"), np.zeros_like(X)
    run_strictly(main, X, X, out)
    return out


def test_a_pipeline_that_is_refused_runs_with_one_buffer_and_says_why(monkeypatch):
    with collect_remarks() as remarks:
        np.testing.assert_array_equal(doubled_in_a_pipeline(monkeypatch, invalid("no ids are left")), X * 2)
    (said,) = remarks
    assert "runs as `pl.range`" in said.message and "no ids are left" in said.message


def test_a_pipeline_hides_no_internal_error(monkeypatch):
    with pytest.raises(ZeroDivisionError):
        doubled_in_a_pipeline(monkeypatch, ZeroDivisionError())
