"""Takes Volcano's queue gate off the pods that the engine has named."""

from contextlib import suppress

from moorage.api.pod import POD
from moorage.api.volcano import QUEUE_GATE
from moorage.engine.decisions import Ungate
from moorage.kube import errors
from moorage.kube.updates import patch_or_update
from moorage.runtime.controller import Controller
from moorage.runtime.manager import Manager

_WORKERS = 8


class GateRemover:
    def __init__(self, manager: Manager) -> None:
        self._client = manager.client
        self._keys = Controller(manager, "volcano-queue-gate", self._remove, workers=_WORKERS).queue

    def start(self, decision: Ungate) -> None:
        for pod in decision.pods:
            self._keys.add((pod.pod.metadata.namespace, pod.pod.metadata.name, pod.uid))

    async def _remove(self, key: tuple[str, str, str]) -> None:
        namespace, name, uid = key
        gates = [{"$patch": "delete", "name": QUEUE_GATE}]
        with suppress(errors.NotFound):
            pod = await self._client.get(POD, name, namespace)
            if pod.metadata.uid == uid and pod.spec.scheduling_gates:
                patch = {"metadata": {"uid": uid}, "spec": {"schedulingGates": gates}}
                await patch_or_update(
                    self._client, POD, name, patch, namespace, patch_type="strategic"
                )
