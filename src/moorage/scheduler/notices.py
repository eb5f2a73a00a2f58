"""Writes the notices of jobs that are near their `maxRuntime`."""

import asyncio

import structlog

from moorage.engine import PodInfo
from moorage.engine.decisions import Notice
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.scheduler.reporter import Reporter
from moorage.scheduler.status import set_conditions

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
        said = notice.condition
        try:
            await set_conditions(self._client, pod.pod, [said])
        except errors.WriteRefused:
            raise
        except errors.KubeError as error:
            if not errors.has_gone(error):
                log.warning("Cannot give notice of maxRuntime", pod=pod.key, err=str(error))
        else:
            if said.status == "True":
                self._reporter.near_max_runtime(pod, notice)
