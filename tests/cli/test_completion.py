"""Completion: what each shell is told, and its own script where that shell is installed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from moorage.cli import app

SHELLS = ("bash", "zsh", "fish")
LINE = "moorage doctor --co"
# Each loads the script that moorage prints for the shell that called it, and completes LINE.
IN_THE_SHELL = {
    "bash": """
        eval "$(moorage --show-completion; true)"
        COMP_WORDS=($LINE) COMP_CWORD=2
        _moorage_completion moorage
        echo "${COMPREPLY[@]}"
    """,
    "zsh": """
        compdef() { complete=$1 }; _arguments() { print -r -- $@ }  # these need a terminal
        eval "$(moorage --show-completion; true)"
        words=(${=LINE}) CURRENT=3
        $complete
    """,
    "fish": """
        moorage --show-completion | source
        complete --do-complete $LINE
    """,
}


def answer(shell, line):
    variables = {
        "_MOORAGE_COMPLETE": f"complete_{shell}",
        "COMP_WORDS": line,
        "COMP_CWORD": str(line.count(" ")),
        "_TYPER_COMPLETE_ARGS": line,
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
    }
    result = CliRunner().invoke(app, env=variables, prog_name="moorage", catch_exceptions=False)
    assert result.exit_code == 0
    return re.findall(
        r'"([^"]+)"(?::"[^\n]*|\)|\n)' if shell == "zsh" else r"(?m)^\S+", result.output
    )


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("moorage k", ["kube-scheduler", "katalyst-controller"]),
        ("moorage config c", ["check", "convert"]),
        ("moorage doctor --ser", ["--service-account"]),
        ("moorage doctor --output j", ["json"]),
        ("moorage simulate --rem", ["--remove-nodes"]),
        # With nothing, shells fall back to the names of files.
        ("moorage simulate ex", []),
        ("moorage kube-scheduler --v=2 --config ex", []),
        ("moorage volcano-scheduler -v=3 --sched", []),
    ],
)
def test_what_is_offered(shell, line, offered):
    assert answer(shell, line) == offered


@pytest.mark.parametrize("shell", SHELLS)
def test_the_shell_completes_with_the_script_that_it_is_given(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {"PATH": path, "HOME": str(tmp_path), "LINE": LINE}
    output = subprocess.check_output([shell, "-c", IN_THE_SHELL[shell]], env=variables, text=True)
    offered = set(re.findall(r"--co[-a-z]+", output))
    assert offered == {"--config", "--context", "--controllers", "--controller-scope"}
