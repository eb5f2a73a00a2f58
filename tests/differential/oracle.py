"""Runs the real kube-scheduler, and reads its decisions from its log."""

import json
import re
from dataclasses import dataclass, field

import msgspec
import pytest

from moorage.api.storage import CLAIM, PERSISTENT_VOLUME
from tests.differential.cluster_api import key_of
from tests.differential.outcome import Outcome, without_zeros
from tests.support.waiting import eventually

USER = "oracle"
_RBAC = "rbac.authorization.k8s.io"
_LAST_POD = "default/end-of-round"

# With these off and a long backoff, a pod is attempted once and a failed eviction changes nothing.
_GATES = "SchedulerAsyncPreemption=false,SchedulerPopFromBackoffQ=false"
_BACKOFF_SECONDS = 3600

# kube-scheduler 1.34 copies volumes and claims from its informers into caches of its own, and does
# not wait for that. So it is kept from its Lease until its log shows that it has them all.
_LEASE = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "metadata": {"name": "kube-scheduler", "namespace": "kube-system"},
}
_ELECTION = {"leaseDuration": "1h", "renewDeadline": "30m", "retryPeriod": "200ms"}
_CACHED = b'"msg":"Adding object to assume cache"'
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TEXT_KEYS = ("pod", "node", "plugin", "score", "err")


@dataclass
class Attempt:
    pod: str
    outcome: Outcome = field(default_factory=Outcome)
    node: str = ""  # where the pod was placed, or where preemption chose to evict
    bound: bool = False

    @property
    def placed(self):
        return not self.outcome.message and not self.outcome.error


class Oracle:
    def __init__(self, sandbox, api, scenario, proxy):
        profiles, self._gates = scenario.profiles, scenario.gates
        self._sandbox = sandbox
        self._program = scenario.program or sandbox.binaries.path("kube-scheduler")
        self._log_format = "text" if scenario.program else "json"  # other builds may lack it
        self._api = api
        self._proxy, self._held_writes = proxy, scenario.held_writes
        self._scheduler_name = profiles[0]["schedulerName"]
        self.config_file = sandbox.folder / "kube-scheduler.json"
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {
                "kubeconfig": str(proxy.kubeconfig if proxy else sandbox.kubeconfig_for(USER)),
                "contentType": "application/json",  # protobuf would be logged as long hex dumps
                "qps": 5000,
                "burst": 5000,
            },
            "leaderElection": {"leaderElect": True, **_ELECTION},
            "percentageOfNodesToScore": 100,
            "podInitialBackoffSeconds": _BACKOFF_SECONDS,
            "podMaxBackoffSeconds": _BACKOFF_SECONDS,
            "profiles": list(profiles),
        }
        self.config_file.write_text(json.dumps(configuration))

    async def install(self):
        await self._api.create(_LEASE, *_access(self._gates), *_last_pod(self._scheduler_name))

    async def attempts(self, expected, binds):
        """One round's attempts, in order. `expected` are the pods that must be among them."""
        release = self._hold_writes()
        storage = await self._api.snapshot([PERSISTENT_VOLUME, CLAIM])
        to_cache = {key_of(each) for listed in storage.values() for each in listed}
        await self._give_lease_to("harness")
        process = self._sandbox.spawn(
            "kube-scheduler",
            [
                self._program,
                f"--config={self.config_file}",
                f"--feature-gates={_GATES}" + "".join(f",{gate}=true" for gate in self._gates),
                "--secure-port=0",
                f"--logging-format={self._log_format}",
                "-v=10",
            ],
        )
        log = _Log()
        awaited = {key_of(pod): binds(pod) for pod in expected} | {_LAST_POD: False}

        def has_filled_its_caches():
            process.check()
            log.read(output)
            return log.cached >= to_cache

        def finished():
            process.check()
            log.read(output)
            if log.settled(_LAST_POD, bound=False):
                release()
            waiting = [pod for pod, bound in awaited.items() if not log.settled(pod, bound=bound)]
            assert not waiting, f"kube-scheduler has not finished with {waiting[:10]}"
            return True

        try:
            with process.log.open("rb") as output:
                await eventually(has_filled_its_caches, timeout=120)
                await self._give_lease_to("")
                await eventually(finished, timeout=120)
        finally:
            process.kill()
        process.log.unlink()
        return log.finish()

    async def _give_lease_to(self, holder):
        spec = {"holderIdentity": holder, "leaseDurationSeconds": _BACKOFF_SECONDS}
        await self._api.patch(_LEASE, {"spec": spec})

    def _hold_writes(self):
        if self._proxy is None:
            return lambda: None
        self._proxy.clear_rules()
        return self._proxy.hold("PUT", self._held_writes)


def is_marker(pod):
    return key_of(pod) == _LAST_POD


class _Log:
    def __init__(self):
        self.cached = set()  # the keys of volumes and claims
        self._attempts = {}
        self._current = None
        self._requeued = set()
        self._unfinished_line = b""

    def read(self, output):
        *lines, self._unfinished_line = (self._unfinished_line + output.read()).split(b"\n")
        for line in lines:
            if _CACHED in line and b'"description":"v1.PersistentVolume' in line:
                self.cached.add(msgspec.json.decode(line)["cacheKey"])
            elif line.startswith(b"{") and b'"pod":{' in line:
                self._take(msgspec.json.decode(line))
            elif b' pod="' in line and (entry := _from_text(line.decode())):
                self._take(entry)

    def settled(self, pod, *, bound):
        attempt = self._attempts.get(pod)
        return attempt and (not attempt.placed or (attempt.bound if bound else attempt.node))

    def finish(self):
        del self._attempts[_LAST_POD]
        for attempt in self._attempts.values():
            outcome = attempt.outcome
            if attempt.placed:
                outcome.feasible = outcome.feasible or {attempt.node}  # a lone node is not scored
            outcome.scores = without_zeros(outcome.scores)
        return list(self._attempts.values())

    def _take(self, line):
        pod = key_of({"metadata": line["pod"]})
        node = line.get("node")
        node = node["name"] if isinstance(node, dict) else node
        attempt = self._attempts.get(pod)
        match line["msg"]:
            case message if pod in self._requeued and message != "Successfully bound pod to node":
                pass
            case "Attempting to schedule pod" if attempt and attempt.placed:
                # Its own write of extendedResourceClaimStatus can put a pod that it has just bound
                # back in the queue.
                self._requeued.add(pod)
            case "Attempting to schedule pod":
                if attempt:  # not an assertion, which `eventually` would swallow with later lines
                    pytest.fail(f"kube-scheduler attempted {pod} twice")
                self._current = self._attempts[pod] = Attempt(pod)
            case "Plugin scored node for pod":
                attempt.outcome.feasible.add(node)
                attempt.outcome.scores.setdefault(line["plugin"], {})[node] = line["score"]
            case "AssumePodVolumes" | "Attempting to bind pod to node":
                attempt.node = node
            case "Successfully bound pod to node":
                attempt.bound = True
            case "Pod is a potential preemption victim on node":
                self._current.outcome.victims.setdefault(node, set()).add(pod)
            case "the target node for the preemption is determined":
                attempt.node = node
            case "Unable to schedule pod; no fit; waiting":
                attempt.outcome.message = _message(line["err"], preempts=bool(attempt.node))
            case "Error scheduling pod; retrying":
                attempt.outcome = Outcome(error=True)


def _from_text(line):
    """A line about a pod, as it would be in JSON."""
    if not (found := re.match(rf"[IWE]\d{{4}} .*?\] ({_QUOTED})(.*)", line)):
        return None
    pairs = re.findall(rf" (\w+)=({_QUOTED}|-?\d+)", found[2])
    entry = {key: json.loads(text) for key, text in pairs if key in _TEXT_KEYS}
    namespace, _, name = entry["pod"].rpartition("/")
    return entry | {"msg": json.loads(found[1]), "pod": {"namespace": namespace, "name": name}}


def _message(error, *, preempts):
    """A preemption that goes ahead adds nothing to the message, so the refusal is cut off."""
    return error[: error.index(". ") + 1] if preempts else error


def _access(gates):
    """Everything that scheduling needs, but no way to evict, nominate or report."""
    claims = ["persistentvolumes", "persistentvolumeclaims", "resourceclaims"]
    rules = [
        (["get", "list", "watch"], ["*"]),
        (["create"], ["pods/binding"]),
        (["update", "patch"], [*claims, "resourceclaims/status"]),
        (["update"], ["leases"]),
    ]
    if "DRAExtendedResource" in gates:  # then it can report too, so no pod may have a priority
        # With `delete`, a second attempt would remove the claim of a pod that is bound.
        rules += [(["create"], ["resourceclaims"]), (["patch"], ["pods/status"])]
    common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": USER}}
    yield common | {
        "kind": "ClusterRole",
        "rules": [{"apiGroups": ["*"], "verbs": v, "resources": r} for v, r in rules],
    }
    yield common | {
        "kind": "ClusterRoleBinding",
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": USER},
        "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": USER}],
    }


def _last_pod(scheduler_name):
    """It fits nowhere and sorts last, so its refusal shows that the queue is empty."""
    namespace, name = _LAST_POD.split("/")
    yield {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "schedulerName": scheduler_name,
            "priority": -(2**31),
            "nodeSelector": {name: "never"},
            "containers": [{"name": "main", "image": "none"}],
        },
    }
