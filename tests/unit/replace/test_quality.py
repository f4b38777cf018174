import pytest
from support.repository import BENCHMARKS, load_script

from pypto_ir.diagnostics import collect_remarks

quality = load_script(BENCHMARKS / "sync_quality.py")


@pytest.mark.parametrize("name", quality.CASES)
def test_placed_sync_is_as_fast_as_an_experts(name):
    with collect_remarks() as remarks:
        assert quality.cycles(name, "replace") <= quality.LIMIT * quality.cycles(name, "keep")
    assert not remarks
