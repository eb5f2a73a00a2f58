"""Checks on the custom kinds of gangs, quotas and queues. What they let through may get a note."""

from typing import Any

from moorage.api.elastic_quota import QUOTA_KINDS
from moorage.api.meta import Kind
from moorage.api.network_topology import HYPER_NODE
from moorage.api.pod_group import OLD_POD_GROUP, POD_GROUP, VOLCANO_GROUP
from moorage.api.requests import is_counted
from moorage.api.volcano import QUEUE
from moorage.simulate.validation.common import (
    label_key,
    label_selector,
    node_resources,
    signed_quantity,
)
from moorage.simulate.validation.pods import PREFERRED, REQUIRED
from moorage.simulate.validation.rules import (
    INT32_MAX,
    Rule,
    Verdict,
    boolean,
    fields,
    integer,
    list_of,
    map_of,
    one_of,
    text,
)


def _amount(value: Any, path: str, verdict: Verdict) -> None:
    faults = len(verdict.faults)
    signed_quantity(value, path, verdict)
    if type(value) is float and len(verdict.faults) == faults:
        verdict.refuse(path, f'this kind takes a fraction only as text; write "{value}"')


_amounts = map_of(text, _amount)
_int32 = integer(-INT32_MAX - 1)


def _guarantee(value: Any, path: str, verdict: Verdict) -> None:
    """A cluster would drop a resource that is written one level too high."""
    if isinstance(value, dict) and any(is_counted(str(key)) for key in value):
        verdict.refuse(path, 'put the amounts under "resource"')
    else:
        fields({"resource": node_resources})(value, path, verdict)


def _group_spec(min_member: Rule) -> Rule:
    return fields(
        {"minMember": min_member, "minResources": _amounts, "scheduleTimeoutSeconds": _int32}
    )


network_topology = fields(
    {"mode": one_of("hard", "soft"), "highestTierAllowed": integer(), "highestTierName": text}
)
_sub_group_policy = fields(
    {
        "name": text,
        "labelSelector": label_selector,
        "matchLabelKeys": list_of(label_key),
        "subGroupSize": integer(1),
        "minSubGroups": integer(),
        "networkTopology": network_topology,
    },
    required="name",
)
_volcano_group_spec = fields(
    {
        "minMember": integer(),
        "minTaskMember": map_of(text, _int32),
        "minResources": _amounts,
        "queue": text,
        "priorityClassName": text,
        "networkTopology": network_topology,
        "subGroupPolicy": list_of(_sub_group_policy),
    }
)
_node_groups = fields(dict.fromkeys((REQUIRED, PREFERRED), list_of(text)))
_queue_spec = fields(
    {
        "weight": integer(),
        "priority": integer(),
        "parent": text,
        "reclaimable": boolean,
        "capability": node_resources,
        "deserved": node_resources,
        "guarantee": _guarantee,
        "affinity": fields(
            {"nodeGroupAffinity": _node_groups, "nodeGroupAntiAffinity": _node_groups}
        ),
    },
    unread="type extendClusters dequeueStrategy",
)
_member_selector = fields(
    {
        "exactMatch": fields({"name": text}, required="name"),
        "regexMatch": fields({"pattern": text}, required="pattern"),
        "labelMatch": label_selector,
    }
)
_member = fields(
    {"type": one_of("Node", "HyperNode"), "selector": _member_selector}, required="type"
)
_hyper_node_spec = fields(
    {"tier": integer(), "tierName": text, "members": list_of(_member)}, required="tier"
)

SHARING_SPECS: dict[Kind[Any], Rule] = {
    POD_GROUP: _group_spec(integer(1)),
    OLD_POD_GROUP: _group_spec(_int32),
    VOLCANO_GROUP: _volcano_group_spec,
    QUEUE: _queue_spec,
    HYPER_NODE: _hyper_node_spec,
    **dict.fromkeys(QUOTA_KINDS, fields({"min": _amounts, "max": _amounts})),
}
