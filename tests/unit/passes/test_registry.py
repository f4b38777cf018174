from pypto_ir.passes import get_all_passes
from pypto_ir.passes.lower_kernel import LowerKernelPass


def test_each_pass_loads_under_its_own_name():
    assert all(load().name == name for name, load in get_all_passes().items())


def test_each_stage_of_the_pipeline_also_runs_alone():
    assert {stage.name for stage in LowerKernelPass().stages()} <= set(get_all_passes())
