import pytest

from moorage.runtime import logs


@pytest.fixture(autouse=True)
def _keep_the_log(monkeypatch):
    """Or later tests would log to a stream that `CliRunner` has closed."""
    monkeypatch.setattr(logs, "configure", lambda settings: None)
