"""Ends pods as their shell commands would. Volcano's suites rely on `sleep 10 && exit 3`."""

import asyncio
import math
import re
import time
from contextlib import suppress

import msgspec

from moorage.api.pod import POD
from moorage.kube.errors import KubeError
from moorage.sandbox import pod_status
from moorage.sandbox.kubelet import SimulatedKubelet

NOT_FOUND = 127
TRAINING_SECONDS = 10
START_SECONDS = 2.5  # some specs must see a job pending
STOP_SECONDS = 2  # long enough for a scheduler that looks once a second to see a pod terminate


def ending(container):
    """After how many seconds it exits, and with what code."""
    script = " ".join([*container.get("command", ()), *container.get("args", ())])
    script = script.removeprefix("/bin/sh -c").strip()
    image = container["image"]
    if "sshd -D" in script or "rayproject" in image:
        return math.inf, 0
    if "nginx" not in image and "busybox" not in image:
        return TRAINING_SECONDS, 0
    if not script:
        return (math.inf if "nginx" in image else 0), 0
    seconds = 0
    for step in re.split(r"\s*(?:&&|;)\s*", script):
        if sleep := re.fullmatch(r"sleep (\d+)s?", step):
            seconds += int(sleep[1])
        else:
            code = re.fullmatch(r"exit (\d+)", step)
            return seconds, int(code[1]) if code else NOT_FOUND
    return seconds, 0


class ScriptedKubelet(SimulatedKubelet):
    async def _live(self, pod):
        await asyncio.sleep(START_SECONDS)
        await self._report(pod, pod_status.running(pod, time.time()))
        with suppress(KubeError):
            raw = await self._client.get_raw(POD, pod.metadata.name, pod.metadata.namespace)
            seconds, code = ending(msgspec.json.decode(raw)["spec"]["containers"][0])
            policy = pod.spec.restart_policy
            if seconds < math.inf and (policy == "Never" or (policy == "OnFailure" and not code)):
                await asyncio.sleep(seconds)
                patch = pod_status.ended(pod, time.time(), succeeded=not code)
                for status in patch["status"]["containerStatuses"]:
                    status["state"]["terminated"]["exitCode"] = code
                await self._report(pod, patch)

    async def _terminate(self, pod):
        if not pod.finished:
            await asyncio.sleep(STOP_SECONDS)
        await super()._terminate(pod)
