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


@pytest.mark.parametrize(
    ("statement", "in_function", "cause"),
    [
        ("s[n] = 3", "pass", "cannot become 3"),
        ("s[n] = pl.struct('T', a=1)", "pass", "no field `b`"),
        ("s[n] = pl.struct('T', a=n, b=[2, 3], c=4)", "pass", "no field `c`"),
        ("pass", "s[0].a += 1", "cannot change a struct"),
    ],
)
def test_refusals(statement, in_function, cause):
    with pytest.raises(KernelError, match=cause):
        run(statement, in_function)


@pytest.mark.parametrize(
    ("statement", "warns"),
    [
        ("t = s[0]\nif n > 0:\n    t = s[1]\nt.a = 4", True),
        ("t = s[0]\nfor i in pl.range(n):\n    t.a = 4\n    t = s[i + 1]", True),
        ("t = s[0]\nif n > 0:\n    t = s[1]\nout[0] = t.a", False),
        ("t = s[n]\nif n > 0:\n    t.a = 4", False),
        ("for i in pl.range(n):\n    t = s[i]\n    t.a = 4", False),
    ],
)
def test_a_write_that_tells_a_merged_struct_from_a_copy_is_unsettled(capsys, statement, warns):
    run(statement.replace("\n", "\n" + " " * 16))
    assert ("warning: unsettled: this writes a struct" in capsys.readouterr().err) == warns
