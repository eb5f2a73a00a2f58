"""The guide to sharing a GPU cluster, followed in its three terminals."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.examples import find_examples, run_example
from tests.docs.pages import GUIDE

PAGE = GUIDE.read_text()


def shown(start):
    (line,) = re.findall(rf"```sh\n({re.escape(start)}.*)\n```", PAGE)
    return line


@pytest.mark.cluster
@pytest.mark.usefixtures("binaries")
def test_it_goes_from_nothing_to_three_teams(tmp_path, monkeypatch):
    with ExitStack() as stack:

        def terminal(command, **options):
            words = [sys.executable, "-m", *shlex.split(shown(command))]
            process = stack.enter_context(subprocess.Popen(words, cwd=tmp_path, **options))
            stack.callback(process.terminate)
            return process

        printed = terminal("moorage sandbox", stdout=subprocess.PIPE, text=True).stdout
        kubeconfig = shlex.split(printed.readline())[1].removeprefix("KUBECONFIG=")
        kubectl = Path(shlex.split(printed.readline())[0])
        (tmp_path / "kubeconfig").symlink_to(kubeconfig)
        (tmp_path / "functions").write_text(shown("ready()"))
        monkeypatch.setenv("BASH_ENV", str(tmp_path / "functions"))
        monkeypatch.setenv("KUBECONFIG", kubeconfig)
        monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
        monkeypatch.setenv("PATH", str(kubectl.parent), prepend=os.pathsep)
        configuration, *rest = find_examples(PAGE)
        run_example(configuration, tmp_path)
        scheduler = terminal("moorage run")
        for example in rest:
            run_example(example, tmp_path)
        assert scheduler.poll() is None
