import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from pypto_ir.diagnostics import collect_remarks

quality = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "sync_quality.py")))


@pytest.mark.parametrize("name", quality.CASES)
def test_placed_sync_is_as_fast_as_an_experts(name):
    with collect_remarks() as remarks:
        assert quality.cycles(name, "replace") <= quality.LIMIT * quality.cycles(name, "keep")
    assert not remarks
