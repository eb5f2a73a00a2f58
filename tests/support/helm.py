"""Real Helm on moorage's chart."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from moorage.sandbox.binaries import DEFAULT_VERSION

CHART = Path(__file__).resolve().parents[2] / "deploy" / "chart"


class HelmFailed(Exception):
    pass


class Helm:
    """Without a kubeconfig it reaches no cluster, and it never reads the user's own settings."""

    def __init__(self, program, folder, kubeconfig=None):
        self._program = program
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": str(kubeconfig or folder / "no-kubeconfig"),
        }

    def run(self, *arguments, values=None):
        from_stdin = [] if values is None else ["--values=-"]
        finished = subprocess.run(
            [self._program, *arguments, *from_stdin],
            input=json.dumps(values, ensure_ascii=False),
            env=self._environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=False,
        )
        if finished.returncode:
            raise HelmFailed(finished.stdout + finished.stderr)
        return finished.stdout

    def render(self, values, release="moorage", namespace="moorage"):
        flags = [f"--namespace={namespace}", f"--kube-version={DEFAULT_VERSION}"]
        text = self.run("template", release, CHART, *flags, values=values)
        return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def of_kind(manifests, *kinds):
    return [each for each in manifests if each["kind"] in kinds]


def only(manifests, kind):
    (found,) = of_kind(manifests, kind)
    return found


def configuration_in(manifests):
    """The text of the file that the pods are given."""
    (text,) = (
        each["data"]["moorage.yaml"]
        for each in of_kind(manifests, "ConfigMap")
        if "moorage.yaml" in each["data"]
    )
    return text
