"""Lists, in each node's CustomNodeConfig, the profiles that its agent needs."""

from moorage.api.katalyst.nodes import CNC, ConfigType, CustomNodeConfig, TargetConfig
from moorage.api.katalyst.profiles import Profile
from moorage.api.katalyst.targets import WorkloadKey
from moorage.api.pod import Pod
from moorage.api.workloads import Workload
from moorage.controllers.context import Context
from moorage.controllers.katalyst.grouped import Grouped
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.pods_by_node import PodsByNode
from moorage.controllers.katalyst.spd.profile import HASH
from moorage.controllers.katalyst.spd.view import View, matters
from moorage.controllers.katalyst.workload_loop import WorkloadLoop
from moorage.controllers.status_writer import StatusWriter
from moorage.runtime.controller import Requeue


class NodeLists:
    def __init__(self, context: Context, view: View, needs: Needs) -> None:
        self._view = view
        self._pods = context.shared(PodsByNode)
        self._cncs = needs.informer(CNC, essential=False)
        self._listing = Grouped(self._cncs, _listed)
        self._writer = StatusWriter(context.manager.client, CNC)
        name = f"{context.choice.name}-cnc"
        self.loop: WorkloadLoop[str] = WorkloadLoop(
            context, name, view.workloads, self._reconcile, lambda: self._cncs.store
        )
        self._cncs.subscribe(self._cnc_changed)
        self._pods.subscribe(self._pod_changed)
        view.profiles.subscribe(self._profile_changed)
        view.workloads.subscribe(self._workload_changed)

    def _cnc_changed(self, old: CustomNodeConfig | None, new: CustomNodeConfig | None) -> None:
        for cnc in filter(None, (old, new)):
            self._writer.changed(cnc.key)
        if new:
            self.loop.wake(new.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (old and new) or old.metadata.labels != new.metadata.labels:
            for pod in filter(None, (old, new)):
                if self._view.profiles_of(pod):
                    self.loop.wake(pod.spec.node_name)

    def _profile_changed(self, old: Profile | None, new: Profile | None) -> None:
        if not (old and new) or (old.target, _entry(old)) != (new.target, _entry(new)):
            for profile in filter(None, (old, new)):
                self._wake_for(profile)

    def _workload_changed(
        self, key: WorkloadKey, old: Workload | None, new: Workload | None
    ) -> None:
        if matters(old, new):
            for profile in self._view.by_target.of(key):
                self._wake_for(profile)

    def _wake_for(self, profile: Profile) -> None:
        for cnc in self._listing.of(profile.key):
            self.loop.wake(cnc.key)
        for pod in self._view.workloads.pods(profile.target):
            if pod.spec.node_name:
                self.loop.wake(pod.spec.node_name)

    async def _reconcile(self, node: str) -> Requeue | None:
        view, cnc = self._view, self._cncs.store.get(node)
        if not (cnc and view.profiles.served and view.selects(cnc.metadata.labels)):
            return None
        needed = [profile for pod in self._pods.of(node) for profile in view.profiles_of(pod)]
        listed = filter(None, map(view.profiles.store.get, _listed(cnc)))
        unsure = [profile for profile in listed if view.workloads.loading(profile.target)]
        wanted = tuple(sorted({entry for entry in map(_entry, needed + unsure) if entry.hash}))
        if wanted != cnc.status.service_profile_config_list:
            await self._writer.write(cnc, {"serviceProfileConfigList": wanted or None})
        return Requeue() if unsure else None


def _listed(cnc: CustomNodeConfig) -> list[str]:
    entries = cnc.status.service_profile_config_list
    return [f"{entry.config_namespace}/{entry.config_name}" for entry in entries]


def _entry(profile: Profile) -> TargetConfig:
    meta = profile.metadata
    return TargetConfig(ConfigType(), meta.namespace, meta.name, meta.annotations.get(HASH, ""))
