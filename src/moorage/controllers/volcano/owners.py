"""The owners of plain pods, as far as their automatic PodGroups depend on them."""

from moorage.api.meta import Kind, Model, Object, ObjectMeta
from moorage.kube.client import Client
from moorage.kube.errors import NotFound


class _Spec(Model, frozen=True):
    replicas: int | None = None
    suspend: bool = False


class _Condition(Model, frozen=True):
    type: str = ""
    status: str = ""


class _Status(Model, frozen=True):
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()


class Owner(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def wants_no_pods(self) -> bool:
        """Its empty group would be admitted again, and keep its minResources from other jobs."""
        failed = _Condition("Failed", "True") in self.status.conditions
        stopped = self.spec.replicas == 0 or self.spec.suspend
        return stopped or failed or self.status.phase == "Failed"


OWNER_KINDS = {
    (api_version, name): Kind(api_version, name, f"{name.lower()}s", Owner)
    for api_version, names in {
        "v1": ["Pod"],
        "apps/v1": ["ReplicaSet", "StatefulSet", "DaemonSet"],
        "batch/v1": ["Job"],
    }.items()
    for name in names
}


async def read_owner(client: Client, meta: ObjectMeta) -> Owner | None:
    """An object's controller, if that still exists and is of a built-in kind."""
    reference = meta.controller
    if (
        reference is None
        or (kind := OWNER_KINDS.get((reference.api_version, reference.kind))) is None
    ):
        return None
    try:
        owner = await client.get(kind, reference.name, meta.namespace)
    except NotFound:
        return None
    return owner if owner.metadata.uid == reference.uid else None
