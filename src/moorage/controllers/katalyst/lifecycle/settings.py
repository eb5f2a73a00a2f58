"""The arguments of the lifecycle controller."""

import math
from typing import Annotated, Any

from msgspec import Meta, field

from moorage.api import selectors
from moorage.api.duration import seconds
from moorage.api.katalyst.nodes import CNC, CNR
from moorage.api.katalyst.qos import QosSettings
from moorage.api.meta import Kind, Settings
from moorage.errors import suggest

Rate = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


class AgentHealthSettings(Settings, frozen=True):
    """Keeping reclaimed_cores pods off the nodes whose agent is down."""

    enabled: Annotated[bool, Meta(description="Check agents, and taint their nodes' CNRs.")] = False
    evict: Annotated[
        bool, Meta(description="Also evict those pods. If false, the CNR's status names them.")
    ] = False
    dry_run: Annotated[bool, Meta(description="Only log and count; write nothing.")] = False
    node_selector: Annotated[str, Meta(description="Check only nodes with these labels.")] = ""
    agents: Annotated[
        dict[str, str],
        Meta(min_length=1, description="For each agent's name, a label selector for its pods."),
    ] = field(default_factory=lambda: {"katalyst-agent": "app=katalyst-agent"})
    check_period: Annotated[str, Meta(description="Time between checks.")] = "5m"
    unhealthy_period: Annotated[
        str, Meta(description="How long an agent may be not ready, or missing.")
    ] = "10m"
    agent_periods: Annotated[
        dict[str, str], Meta(description="That time for single agents, by name.")
    ] = {}
    taint_qps: Annotated[Rate, Meta(description="Nodes tainted a second; 0 for none.")] = 0.2
    evict_qps: Annotated[Rate, Meta(description="Nodes cleared a second; 0 for none.")] = 0.1
    taint_threshold: Annotated[
        Share, Meta(description="Tainting pauses while over 2 nodes and this share are unhealthy.")
    ] = 0.2
    evict_threshold: Annotated[Share, Meta(description="The same for evictions.")] = 0.2

    def __post_init__(self) -> None:
        _check_selector(self.node_selector, "nodeSelector")
        for agent, selector in self.agents.items():
            if not _check_selector(selector, f'agents: "{agent}"'):
                raise ValueError(f'agents: "{agent}" would be any pod; give it a selector')
        if seconds(self.check_period, "checkPeriod") <= 0:
            raise ValueError("checkPeriod must be more than 0; 5m is usual")
        seconds(self.unhealthy_period, "unhealthyPeriod")
        for agent, period in self.agent_periods.items():
            if agent not in self.agents:
                fix = suggest(agent, self.agents)
                raise ValueError(f'agentPeriods: there is no agent "{agent}"; {fix}')
            seconds(period, f'agentPeriods: "{agent}"')
        for key, rate in (("taintQps", self.taint_qps), ("evictQps", self.evict_qps)):
            if not math.isfinite(rate):
                raise ValueError(f"{key} must be a finite number, such as 0.2")

    def patience(self, agent: str) -> float:
        return seconds(self.agent_periods.get(agent, self.unhealthy_period))


class LifecycleArgs(Settings, frozen=True):
    """Each node's CustomNodeResource and CustomNodeConfig, and its agents' health."""

    custom_node_resources: Annotated[
        bool, Meta(description="Keep a CustomNodeResource for each node.")
    ] = True
    custom_node_configs: Annotated[
        bool, Meta(description="Keep a CustomNodeConfig for each node.")
    ] = True
    agent_health: AgentHealthSettings = field(default_factory=AgentHealthSettings)
    qos: QosSettings = QosSettings()

    @property
    def companions(self) -> tuple[Kind[Any], ...]:
        kept = {CNR: self.custom_node_resources, CNC: self.custom_node_configs}
        return tuple(kind for kind, is_kept in kept.items() if is_kept)


def _check_selector(text: str, key: str) -> selectors.Selector:
    try:
        return selectors.parse(text)
    except selectors.SelectorError as error:
        raise ValueError(f"{key}: {error}") from None
