import pytest
from support.repository import BENCHMARKS, load_script

from pypto_ir.diagnostics import collect_remarks

quality = load_script(BENCHMARKS / "sync_quality.py")


@pytest.mark.parametrize("name", quality.CASES)
def test_placed_sync_is_as_fast_as_an_experts(name):
    with collect_remarks() as remarks:
        assert quality.cycles(name, "replace") <= quality.LIMIT * quality.cycles(name, "keep")
    assert not remarks


@pytest.mark.parametrize("with_flags", [False, True])
def test_attention_with_a_queue_of_tasks_is_replaced_whole(with_flags, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    attention = load_script(BENCHMARKS / "task_attention.py")
    with collect_remarks() as remarks:
        by_hand, replaced = (attention.cycles(with_flags, sync, length=400, blocks=1) for sync in ("keep", "replace"))
    assert replaced <= attention.LIMIT * by_hand and not remarks
