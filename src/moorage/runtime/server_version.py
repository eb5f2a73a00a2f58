"""Which rules a process follows on its API server, and when an upgrade has outdated them."""

import asyncio
from collections.abc import Callable

import structlog

from moorage.api.versions import NEWEST, Features, ServerVersion, Version
from moorage.kube.client import Client
from moorage.kube.errors import KubeError

Rules = Callable[[Version | None], Features]  # from the server's version, if it can be read

POLL_SECONDS = 30.0
# While a control plane is upgraded its servers differ, so one answer decides nothing.
_ANSWERS_IN_A_ROW = 4

log = structlog.get_logger()


def announce(features: Features, server: ServerVersion) -> None:
    release = server.release
    if features.version == NEWEST and (release is None or release > NEWEST):
        why = "cannot be read" if release is None else "is newer than this moorage knows"
        log.warning(
            f"The server's version {why}, so the rules of {NEWEST} are used",
            kubernetes=server.git_version,
        )
    else:
        log.info(f"Following the rules of Kubernetes {features.version}")


async def wait_for_other_rules(client: Client, rules: Rules, in_force: Features) -> Features:
    answers = 0
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            due = rules((await client.read("/version", ServerVersion)).release)
        except KubeError:
            continue  # the informers report an outage
        answers = answers + 1 if due != in_force else 0
        if answers == _ANSWERS_IN_A_ROW:
            return due
