"""Which nodes' agents are down, and whether so many are that acting would do harm."""

from collections.abc import Collection, Mapping
from typing import Literal

from moorage.api import selectors
from moorage.api.pod import Pod
from moorage.controllers.katalyst.lifecycle.settings import AgentHealthSettings

State = Literal["Ready", "NotReady", "NotFound"]
Down = dict[str, State]  # a node's agents that are not ready, by name


class Agents:
    def __init__(self, settings: AgentHealthSettings) -> None:
        self._selectors = {name: selectors.parse(text) for name, text in settings.agents.items()}
        self._timers = {name: settings.patience(name) for name in settings.agents}
        self._since: dict[tuple[str, str, State], float] = {}  # by node, agent and state

    def down(self, pods: Collection[Pod]) -> Down:
        """Judge by the pods of one node."""
        down: Down = {}
        for name, selector in self._selectors.items():
            own = [pod for pod in pods if selectors.matches(selector, pod.metadata.labels)]
            if not any(map(_is_ready, own)):
                down[name] = "NotReady" if own else "NotFound"
        return down

    def overdue(self, nodes: Mapping[str, Down], now: float) -> set[str]:
        """Record a check of all nodes. Return those with an agent too long in the same state."""
        self._since = {
            (node, agent, state): self._since.get((node, agent, state), now)
            for node, down in nodes.items()
            for agent, state in down.items()
        }
        return {
            node
            for (node, agent, _), since in self._since.items()
            if now - since > self._timers[agent]
        }


def must_pause(unhealthy: int, nodes: int, threshold: float) -> bool:
    """So wide an outage is likelier a fault of the agents' rollout than of the nodes."""
    return unhealthy > 2 and unhealthy / nodes > threshold


def _is_ready(pod: Pod) -> bool:
    ready = {status.name for status in pod.status.container_statuses if status.ready}
    # When a kubelet falls silent, only the condition is changed.
    condition = pod.status.condition("Ready")
    lost = condition is not None and condition.status != "True"
    return not lost and all(container.name in ready for container in pod.spec.containers)
