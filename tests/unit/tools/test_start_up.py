"""What `pypto-run` loads early or late, to start quickly, must not show in a script."""

import pytest
from xdsl.dialects.builtin import IntAttr

from pypto_ir.dialects.declaration import DeclaredOp, declare, index


def test_a_script_can_still_set_up_numpy_before_it_loads(tool, tmp_path):
    (tmp_path / "first.py").write_text(
        "import sys\nprint(sorted({'numpy', 'llvmlite', 'torch'} & sys.modules.keys()))\n"
    )
    assert tool("run", "first.py").stdout == "[]\n"


def test_a_scripts_cycles_are_collected_at_exit(tool, tmp_path):
    (tmp_path / "cycle.py").write_text(
        "class Last:\n    def __del__(self, say=print):\n        say('finalised', flush=True)\n"
        "last = Last()\nlast.itself = last\n"
        "import pypto_pro.language\n"
    )
    assert tool("run", "cycle.py").stdout == "finalised\n"


def write_property(op):
    op.count_attr = IntAttr(4)
    return op.properties["count"] == IntAttr(4)


@pytest.mark.parametrize(
    "first_use",
    [
        lambda op: op.count_attr == IntAttr(3),
        lambda op: not op.dynamic_count,
        lambda op: not list(type(op).traits),
        lambda op: list(op.get_irdl_definition().properties) == ["count"],
        write_property,
    ],
)
def test_any_use_of_an_op_makes_its_definition(first_use):
    @declare
    class CountOp(DeclaredOp):
        name = "test.count"
        count = index()

    assert first_use(CountOp.create(properties={"count": IntAttr(3)}))
