"""What agent health writes on a CNR: a taint, and a condition that says what is being done."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec

from moorage.api.decode import convert, decode
from moorage.api.katalyst.nodes import (
    CNR,
    NO_RECLAIMED,
    OLD_NO_RECLAIMED,
    CustomNodeResource,
    NodeCondition,
    QosTaint,
)
from moorage.controllers.katalyst.lifecycle.agents import Down
from moorage.kube.client import Client
from moorage.kube.paths import object_path

CONDITION = "AgentsHealthy"

Reason = Literal[
    "NoReclaimedPods", "EvictionOff", "Paused", "NotTainted", "Evicting", "EvictionRefused"
]

_PODS_NAMED = 10
_ENDINGS: dict[Reason, str] = {
    "NoReclaimedPods": "No reclaimed_cores pod is left to evict.",
    "EvictionOff": "Would evict {}; --healthz-evict or agentHealth.evict allows that.",
    "Paused": "Would evict {}, but too many nodes are unhealthy.",
    "NotTainted": "Would evict {}, but the node has no taint to keep replacements off it.",
    "Evicting": "Evicting {}.",
    "EvictionRefused": "Could not evict {}; the log says why.",
}

Entry = dict[str, Any]


def is_tainted(cnr: CustomNodeResource) -> bool:
    return any(map(_is_ours, cnr.spec.taints))


def condition_of(cnr: CustomNodeResource) -> NodeCondition | None:
    return next((each for each in cnr.status.conditions if each.type == CONDITION), None)


def new_condition(down: Down, reason: Reason, pods: Sequence[str]) -> NodeCondition:
    agents = ", ".join(f"{agent} is {state}" for agent, state in down.items())
    named = ", ".join(pods[:_PODS_NAMED])
    if len(pods) > _PODS_NAMED:
        named += f" and {len(pods) - _PODS_NAMED} more"
    return NodeCondition(CONDITION, "False", reason, f"{agents}. {_ENDINGS[reason].format(named)}")


async def write_taint(client: Client, name: str, *, tainted: bool) -> bool:
    def is_ours(entry: Entry) -> bool:
        return _is_ours(convert(entry, QosTaint))

    taint = await _suitable_taint(client, name) if tainted else None
    return await _replace(client, name, "spec", "taints", is_ours, taint)


async def write_condition(client: Client, name: str, condition: NodeCondition | None) -> bool:
    def is_ours(entry: Entry) -> bool:
        return entry.get("type") == CONDITION

    return await _replace(client, name, "status", "conditions", is_ours, condition)


def _is_ours(taint: QosTaint) -> bool:
    return taint in (NO_RECLAIMED, OLD_NO_RECLAIMED)


async def _suitable_taint(client: Client, name: str) -> QosTaint:
    """Today's CRD requires a level, and the old one drops it. A dry run shows which is in force."""
    reply = await client.request(
        "PATCH",
        object_path(CNR, name),
        {"spec": {"taints": [NO_RECLAIMED]}},
        params={"dryRun": "All", "fieldValidation": "Ignore"},
        content_type="application/merge-patch+json",
    )
    return NO_RECLAIMED if is_tainted(decode(reply, CustomNodeResource)) else OLD_NO_RECLAIMED


async def _replace(
    client: Client,
    name: str,
    section: str,
    field: str,
    is_ours: Callable[[Entry], bool],
    new: msgspec.Struct | None,
) -> bool:
    """Say if a write was needed. A list is patched whole, so others' entries are read afresh."""
    cnr = msgspec.json.decode(await client.get_raw(CNR, name))
    present = (cnr.get(section) or {}).get(field) or []
    wanted = [msgspec.to_builtins(new)] if new else []
    if [entry for entry in present if is_ours(entry)] == wanted:
        return False
    entries = [entry for entry in present if not is_ours(entry)] + wanted
    body = {
        "metadata": {"resourceVersion": cnr["metadata"]["resourceVersion"]},
        section: {field: entries or None},
    }
    await client.patch(CNR, name, body, subresource="status" if section == "status" else "")
    return True
