"""The flags of the lifecycle controller."""

import msgspec

from moorage.compat.flags import BOOLEAN, DURATION, NUMBER, PAIRS, TEXT, Flag, Flags, Warn, ignored
from moorage.compat.katalyst.qos import qos_args
from moorage.compat.origins import Given, build, from_flags
from moorage.controllers.katalyst.lifecycle.settings import AgentHealthSettings
from moorage.controllers.settings import ControllerSettings
from moorage.errors import UserError

_AGENTS, _PERIODS = "healthz-agent-selector", "healthz-unhealthy-agent-periods"
_USUAL = AgentHealthSettings()

# By native key.
_HEALTH = {
    "enabled": Flag("healthz-enabled", BOOLEAN, False, "Check agents, and taint their CNRs."),
    "evict": Flag("healthz-evict", BOOLEAN, False, "Also evict reclaimed pods. moorage's own."),
    "dryRun": Flag("healthz-dry-run", BOOLEAN, False, "Only log and count unhealthy agents."),
    "nodeSelector": Flag("healthz-node-selector", TEXT, "", "Check only these nodes."),
    "checkPeriod": Flag(
        "healthz-period-check", DURATION, _USUAL.check_period, "Time between checks."
    ),
    "unhealthyPeriod": Flag(
        "healthz-unhealthy-period", DURATION, _USUAL.unhealthy_period, "An agent's time to recover."
    ),
    "taintQps": Flag("healthz-taint-qps", NUMBER, _USUAL.taint_qps, "Nodes tainted a second."),
    "evictQps": Flag("healthz-evict-qps", NUMBER, _USUAL.evict_qps, "Nodes cleared a second."),
    "taintThreshold": Flag(
        "healthz-taint-threshold",
        NUMBER,
        _USUAL.taint_threshold,
        "Tainting pauses while over 2 nodes and this share are unhealthy.",
    ),
    "evictThreshold": Flag(
        "healthz-evict-threshold", NUMBER, _USUAL.evict_threshold, "The same for evictions."
    ),
}

FLAGS = [
    Flag("cnr-lifecycle-enabled", BOOLEAN, True, "Keep a CustomNodeResource for each node."),
    Flag("cnc-lifecycle-enabled", BOOLEAN, True, "Keep a CustomNodeConfig for each node."),
    *_HEALTH.values(),
    Flag(_AGENTS, PAIRS, tuple(_USUAL.agents.items()), "Each agent, and a selector for its pods."),
    Flag(_PERIODS, PAIRS, (), "Seconds to recover, for single agents."),
    *ignored("an unhealthy node is looked at every 30 s", {"healthz-handle-period": DURATION}),
    *ignored("every agent is handled alike", {"healthz-agent-handles": PAIRS}),
]


def settings(flags: Flags, warn: Warn) -> ControllerSettings:
    agents = dict(flags[_AGENTS])
    given = from_flags(flags, {key: flag.name for key, flag in _HEALTH.items()}) | {
        "agents": Given(agents, f"--{_AGENTS}"),
        "agentPeriods": Given(_periods(flags, agents, warn), f"--{_PERIODS}"),
    }
    health = build(AgentHealthSettings, given)
    if health.evict and not health.enabled:
        warn("--healthz-evict is ignored: it needs --healthz-enabled")
    args = {
        "customNodeResources": flags["cnr-lifecycle-enabled"],
        "customNodeConfigs": flags["cnc-lifecycle-enabled"],
        "agentHealth": msgspec.to_builtins(health),
        "qos": qos_args(flags),
    }
    return ControllerSettings(args=args)


def _periods(flags: Flags, agents: dict[str, str], warn: Warn) -> dict[str, str]:
    periods = {}
    for agent, text in flags[_PERIODS]:
        if not (text.isascii() and text.isdigit()):
            raise UserError(f"--{_PERIODS}: give whole seconds, as in katalyst-agent=600")
        if agent in agents:
            periods[agent] = f"{text}s"
        else:
            warn(f'--{_PERIODS}: "{agent}" is ignored: --{_AGENTS} has no such agent')
    return periods
