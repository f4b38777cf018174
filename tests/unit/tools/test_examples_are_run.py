"""An example that no test runs would rot unseen."""

from support.repository import EXAMPLES, TESTS

RUN_BY_UNIT_TESTS = {
    "hello_rank.py": "values/test_value_levels.py",
    "embedding/foreign_op.py": "embedding/test_examples.py",
    "embedding/linalg_compiler.py": "embedding/test_examples.py",
}


def is_run(example):
    name = example.relative_to(EXAMPLES).as_posix()
    if name in RUN_BY_UNIT_TESTS:
        return example.stem in (TESTS / "unit" / RUN_BY_UNIT_TESTS[name]).read_text("utf-8")
    test = TESTS / "lit" / "run" / f"{example.stem}.test"
    return test.exists() and f"%examples/{name}" in test.read_text("utf-8")


def test_a_test_runs_each_example():
    examples = sorted(EXAMPLES.rglob("*.py"))
    assert examples
    assert [example.name for example in examples if not is_run(example)] == []
