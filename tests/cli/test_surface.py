"""What the command offers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import moorage
from moorage.cli import app
from moorage.compat import scheduler_plugins_flags
from moorage.compat.gardener import flags as gardener
from moorage.compat.katalyst import flags as katalyst
from moorage.compat.kube_scheduler import flags as kube_scheduler
from moorage.compat.volcano import flags as volcano

PINNED = Path(__file__).with_name("commands.txt")
DROP_INS = {
    "kube-scheduler": kube_scheduler.FLAGS,
    "volcano-scheduler": volcano.FLAGS,
    "scheduler-plugins-controller": scheduler_plugins_flags.FLAGS,
    "gardener-scheduler": gardener.FLAGS,
    "katalyst-controller": katalyst.FLAGS,
}
# Prints each command whose help is wrong, or after which something heavy has been imported.
ASK_FOR_HELP = """
import sys
from typer.testing import CliRunner
from moorage.cli import app

for command in sys.argv[1:]:
    result = CliRunner().invoke(app, [*command.split()[1:], "--help"], prog_name="moorage")
    heavy = {"numpy", "aiohttp", "moorage.engine"} & set(sys.modules)
    if heavy or result.exit_code or f"Usage: {command} " not in result.output:
        print(command, heavy, result.output)
"""


def surface(command=None, path="moorage"):
    """Each command with its arguments, flags and their choices, as pairs."""
    command = command or typer.main.get_command(app)
    yield path, ""
    for each in command.params:
        offers = each.shell_complete(typer.Context(command), "")
        choices = "|".join(filter(None, (offer.value for offer in offers)))
        for name in (*each.opts, *each.secondary_opts):
            yield path, f"{name} {choices}".strip() if name.startswith("-") else f"<{name}>"
    for flag in DROP_INS.get(command.name, ()):
        yield from ((path, each) for each in (f"--{flag.name}", f"-{flag.short}") if each != "-")
    for name, inner in getattr(command, "commands", {}).items():
        yield from surface(inner, f"{path} {name}")


def output_of(*arguments):
    result = CliRunner().invoke(app, arguments, env={"COLUMNS": "200"}, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_the_commands_and_flags_are_those_that_are_promised():
    """Add a line to the file for a new one. Never remove one."""
    offered = sorted(" ".join(pair).strip() for pair in surface())
    assert offered == sorted(PINNED.read_text().splitlines())


def test_version():
    assert output_of("--version") == f"moorage {moorage.__version__}\n"


def test_every_command_has_help_that_does_not_wait_for_the_engine():
    commands = [path for path, flag in surface() if not flag]
    command = [sys.executable, "-c", ASK_FOR_HELP, *commands]
    plain = os.environ | {"_TYPER_FORCE_DISABLE_TERMINAL": "1", "COLUMNS": "100"}
    assert subprocess.check_output(command, text=True, env=plain) == ""


def print_crds(stdout):
    command = [sys.executable, "-m", "moorage", "crds"]
    result = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    return result.returncode, result.stderr


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert print_crds(pipe) == (1, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_gets_one_message():
    with open("/dev/full", "wb") as full:
        outcome = print_crds(full)
    assert outcome == (1, "moorage: cannot write the output: the disk is full; make room\n")
