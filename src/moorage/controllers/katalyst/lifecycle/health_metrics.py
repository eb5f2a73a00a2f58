"""The metrics of agent health, under the names that dashboards expect."""

from collections.abc import Collection, Mapping

from prometheus_client import CollectorRegistry, Gauge

from moorage.controllers.katalyst.lifecycle.agents import Down, State

_WORDS: dict[State, str] = {"Ready": "ready", "NotReady": "not_ready", "NotFound": "not_found"}


class HealthMetrics:
    def __init__(self, registry: CollectorRegistry, agents: Collection[str]) -> None:
        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, registry=registry)

        self._agents = agents
        self._totals = {
            state: gauge(f"agent_{word}_total", f"Nodes whose agent is {state}.", "agentName")
            for state, word in _WORDS.items()
        }
        self._by_node: dict[State, Gauge] = {
            state: gauge(f"agent_{word}", f"1 if the agent is {state}.", "agentName", "nodeName")
            for state, word in _WORDS.items()
            if state != "Ready"
        }
        self._nodes = gauge("agent_deployed_node_total", "Nodes that are checked.")
        self._rate = gauge("agent_ready_rate", "The share of those that are Ready.", "agentName")
        self._brakes = gauge(
            "health_state", "1 for each action's state.", "action", "status", "threshold"
        )
        # These only rise, but a Counter's name would have to end in _total.
        self.tainted = gauge("tainted_cnr_count", "Taints added.", "status", "name")
        self.untainted = gauge("untainted_cnr_count", "Taints removed.", "status", "name")
        self.evicted = gauge("evicted_reclaimed_pod_count", "Evictions.", "status", "name")

    def show_agents(self, nodes: Mapping[str, Down]) -> None:
        self._nodes.set(len(nodes))
        for family in (*self._by_node.values(), self._rate):
            family.clear()
        for agent in self._agents:
            counts = dict.fromkeys(_WORDS, 0)
            for node, down in nodes.items():
                counts[down.get(agent, "Ready")] += 1
                if agent in down:
                    self._by_node[down[agent]].labels(agent, node).set(1)
            for state, count in counts.items():
                self._totals[state].labels(agent).set(count)
            if nodes:
                self._rate.labels(agent).set(counts["Ready"] / len(nodes))

    def show_brakes(self, thresholds: Mapping[str, float], paused: Collection[str]) -> None:
        self._brakes.clear()
        for action, threshold in thresholds.items():
            status = "PartialDisruption" if action in paused else "Normal"
            self._brakes.labels(action, status, f"{threshold:g}").set(1)
