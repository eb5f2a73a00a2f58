"""The Python names that are promised, with their members and signatures."""

import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import moorage
from moorage import policy
from moorage.controllers.custom.client import BlockingClient
from moorage.custom.viewing import NodesView, NodeView
from moorage.testing import fixtures

PACKAGE = Path(moorage.__file__).parent
PINNED = Path(__file__).with_name("public_api.txt")
INTERNAL = PACKAGE / "engine/__init__.py"  # its `__all__` is only for moorage's other packages
PROTOCOL_METHODS = ("__len__", "__enter__", "__exit__")


def public_modules():
    for path in sorted(PACKAGE.rglob("*.py")):
        if path != INTERNAL and "\n__all__ = " in path.read_text():
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            yield importlib.import_module(name.removesuffix(".__init__"))


def members(cls):
    return sorted(name for name in vars(cls) if name[0] != "_" or name in PROTOCOL_METHODS)


def describe(name, thing):
    if inspect.isclass(thing):
        made_by = inspect.signature(thing) if dataclasses.is_dataclass(thing) else ""
        yield f"class {name}{made_by}"
        if not made_by:
            for field, kind in inspect.get_annotations(thing).items():
                yield f"{name}.{field}: {kind.__name__}"
        for member in members(thing):
            yield from describe(f"{name}.{member}", vars(thing)[member])
    elif isinstance(thing, property):
        yield f"{name}: {inspect.signature(thing.fget).return_annotation}"
    elif callable(thing):
        yield f"{name}{inspect.signature(thing)}"
    else:
        yield f"{name}: {type(thing).__name__}"


def public_api():
    lines = []
    for module in public_modules():
        for name in module.__all__:
            lines += describe(f"{module.__name__}.{name}", getattr(module, name))
    for name, thing in vars(fixtures).items():
        if type(thing).__module__.startswith("_pytest") and name[0] != "_":
            lines.append(f"fixture {fixtures.__name__}.{name}")
    return [in_any_python(line) for line in lines]


def in_any_python(line):
    line = re.sub(r"\b(typing|collections\.abc|builtins)\.|~", "", line)
    line = re.sub(r"Optional\[(\w+|Literal\[.*?\])\]", r"\1 | None", line)
    return re.sub(r"<object object at \w+>", "...", line)


def test_the_names_and_signatures_are_those_that_are_promised():
    """Add to the file for something new. Never change or remove what callers can rely on."""
    assert public_api() == PINNED.read_text().splitlines()


def test_no_signature_names_a_private_type():
    public = {name for module in public_modules() for name in module.__all__}
    signatures = (re.sub(r"^(class |fixture )?[\w.]+", "", line) for line in public_api())
    named = {name for each in signatures for name in re.findall(r"moorage[\w.]*\.(\w+)", each)}
    assert named
    assert named <= public


@pytest.mark.parametrize(
    ("given", "promised"),
    [(NodeView, policy.Node), (NodesView, policy.Nodes), (BlockingClient, policy.Client)],
)
def test_what_a_hook_is_given_offers_what_is_promised_and_no_more(given, promised):
    assert set(members(given)) - {"__enter__", "__exit__"} == set(members(promised))


def test_only_the_fixture_needs_pytest():
    script = "import sys, moorage.testing; print('pytest' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
