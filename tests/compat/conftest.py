import pytest


@pytest.fixture(autouse=True)
def _outside_any_pod(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
