"""Whole elements of a struct array, and who may change them."""

import numpy as np
import pytest
from support.sources import define

from pypto_ir import KernelError


def run(statement, in_function="pass"):
    """The fields of the second element."""
    kernel = define(f"""
        @pl.vector_function
        def function(s):
            {in_function}

        @pl.jit
        def kernel(out: pl.Tensor[[3], pl.DT_INT32], n: pl.DT_INT32):
            s = pl.struct_array(3, "S", a=0, b=[0, 0])
            s[0].a, s[0].b = 5, [6, 7]
            with pl.section_vector():
                function(s)
                {statement}
                out[0], out[1], out[2] = s[1].a, s[1].b[0], s[1].b[1]
    """)["kernel"]
    kernel(out := np.zeros(3, np.int32), 1)
    return out.tolist()


def test_assigning_an_element_copies_its_fields():
    assert run("s[n] = s[0]; s[0].a = 9") == [5, 6, 7]
    assert run("s[-2] = pl.struct('S', a=n, b=[2, 3])") == [1, 2, 3]


def test_a_field_that_the_array_lacks_draws_a_remark(capsys):
    assert run("s[n] = pl.struct('T', a=n, b=[2, 3], c=4)") == [1, 2, 3]
    assert ":12: remark: the array's structs have no field `c`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("statement", "in_function", "cause"),
    [
        ("s[n] = 3", "pass", "cannot become 3"),
        ("s[n] = pl.struct('T', a=1)", "pass", "no field `b`"),
        ("pass", "s[0].a += 1", "cannot change a struct"),
    ],
)
def test_refusals(statement, in_function, cause):
    with pytest.raises(KernelError, match=cause):
        run(statement, in_function)
