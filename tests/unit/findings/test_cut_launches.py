"""A launch with more blocks than cores is cut, which is right only for a kernel that asks how many run."""

from support.findings import Launch

BY_INDEX = "pl.setval(out, pl.get_block_idx() * 64, 1.0)"
STRIDED = "for row in pl.range(pl.get_block_idx(), 5, pl.get_block_num()):\n    pl.setval(out, row * 64, 1.0)"


def test_blocks_that_never_run_are_an_error():
    launch = Launch(vector=BY_INDEX, blocks=5, cores=2)
    assert launch.error is not None
    assert [(it.kind, it.message.split(",")[0]) for it in launch.findings] == [("invalid", "block_dim is 5")]


def test_a_launch_that_fits_or_a_kernel_that_adapts_is_clean():
    for body, blocks in ((BY_INDEX, 4), (STRIDED, 5)):
        launch = Launch(vector=body, blocks=blocks, cores=2)
        assert (launch.found, launch.out.sum()) == ([], blocks)
