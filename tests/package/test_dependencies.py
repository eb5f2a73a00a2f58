import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())


@pytest.mark.parametrize(
    ("implementation", "python", "system", "machine", "has_wheel"),
    [
        ("CPython", "3.11", "linux", "x86_64", True),
        ("CPython", "3.14", "linux", "aarch64", True),
        ("CPython", "3.13", "darwin", "arm64", True),
        ("CPython", "3.13", "win32", "AMD64", True),
        ("CPython", "3.15", "linux", "x86_64", False),
        ("CPython", "3.13", "linux", "s390x", False),
        ("CPython", "3.13", "freebsd14", "x86_64", False),
        ("CPython", "3.13", "win32", "ARM64", False),
        ("PyPy", "3.11", "linux", "x86_64", False),
    ],
)
def test_cel_is_required_where_it_has_a_wheel(implementation, python, system, machine, has_wheel):
    required = map(Requirement, PROJECT["project"]["dependencies"])
    [cel] = [each for each in required if each.name == "cel-expr-python"]
    platform = {
        "platform_python_implementation": implementation,
        "python_version": python,
        "sys_platform": system,
        "platform_machine": machine,
    }
    assert cel.marker.evaluate(platform) == has_wheel
