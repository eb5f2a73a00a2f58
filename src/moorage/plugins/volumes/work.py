"""What has to happen to a pod's claims between its placement and its binding."""

from dataclasses import dataclass

from moorage.api.storage import Claim, PersistentVolume
from moorage.engine.framework.status import PodError
from moorage.plugins.volumes.storage import Destination, Promise, Storage


@dataclass(frozen=True, slots=True)
class VolumeWork:
    node: str
    claims: tuple[tuple[Claim, Destination], ...]  # all must become bound
    promises: tuple[Promise, ...]  # the writes that the watch has not shown yet
    timeout_seconds: int
    storage: Storage

    def is_done(self) -> bool:
        """Raises `PodError` if it never will be."""
        row = self.storage.cluster.node_row(self.node)
        if row is None:
            raise PodError(f"node {self.node} was deleted")
        # Look at every claim, so that a slow one cannot hide a failed one.
        ready = [self._is_ready(claim, destination, row) for claim, destination in self.claims]
        return all(ready)

    def _is_ready(self, planned: Claim, destination: Destination, row: int) -> bool:
        storage, name = self.storage, planned.metadata.name
        claim = storage.claims.get(planned.key)
        if claim is None or claim.metadata.uid != planned.metadata.uid:
            raise PodError(f'persistentvolumeclaim "{name}" was deleted')
        if claim.spec.volume_name:
            volume = storage.volumes.get(claim.spec.volume_name)
            if volume is not None and not storage.nodes_reaching(volume)[row]:
                raise PodError(f'pv "{volume.key}" node affinity doesn\'t match node "{self.node}"')
            return volume is not None and claim.is_bound
        current = storage.destination(claim)
        if isinstance(destination, PersistentVolume):
            if not isinstance(current, PersistentVolume) or current.key != destination.key:
                raise PodError(f'pv "{destination.key}" is no longer meant for PVC "{name}"')
        elif current != destination:
            raise PodError(f'provisioning failed for PVC "{name}"')
        return False
