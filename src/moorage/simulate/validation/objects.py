"""Checks on whole objects, by kind."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE, TAINT_RULES
from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.job import JOB
from moorage.api.meta import Kind
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.resource_quota import RESOURCE_QUOTA
from moorage.api.selectors import LabelSelector, from_labels, matches
from moorage.api.workloads import REPLICA_SET, REPLICATION_CONTROLLER, SERVICE, STATEFUL_SET
from moorage.files.strict import Fault
from moorage.simulate.findings import Findings
from moorage.simulate.kinds import (
    DAEMON_SET,
    DEPLOYMENT,
    LIMIT_RANGE,
    RESOURCE_CLAIM_TEMPLATE,
    RUNTIME_CLASS,
)
from moorage.simulate.manifests import Body, Manifest
from moorage.simulate.validation import devices, disruption, pods
from moorage.simulate.validation.common import (
    EFFECTS,
    label_selector,
    label_value,
    labels,
    metadata,
    node_resources,
    optional_label_key,
    pod_resources,
    quantity,
)
from moorage.simulate.validation.jobs import job_spec, job_status
from moorage.simulate.validation.native_groups import NATIVE_SPECS
from moorage.simulate.validation.operators import OPERATOR_SPECS
from moorage.simulate.validation.rules import (
    Check,
    Rule,
    Verdict,
    anything,
    boolean,
    fields,
    integer,
    list_of,
    map_of,
    one_of,
    text,
)
from moorage.simulate.validation.sharing import SHARING_SPECS
from moorage.simulate.validation.storage import STORAGE_FIELDS, claim_template


def validate(manifest: Manifest, findings: Findings) -> bool:
    """Report the object's faults, and return whether it is sound."""
    verdict = Verdict()
    _RULES.get(manifest.kind, _any_object)(manifest.body, "", verdict)
    for field, message in verdict.faults:
        findings.error(manifest.fault(field, message))
    for field in verdict.unknown_fields:
        anywhere = re.sub(r"\[\d+\]", "[]", field)
        findings.note("ignored unknown fields", f"{manifest.kind.name} {anywhere}")
    return not verdict.faults


def _object(parts: Mapping[str, Rule], required: str = "", unread: str = "") -> Rule:
    return fields(
        {"metadata": metadata, **parts},
        required=required,
        unread=f"apiVersion kind status {unread}",
    )


def _any_object(body: Body, path: str, verdict: Verdict) -> None:
    metadata(body["metadata"], "metadata", verdict)


def _check_selects_template(spec: Body) -> Iterator[Fault]:
    selector = msgspec.convert(spec["selector"], LabelSelector).compile()
    if not selector:
        yield "selector", "is empty; put the template's labels under matchLabels"
    elif not matches(selector, _template_labels(spec)):
        yield "selector", "does not match template.metadata.labels; make them agree"


def _check_plain_selector(spec: Body) -> Iterator[Fault]:
    if not matches(from_labels(spec.get("selector", {})), _template_labels(spec)):
        yield "selector", "does not match template.metadata.labels; make them agree"


def _template_labels(spec: Body) -> dict[str, str]:
    template_labels: dict[str, str] = spec["template"].get("metadata", {}).get("labels", {})
    return template_labels


def _workload(
    parts: Mapping[str, Rule],
    unread: str,
    required: str = "selector template",
    check: Check = _check_selects_template,
) -> Rule:
    spec = fields(
        {"selector": label_selector, "template": pods.pod_template, **parts},
        required=required,
        unread=f"minReadySeconds revisionHistoryLimit {unread}",
        check=check,
    )
    return _object({"spec": spec}, required="spec")


_taint = fields(
    {"key": optional_label_key, "value": label_value, "effect": one_of(*EFFECTS)},
    required="key effect",
    unread="timeAdded",
)

_quota_amounts = map_of(text, quantity)

_RULES: dict[Kind[Any], Rule] = {
    **{kind: _object(*parts) for kind, parts in STORAGE_FIELDS.items()},
    **{kind: _object({"spec": spec}) for kind, spec in SHARING_SPECS.items()},
    **{kind: _object({"spec": spec}, required="spec") for kind, spec in NATIVE_SPECS.items()},
    **{kind: _object({"spec": spec}, required="spec") for kind, spec in OPERATOR_SPECS.items()},
    POD: _object({"spec": pods.pod_spec, "status": pods.pod_status}, required="spec"),
    NODE: _object(
        {
            "spec": fields(
                {
                    "taints": list_of(_taint),
                    "unschedulable": boolean,
                    "podPreemptionPolicy": fields({"disableResizePreemption": list_of(text)}),
                },
                unread="configSource externalID podCIDR podCIDRs providerID",
            ),
            "status": fields(
                {
                    "capacity": node_resources,
                    "allocatable": node_resources,
                    "images": anything,
                    "declaredFeatures": list_of(text),
                },
                unread="*",
            ),
        }
    ),
    SERVICE: _object({"spec": fields({"selector": labels}, unread="ports *")}),
    DEPLOYMENT: _workload(
        {"replicas": integer(), "paused": boolean}, "strategy progressDeadlineSeconds"
    ),
    REPLICA_SET: _workload({"replicas": integer()}, ""),
    REPLICATION_CONTROLLER: _workload(
        {"replicas": integer(), "selector": labels}, "", "template", _check_plain_selector
    ),
    STATEFUL_SET: _workload(
        {
            "replicas": integer(),
            "ordinals": fields({"start": integer()}),
            "volumeClaimTemplates": list_of(claim_template),
        },
        "serviceName podManagementPolicy updateStrategy persistentVolumeClaimRetentionPolicy",
    ),
    DAEMON_SET: _workload({}, "updateStrategy"),
    JOB: _object({"spec": job_spec, "status": job_status}, required="spec"),
    DISRUPTION_BUDGET: _object({"spec": disruption.budget_spec}),
    DEVICE_CLASS: _object({"spec": devices.class_spec}),
    RESOURCE_SLICE: _object({"spec": devices.slice_spec}, required="spec"),
    RESOURCE_CLAIM: _object({"spec": devices.claim_spec, "status": devices.claim_status}),
    **dict.fromkeys(TAINT_RULES, _object({"spec": devices.taint_rule_spec}, required="spec")),
    RESOURCE_CLAIM_TEMPLATE: _object({"spec": devices.template_spec}, required="spec"),
    PRIORITY_CLASS: _object(
        {
            "value": pods.priority,
            "globalDefault": boolean,
            "preemptionPolicy": pods.preemption_policy,
        },
        unread="description",
    ),
    RUNTIME_CLASS: _object(
        {
            "overhead": fields({"podFixed": pod_resources}),
            "scheduling": fields({"nodeSelector": labels, "tolerations": pods.tolerations}),
        },
        unread="handler",
    ),
    RESOURCE_QUOTA: _object(
        {
            "spec": fields({"hard": _quota_amounts}, unread="scopes scopeSelector"),
            "status": fields({"hard": _quota_amounts, "used": _quota_amounts}),
        }
    ),
    LIMIT_RANGE: _object(
        {
            "spec": fields(
                {
                    "limits": list_of(
                        fields(
                            {"type": text}
                            | dict.fromkeys(
                                ("default", "defaultRequest", "min", "max"), node_resources
                            ),
                            required="type",
                            unread="maxLimitRequestRatio",
                        )
                    )
                }
            )
        }
    ),
}
