"""A seeded part of what benchmarks/random_values.py runs."""

import pytest
from support.random_values import random_program


@pytest.mark.parametrize("seed", range(16))
def test_a_random_program_matches_its_twin(seed):
    random_program(seed).assert_right()
