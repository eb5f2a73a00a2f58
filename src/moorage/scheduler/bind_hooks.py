"""Runs a user's `before_bind` as pre-bind work."""

from moorage.custom.stages import BindHook
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.status import PodError
from moorage.kube.client import Client
from moorage.kube.informer import Informers


async def before_bind(work: BindHook, client: Client, informers: Informers, pod: PodInfo) -> None:
    if client.dry_run:  # it may well write somewhere
        return
    try:
        await work.runner.call_aside("before_bind", work.pod, work.node)
    except PodError as error:
        raise PodError(f'running plugin "{work.runner.source.name}": {error}') from None
