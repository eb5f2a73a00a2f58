"""Disruption budgets, as their controller would keep them and the eviction API would apply them."""

from collections import defaultdict

from msgspec.structs import replace

from moorage.api.disruption import DISRUPTION_BUDGET, PERCENTAGE, PodDisruptionBudget
from moorage.api.job import JOB
from moorage.api.node import NODE
from moorage.api.pod import Pod
from moorage.api.selector_index import SelectorIndex
from moorage.api.selectors import Selector, SelectorError, matches
from moorage.engine.engine import Engine
from moorage.files.wording import counted
from moorage.simulate.history import Stay
from moorage.simulate.kinds import DAEMON_SET
from moorage.simulate.load import Scenario
from moorage.simulate.manifests import OwnerKey
from moorage.simulate.owners import SCALABLE, Owners

_WITHOUT_SCALE = (JOB.name, DAEMON_SET.name, NODE.name)


class Budget:
    def __init__(self, item: PodDisruptionBudget, owners: Owners, *, from_cluster: bool) -> None:
        self.item = item
        self.from_cluster = from_cluster
        self.healthy: set[Stay] = set()
        self.healthy_in_input = 0
        self._owners = owners
        self._counted: set[OwnerKey] = set()
        self._replicas = 0  # of its pods' controllers together
        self._unscalable = ""  # the kind of a controller that has no count of replicas
        self._has_custom_owner = False

    def cover(self, pod: Pod) -> None:
        if (owner := self._owners.of(pod)) and owner not in self._counted:
            self._counted.add(owner)
            if owner[1] in _WITHOUT_SCALE:
                self._unscalable = owner[1]
            else:
                self._replicas += self._owners.replicas(owner)
                self._has_custom_owner |= owner[1] not in SCALABLE

    @property
    def allowed(self) -> int:
        needed = self._needed()
        return 0 if isinstance(needed, str) else max(len(self.healthy) - needed, 0)

    def objection(self, stay: Stay) -> str:
        """Why the eviction API would refuse to evict this pod now. Empty if it would not."""
        needed, healthy = self._needed(), len(self.healthy)
        is_spare = stay not in self.healthy and (
            self.item.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            or (isinstance(needed, int) and 0 < needed <= healthy)
        )
        if is_spare or self.allowed:
            return ""
        if isinstance(needed, str):
            return f"allows no eviction, because {needed}"
        return f"needs {counted(needed, 'healthy pod')} and has {healthy:,}"

    def _needed(self) -> int | str:
        """How many pods must stay healthy, or why that cannot be worked out."""
        least, most = self.item.spec.min_available, self.item.spec.max_unavailable
        if isinstance(least, int):
            return least
        amount = most if least is None else least
        # Older snapshots hold only the status, and only a cluster knows what a custom kind wants.
        if amount is None or (self.from_cluster and self._has_custom_owner):
            if allowed := self.item.status.disruptions_allowed:
                return max(self.healthy_in_input - allowed, 0)
            if self.from_cluster:
                return "its status says so"
            return "it has neither minAvailable nor maxUnavailable"
        if self._unscalable or not self._replicas:
            whose = f"a {self._unscalable} has no" if self._unscalable else "no controller gives"
            return f"{whose} replicas to count from; give minAvailable as a number"
        if isinstance(amount, str):
            if not (percentage := PERCENTAGE.fullmatch(amount)):
                return f'"{amount}" is not a percentage'
            amount = -(-int(percentage[1]) * self._replicas // 100)  # both fields round up
        return max(self._replicas - amount, 0) if least is None else amount


class Budgets:
    def __init__(self, engine: Engine, scenario: Scenario, owners: Owners) -> None:
        self._engine = engine
        self._selectors: dict[Budget, Selector] = {}
        self._by_namespace: dict[str, SelectorIndex[Budget]] = defaultdict(SelectorIndex)
        self._changed: dict[Budget, None] = {}
        given = (each for each in scenario.manifests if each.kind is DISRUPTION_BUDGET)
        stored = {
            each.key for each in given if each.settled or "creationTimestamp" in each.metadata
        }
        items = scenario.objects.get(DISRUPTION_BUDGET, ())
        # The budgets of a file that have matched no pod yet, perhaps for a typo in the selector.
        self.idle = {item.key for item in items} - stored
        for item in items:
            if (selector := _selector_of(item)) is not None:
                budget = Budget(item, owners, from_cluster=item.key in stored)
                self._selectors[budget] = selector
                self._by_namespace[item.metadata.namespace].add(budget, selector)

    def over(self, pod: Pod) -> list[Budget]:
        if (index := self._by_namespace.get(pod.metadata.namespace)) is None:
            return []
        labels = pod.metadata.labels
        return [each for each in index.candidates(labels) if matches(self._selectors[each], labels)]

    def note(self, stay: Stay) -> None:
        """The pod has come, got a node or left."""
        for budget in self.over(stay.pod):
            budget.cover(stay.pod)
            self.idle.discard(budget.item.key)
            if stay.node and stay.ended is None and _is_healthy(stay.pod):
                budget.healthy.add(stay)
            else:
                budget.healthy.discard(stay)
            self._changed[budget] = None

    def note_input_read(self) -> None:
        """A status from a cluster holds until something happens to the budget's pods."""
        for budget in self._selectors:
            budget.healthy_in_input = len(budget.healthy)
        self._changed = {budget: None for budget in self._changed if not budget.from_cluster}

    def publish(self) -> bool:
        """Give preemption the statuses that have changed. Returns whether there were any."""
        changed, self._changed = self._changed, {}
        if not changed or DISRUPTION_BUDGET not in self._engine.kinds:
            return False
        for budget in changed:
            old = self._engine.cluster.objects(DISRUPTION_BUDGET)[budget.item.key]
            status = replace(old.status, disruptions_allowed=budget.allowed)
            self._engine.observe(DISRUPTION_BUDGET, old, replace(old, status=status))
        return True


def is_exempt(pod: Pod) -> bool:
    """The eviction API asks no budget about a pod that came with a node and does not run."""
    is_starting = bool(pod.spec.node_name) and pod.status.phase == "Pending"
    return is_starting or bool(pod.metadata.deletion_timestamp)


def _is_healthy(pod: Pod) -> bool:
    """A pod with a node is ready unless the input says otherwise."""
    ready = pod.status.condition("Ready")
    return not is_exempt(pod) and (ready is None or ready.status == "True")


def _selector_of(budget: PodDisruptionBudget) -> Selector | None:
    try:
        return None if budget.spec.selector is None else budget.spec.selector.compile()
    except SelectorError:
        return None
