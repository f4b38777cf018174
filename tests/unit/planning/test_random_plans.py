"""Random kernels with no addresses, in tight memory on both targets, against their sequential NumPy twins."""

import pytest
from support.random_kernels.planned import planned_kernel


@pytest.mark.parametrize("seed", range(36))
def test_values_are_right_and_nothing_is_found(seed):
    kernel, module = planned_kernel(seed)
    kernel.assert_right(kernel.compile(module=module), cases=2)
