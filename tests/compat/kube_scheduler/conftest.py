import pytest

from tests.compat.kube_scheduler.inputs import file_flag, translated


@pytest.fixture
def load(tmp_path):
    """Translates a command line, in which a dict stands for the flag that names such a file."""
    return lambda *arguments: translated(
        *(file_flag(each, tmp_path) if isinstance(each, dict) else each for each in arguments)
    )
