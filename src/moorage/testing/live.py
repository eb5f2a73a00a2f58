"""A sandbox for users' tests, which need not be async."""

import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

from moorage.crds import DEFAULT_FAMILIES, crd_manifests, install_crds
from moorage.custom.objects import Objects
from moorage.kube.client import Client
from moorage.sandbox.blocking import run_blocking
from moorage.sandbox.clients import connect
from moorage.sandbox.control_plane import Sandbox
from moorage.sandbox.processes import Process
from moorage.testing.builders import Manifest

T = TypeVar("T")

_POLL_SECONDS = 0.1


class LiveCluster:
    """A context manager: a real API server with moorage's CRDs, and no kubelet or controllers."""

    kubeconfig: Path

    def __enter__(self) -> Self:
        self._started: list[Process] = []
        with ExitStack() as stack:
            self._sandbox = stack.enter_context(Sandbox())
            self.kubeconfig = self._sandbox.kubeconfig
            crds = crd_manifests([*DEFAULT_FAMILIES, "volcano"])
            self._use(lambda client: install_crds(client, crds))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self, plugins: str | os.PathLike[str], *, config: str | os.PathLike[str] | None = None
    ) -> None:
        """Start `moorage run --plugins-dir`, which takes no Lease and ends with the cluster."""
        command = [sys.executable, "-m", "moorage", "run", "--no-leader-elect"]
        command += [f"--plugins-dir={Path(plugins).absolute()}"]
        command += [f"--config={Path(config).absolute()}"] if config else []
        self._started.append(self._sandbox.spawn("moorage", command))

    def create(self, *manifests: Manifest) -> None:
        async def create_in_order(client: Client) -> None:
            objects = Objects(client)
            for manifest in manifests:
                await objects.create(manifest)

        self._use(create_in_order)

    def get(
        self, api_version: str, kind: str, name: str, namespace: str = "default"
    ) -> Manifest | None:
        return self._use(lambda client: Objects(client).get(api_version, kind, name, namespace))

    def node_of(self, pod: str, namespace: str = "default", *, timeout: float = 30) -> str:
        """Wait for a pod to be bound."""

        def bound() -> str:
            found = self.get("v1", "Pod", pod, namespace)
            assert found, f"there is no pod {namespace}/{pod}"
            told = [each.get("message", "") for each in found["status"].get("conditions", ())]
            node: str = found["spec"].get("nodeName", "")
            assert node, f"{pod} has no node: {' '.join(told) or 'no scheduler has tried it'}"
            return node

        return self.wait_for(bound, timeout=timeout)

    def wait_for(self, condition: Callable[[], T | None], *, timeout: float = 30) -> T:
        """Call it until it gives something true. A failed `assert` in it means "not yet"."""
        deadline = time.monotonic() + timeout
        while True:
            for process in self._started:
                process.check()
            try:
                if value := condition():
                    return value
                why = f"the condition gave {value!r}"
            except AssertionError as error:
                why = str(error)
            if time.monotonic() >= deadline:
                logs = (str(process.failure("is running")) for process in self._started)
                raise AssertionError("\n".join([f"after {timeout:g}s: {why}", *logs]))
            time.sleep(_POLL_SECONDS)

    def _use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        async def connected() -> T:
            async with connect(self.kubeconfig) as client:
                return await work(client)

        return run_blocking(connected())
