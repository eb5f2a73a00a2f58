"""Writes the notices of jobs that are near their `maxRuntime`."""

import asyncio

import structlog

from moorage.api.pod import POD
from moorage.engine import PodInfo
from moorage.engine.decisions import Notice
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.updates import patch_or_update
from moorage.scheduler.reporter import Reporter

log = structlog.get_logger()


class NoticeWriter:
    """One at a time, since an edit can concern every pod. The engine repeats those that fail."""

    def __init__(self, client: Client, reporter: Reporter) -> None:
        self._client = client
        self._reporter = reporter
        self._due: dict[str, tuple[PodInfo, Notice]] = {}  # by UID
        self._has_work = asyncio.Event()

    def submit(self, notice: Notice) -> None:
        self._due |= {pod.uid: (pod, notice) for pod in notice.pods}
        self._has_work.set()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            while self._due:
                await self._write(*self._due.pop(next(iter(self._due))))
            self._has_work.clear()

    async def _write(self, pod: PodInfo, notice: Notice) -> None:
        meta, said = pod.pod.metadata, notice.condition
        condition = {
            "type": said.type,
            "status": said.status,
            "reason": said.reason,
            "message": said.message,
            "lastTransitionTime": said.last_transition_time,
        }
        # A UID cannot be changed, so this fails on a namesake.
        patch = {"metadata": {"uid": meta.uid}, "status": {"conditions": [condition]}}
        try:
            await patch_or_update(
                self._client,
                POD,
                meta.name,
                patch,
                meta.namespace,
                subresource="status",
                patch_type="strategic",
            )
        except errors.WriteRefused:
            raise
        except errors.KubeError as error:
            if not errors.has_gone(error):
                log.warning("Cannot give notice of maxRuntime", pod=pod.key, err=str(error))
        else:
            if said.status == "True":
                self._reporter.near_max_runtime(pod, notice)
