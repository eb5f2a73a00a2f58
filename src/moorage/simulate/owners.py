"""The workload of the input that each pod belongs to."""

from collections import Counter
from functools import cached_property

from moorage.api.job import JOB
from moorage.api.pod import Pod
from moorage.api.workloads import REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET
from moorage.simulate.kinds import DAEMON_SET, DEPLOYMENT
from moorage.simulate.load import Scenario
from moorage.simulate.manifests import Manifest, OwnerKey, value_at
from moorage.simulate.workloads.replicas import deployment_of

SCALABLE = (DEPLOYMENT.name, REPLICA_SET.name, REPLICATION_CONTROLLER.name, STATEFUL_SET.name)

_BUILT_IN = (*SCALABLE, DAEMON_SET.name, JOB.name)


class Owners:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.given: dict[OwnerKey, Manifest] = {
            (each.namespace, each.kind.name, each.name): each
            for each in scenario.manifests
            if each.kind.name in _BUILT_IN and "." not in each.kind.group
        }

    def of(self, pod: Pod) -> OwnerKey | None:
        """Its controller, or the Deployment above that if the input has it.

        The kind of another project's controller has its group too, as Volcano has a Job of its own.
        """
        namespace, owner = pod.metadata.namespace, pod.metadata.controller
        if owner is None:
            return None
        if "." in (group := owner.api_version.rpartition("/")[0]):
            return namespace, f"{owner.kind}.{group}", owner.name
        key = namespace, owner.kind, owner.name
        if key in self.given:
            above = self.given[key].owner
        else:
            above = namespace, DEPLOYMENT.name, deployment_of(pod) or ""
        return above if above[1] == DEPLOYMENT.name and above in self.given else key

    def replicas(self, key: OwnerKey) -> int:
        """Where the input does not say, as many as it has pods."""
        if (given := self.given.get(key)) and ("replicas" in given.spec or not given.settled):
            return int(given.spec.get("replicas", 1))
        return self._pod_counts[key]

    def node_in_template(self, pod: Pod) -> str:
        given = self.given.get(key) if (key := self.of(pod)) else None
        return str((given and value_at(given.spec, "template", "spec", "nodeName")) or "")

    @cached_property
    def _pod_counts(self) -> Counter[OwnerKey | None]:
        pods = self._scenario.pods
        return Counter(self.of(pod) for pod in pods if not pod.metadata.deletion_timestamp)
