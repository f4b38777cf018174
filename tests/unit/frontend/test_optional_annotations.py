"""A tensor or a pointer may be annotated as optional."""

import numpy as np
import pytest
from support.sources import define


@pytest.mark.parametrize("form", ["{} | None", "None | {}"])
@pytest.mark.parametrize("kind", ["pl.Tensor[[1], pl.DT_INT32]", "pl.Ptr[pl.DT_INT32]"])
def test_none_may_stand_on_either_side(kind, form):
    kernel = define(f"""
        @pl.jit
        def kernel(x: {form.format(kind)}, out: pl.Tensor[[1], pl.DT_INT32]):
            out[0] = 1 if x is None else 2
    """)["kernel"]
    for given, expected in ((None, 1), (np.zeros(1, np.int32), 2)):
        kernel(given, out := np.zeros(1, np.int32))
        assert out[0] == expected
