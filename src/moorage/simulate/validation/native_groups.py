"""Checks on Kubernetes' own PodGroups and Workloads, and on how a Job asks for one."""

from collections.abc import Iterator
from typing import Any

from moorage.api.meta import Kind
from moorage.api.scheduling import ALPHA_NATIVE_GROUP, COMPOSITE_GROUP, NATIVE_GROUP, WORKLOAD
from moorage.files.strict import Fault
from moorage.simulate.manifests import Body
from moorage.simulate.validation import pods
from moorage.simulate.validation.common import label_key, object_name
from moorage.simulate.validation.devices import pod_claims
from moorage.simulate.validation.rules import (
    Rule,
    exactly_one,
    fields,
    integer,
    list_of,
    named_list,
    one_of,
    text,
)

_MOST_CLAIMS = 4
_empty = fields({})


def _policy(required: str, count: str = "minCount") -> Rule:
    gang = fields({count: integer(1)}, required=required)
    return fields({"basic": _empty, "gang": gang}, check=exactly_one("basic", "gang"))


def _check_claims(spec: Body) -> Iterator[Fault]:
    if len(spec.get("resourceClaims", ())) > _MOST_CLAIMS:
        yield "resourceClaims", f"a group has at most {_MOST_CLAIMS}; put more requests in each"


_SHARED: dict[str, Rule] = {
    "disruptionMode": fields({"single": _empty, "all": _empty}, check=exactly_one("single", "all")),
    "resourceClaims": pod_claims,
    "schedulingConstraints": fields(
        {"topology": list_of(fields({"key": label_key}, required="key"))}
    ),
}
_GROUP = _SHARED | {
    "schedulingPolicy": _policy("minCount"),
    "priority": pods.priority,
    "priorityClassName": text,
}
_CHILD = {"preemptionPolicy": pods.preemption_policy, "parentCompositePodGroupName": text}

job_scheduling = fields(_SHARED | {"schedulingPolicy": _policy("")}, check=_check_claims)

NATIVE_SPECS: dict[Kind[Any], Rule] = {
    WORKLOAD: fields(
        {
            "podGroups": named_list(
                fields({"name": object_name, "policy": _policy("minCount")}, required="name policy")
            )
        },
        required="podGroups",
        unread="controllerRef",
    ),
    ALPHA_NATIVE_GROUP: fields(
        _GROUP | {"disruptionMode": one_of("Pod", "PodGroup")},
        required="schedulingPolicy",
        unread="podGroupTemplateRef",
        check=_check_claims,
    ),
    NATIVE_GROUP: fields(
        _GROUP | _CHILD,
        required="schedulingPolicy",
        unread="workloadRef",
        check=_check_claims,
    ),
    COMPOSITE_GROUP: fields(
        {name: rule for name, rule in _GROUP.items() if name != "resourceClaims"}
        | _CHILD
        | {"schedulingPolicy": _policy("minGroupCount", "minGroupCount")},
        required="schedulingPolicy",
        unread="workloadRef",
    ),
}
