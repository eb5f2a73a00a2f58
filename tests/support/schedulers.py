"""The real commands, moorage's and kube-scheduler's, as processes that end with the test."""

import asyncio
import json
import sys
import uuid

MOORAGE = (sys.executable, "-m", "moorage")
# Tests share a cluster, where one that is killed would leave the Lease held.
UNELECTED = {"leaderElection": {"enabled": False}}


class Schedulers:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        for process in self._started:
            process.kill()
            if error_type:
                print(f"--- {process.name}\n{process.output()[-3000:]}")

    def moorage_run(self, kubeconfig, *flags, **settings):
        config = self._sandbox.folder / f"{uuid.uuid4()}.json"
        document = {"apiVersion": "moorage/v1", "kind": "Configuration", **UNELECTED, **settings}
        config.write_text(json.dumps(document))
        files = [f"--config={config}", f"--kubeconfig={kubeconfig}"]
        return self._spawn("moorage", [*MOORAGE, "run", *files, *flags])

    def kube_scheduler(self, name, kubeconfig, *flags):
        """`name` is "kube-scheduler" for the real one, or "moorage" for its drop-in."""
        real = [self._sandbox.binaries.kube_scheduler]
        program = [*MOORAGE, "kube-scheduler"] if name == "moorage" else real
        common = [f"--kubeconfig={kubeconfig}", "--bind-address=127.0.0.1", "--secure-port=0"]
        return self._spawn(name, [*program, *common, *flags])

    def volcano_scheduler(self, kubeconfig, sockets, *flags):
        """The drop-in. `sockets` is a folder with a short path."""
        command = [*MOORAGE, "volcano-scheduler", f"--kubeconfig={kubeconfig}", *flags]
        return self._spawn("moorage", command, {"DEBUG_SOCKET_DIR": str(sockets)})

    def _spawn(self, name, command, *environment):
        self._started.append(self._sandbox.spawn(name, command, *environment))
        return self._started[-1]


async def exit_status(process):
    return await asyncio.to_thread(process.wait, 60)
