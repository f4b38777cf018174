import pytest
from support.sync_cases import leave_no_mutexes


@pytest.fixture
def only_flags(monkeypatch):
    leave_no_mutexes(monkeypatch)


@pytest.fixture(params=["mutexes", "flags"])
def either_means(request, monkeypatch):
    if request.param == "flags":
        leave_no_mutexes(monkeypatch)
