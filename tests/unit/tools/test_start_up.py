"""What `pypto-run` loads early or late, to start quickly, must not show in a script."""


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
