"""The rights without which the scheduler can do nothing."""

from moorage.api.pod import POD
from moorage.engine.engine import ESSENTIAL_KINDS, Engine
from moorage.runtime.manager import Manager

TO_BIND = "create pods/binding"

_MOST_NAMESPACES = 16


def require_rights(manager: Manager, engine: Engine, *, to_bind: bool) -> None:
    informers, rights = manager.informers, manager.rights
    for informer in informers.all():
        if informer.kind in ESSENTIAL_KINDS and informer.kind in engine.kinds:
            rights.require_any(informer)
    pods = informers.of(POD, engine.field_selector(POD)).store

    async def may_bind_in(namespace: str) -> bool:
        return await rights.allows(
            verb="create", resource="pods", subresource="binding", namespace=namespace
        )

    async def may_bind() -> bool:
        if await may_bind_in(""):
            return True
        # RoleBindings may give the right in just the namespaces that it serves.
        own = (pod for pod in pods.values() if engine.profile_for(pod.spec.scheduler_name))
        for namespace in sorted({pod.metadata.namespace for pod in own})[:_MOST_NAMESPACES]:
            if await may_bind_in(namespace):
                return True
        return False

    if to_bind:
        rights.require(TO_BIND, may_bind)
