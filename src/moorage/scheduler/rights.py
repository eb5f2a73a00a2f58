"""The rights without which the scheduler can do nothing."""

from collections.abc import Iterable

from moorage.api.pod import POD
from moorage.engine.engine import Engine
from moorage.runtime.manager import Manager

TO_BIND = "create pods/binding"


def require_rights(manager: Manager, engine: Engine, *, to_bind: bool) -> None:
    informers, rights = manager.informers, manager.rights
    for informer in informers.all():
        if informer.kind in engine.essential_kinds and informer.kind in engine.kinds:
            rights.require_any(informer)
    pods = informers.of(POD, engine.field_selector(POD)).store

    def namespaces() -> Iterable[str]:
        own = (pod for pod in pods.values() if engine.profile_for(pod.spec.scheduler_name))
        return (pod.metadata.namespace for pod in own)

    async def may_bind() -> bool:
        return await rights.allows_somewhere(
            ["create"], namespaces, resource="pods", subresource="binding"
        )

    if to_bind:
        rights.require(TO_BIND, may_bind)
