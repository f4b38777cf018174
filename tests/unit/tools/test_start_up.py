"""What `pypto-run` loads early or late, to start quickly, must not show in a script."""

import pytest
from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import traits_def
from xdsl.traits import Pure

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


@pytest.mark.parametrize(
    "first_use",
    [
        lambda kind: kind(3).count == 3,
        lambda kind: kind.create(properties={"count": IntAttr(3)}).count_attr == IntAttr(3),
        lambda kind: kind.has_trait(Pure),
        lambda kind: list(kind.get_irdl_definition().properties) == ["count"],
    ],
)
def test_any_use_of_an_op_makes_its_definition(first_use):
    @declare
    class CountOp(DeclaredOp):
        name = "test.count"
        traits = traits_def(Pure())
        count = index()

    assert first_use(CountOp)
