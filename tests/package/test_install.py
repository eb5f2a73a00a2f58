"""Installs moorage as users do, in new environments outside the checkout, and uses it there.

This downloads packages and Kubernetes, so it runs only with MOORAGE_TEST_INSTALL=1.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder

from moorage.api.node import NODE
from moorage.api.pod import POD
from tests.support.builders import node, pod
from tests.support.waiting import eventually

ROOT = Path(__file__).resolve().parents[2]

pytestmark = [
    pytest.mark.skipif(not os.environ.get("MOORAGE_TEST_INSTALL"), reason="MOORAGE_TEST_INSTALL"),
    pytest.mark.timeout(1800),
]


class Environment:
    """With a cache of its own, so that it finds no Kubernetes that others have downloaded."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        unwanted = ("PYTHON", "KUBE", "MOORAGE", "VIRTUAL_ENV")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        self.variables |= {"XDG_CACHE_HOME": str(folder / "cache"), "COLUMNS": "400"}
        venv.create(folder / "venv", symlinks=True)

    def install(self, *requirements):
        pip = ("-m", "pip", "--python", self.bin / "python")
        self.run(sys.executable, *pip, "install", "--no-compile", *requirements)

    def start(self, program, *arguments):
        return subprocess.Popen(
            [self.bin / program, *arguments],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, program, *arguments):
        with self.start(program, *arguments) as process:
            output = process.communicate()[0]
        assert process.returncode == 0, output
        return output


def wheel(environment):
    """Built from the source archive, which is thereby tested too."""
    [archive] = SdistBuilder(str(ROOT)).build(directory=str(environment.folder))
    environment.run(sys.executable, "-m", "pip", "wheel", "--no-deps", archive)
    return next(environment.folder.glob("*.whl")).as_uri()


def oldest_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", each) for each in project["dependencies"]]


@pytest.mark.parametrize("source", ["wheel", "git", "oldest"])
async def test_simulate_run_and_demo_work(source, tmp_path, clean_cluster, client, namespace):
    environment = Environment(tmp_path)
    in_git = ROOT.as_uri().replace("file://", "git+file://localhost")  # older pips want a host
    url = in_git if source == "git" else wheel(environment)
    pins = oldest_dependencies() if source == "oldest" else []
    environment.install(f"moorage @ {url}", *pins)
    home = environment.run("python", "-c", "import moorage; print(moorage.__file__)")
    assert home.startswith(str(tmp_path))

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment.run("moorage", "simulate", "examples/cluster", "--report", "report.html")
    assert "<script" in (tmp_path / "report.html").read_text()
    selector = "from moorage.plugins.devices.selector import compiled; compiled('true')"
    environment.run("python", "-c", selector)
    assert "kind: CustomResourceDefinition" in environment.run("moorage", "crds", "katalyst")

    connection = f"--kubeconfig={clean_cluster.kubeconfig}"
    assert "ok       permissions" in environment.run("moorage", "doctor", connection)
    await client.create(NODE, node("n"))
    await client.create(POD, pod("p", namespace=namespace), namespace)

    async def is_bound():
        return (await client.get(POD, "p", namespace)).spec.node_name

    with environment.start("moorage", "run", connection) as scheduler:
        try:
            await eventually(is_bound, 120)
        finally:
            scheduler.terminate()
            print(scheduler.communicate()[0])
    assert scheduler.returncode == 0

    without_extra = environment.run("moorage", "demo")
    assert "pip install py-rattler` (the `sandbox` extra)" in without_extra
    assert "Offline:" in without_extra
    if source != "oldest":
        environment.install(f"moorage[sandbox] @ {url}")
        assert "A real Kubernetes control plane is up" in environment.run("moorage", "demo")
