"""Checks on a pod's spec."""

from collections.abc import Iterator

from moorage.api.affinity import taint_number
from moorage.api.quantity import NANO, nanos
from moorage.api.requests import is_extended, is_pod_level
from moorage.files.strict import Fault
from moorage.simulate.manifests import Body
from moorage.simulate.validation.common import (
    EFFECTS,
    label_key,
    label_selector,
    labels,
    node_selector_term,
    object_name,
    optional_label_key,
    pod_resources,
    template_metadata,
)
from moorage.simulate.validation.devices import pod_claims
from moorage.simulate.validation.rules import (
    INT32_MAX,
    boolean,
    fields,
    integer,
    list_of,
    one_of,
    text,
)
from moorage.simulate.validation.storage import pod_volume

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# Of a pod's spec, which some operators take outside one.
PLACING_FIELDS = (
    "affinity nodeSelector tolerations priorityClassName hostNetwork containers initContainers "
    "schedulingGates"
)

priority = integer(-INT32_MAX - 1)
preemption_policy = one_of("PreemptLowerPriority", "Never")


def check_resources(resources: Body) -> Iterator[Fault]:
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    for name, request in requests.items():
        if name in limits and nanos(request) > nanos(limits[name]):
            yield (
                f"requests.{name}",
                f"{request} is above the limit of {limits[name]}; lower it or raise the limit",
            )
    for part, amounts in (("requests", requests), ("limits", limits)):
        for name, amount in amounts.items():
            if is_extended(name) and nanos(amount) % NANO:
                yield f"{part}.{name}", f"{amount} is a fraction; ask for whole units"


def _check_pod_level(resources: Body) -> Iterator[Fault]:
    yield from check_resources(resources)
    for part in ("requests", "limits"):
        for name in resources.get(part, {}):
            if not is_pod_level(name):
                yield f"{part}.{name}", "cannot be set for a whole pod; move it to a container"


_RESOURCES = {"requests": pod_resources, "limits": pod_resources}
container_resources = fields(_RESOURCES, unread="claims", check=check_resources)

_mounts = list_of(fields({"bindMountOptions": list_of(text)}, unread="*"))
_restart_rule = fields(
    {"action": one_of("Restart", "RestartAllContainers")}, required="action", unread="exitCodes"
)

_container = fields(
    {
        "name": text,
        "image": text,
        "resources": container_resources,
        "restartPolicy": one_of("Always", "OnFailure", "Never"),
        "restartPolicyRules": list_of(_restart_rule),
        "volumeMounts": _mounts,
        "ports": list_of(
            fields(
                {
                    "containerPort": integer(1, 65535),
                    "hostPort": integer(0, 65535),
                    "hostIP": text,
                    "protocol": one_of("", "TCP", "UDP", "SCTP"),
                },
                unread="name",
            )
        ),
    },
    unread="args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe "
    "resizePolicy securityContext startupProbe stdin stdinOnce tty "
    "terminationMessagePath terminationMessagePolicy volumeDevices workingDir",
)


def _check_toleration(toleration: Body) -> Iterator[Fault]:
    exists = toleration.get("operator") == "Exists"
    if exists and toleration.get("value"):
        yield "value", "must be empty with the operator Exists; remove it, or use Equal"
    if not exists and not toleration.get("key"):
        yield "key", "is empty; name a key, or use the operator Exists to tolerate every taint"
    if toleration.get("operator") in ("Lt", "Gt") and (
        taint_number(toleration.get("value", "")) is None
    ):
        yield "value", 'must be a whole number with Lt or Gt; write it like "900"'


tolerations = list_of(
    fields(
        {
            "key": optional_label_key,
            "operator": one_of("", "Equal", "Exists", "Lt", "Gt"),
            "value": text,
            "effect": one_of("", *EFFECTS),
            "tolerationSeconds": integer(-(2**63), 2**63 - 1),
        },
        check=_check_toleration,
    )
)

_weight = integer(1, 100)
_node_affinity = fields(
    {
        REQUIRED: fields(
            {"nodeSelectorTerms": list_of(node_selector_term)}, required="nodeSelectorTerms"
        ),
        PREFERRED: list_of(
            fields({"weight": _weight, "preference": node_selector_term}, required="weight")
        ),
    }
)


def _check_label_keys(term: Body) -> Iterator[Fault]:
    for keys in ("matchLabelKeys", "mismatchLabelKeys"):
        if term.get(keys) and "labelSelector" not in term:
            yield keys, 'needs a selector to add to; write "labelSelector: {}"'


_affinity_term = fields(
    {
        "topologyKey": optional_label_key,
        "labelSelector": label_selector,
        "namespaces": list_of(text),
        "namespaceSelector": label_selector,
        "matchLabelKeys": list_of(label_key),
        "mismatchLabelKeys": list_of(label_key),
    },
    required="topologyKey",
    check=_check_label_keys,
)
_pod_affinity = fields(
    {
        REQUIRED: list_of(_affinity_term),
        PREFERRED: list_of(
            fields(
                {"weight": _weight, "podAffinityTerm": _affinity_term},
                required="weight podAffinityTerm",
            )
        ),
    }
)


def _check_spread(constraint: Body) -> Iterator[Fault]:
    yield from _check_label_keys(constraint)
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        yield "minDomains", "works only with DoNotSchedule; remove it"


_spread_constraint = fields(
    {
        "maxSkew": integer(1),
        "topologyKey": text,
        "whenUnsatisfiable": one_of("DoNotSchedule", "ScheduleAnyway"),
        "labelSelector": label_selector,
        "minDomains": integer(1),
        "nodeAffinityPolicy": one_of("Honor", "Ignore"),
        "nodeTaintsPolicy": one_of("Honor", "Ignore"),
        "matchLabelKeys": list_of(label_key),
    },
    required="maxSkew topologyKey whenUnsatisfiable",
    check=_check_spread,
)


def _check_spec(spec: Body) -> Iterator[Fault]:
    seen = set()
    for index, constraint in enumerate(spec.get("topologySpreadConstraints", ())):
        identity = constraint["topologyKey"], constraint["whenUnsatisfiable"]
        if identity in seen:
            yield (
                f"topologySpreadConstraints[{index}]",
                "repeats the topologyKey and whenUnsatisfiable of an earlier one; keep one",
            )
        seen.add(identity)
    for index, container in enumerate(spec["containers"] if spec.get("hostNetwork") else ()):
        for number, port in enumerate(container.get("ports", ())):
            if port.get("hostPort") and port["hostPort"] != port.get("containerPort"):
                yield (
                    f"containers[{index}].ports[{number}].hostPort",
                    "must equal containerPort under hostNetwork; remove it",
                )


pod_spec = fields(
    {
        "containers": list_of(_container),
        "initContainers": list_of(_container),
        "ephemeralContainers": list_of(fields({"volumeMounts": _mounts}, unread="*")),
        "resources": fields(_RESOURCES, unread="claims", check=_check_pod_level),
        "overhead": pod_resources,
        "nodeName": text,
        "nodeSelector": labels,
        "affinity": fields(
            {
                "nodeAffinity": _node_affinity,
                "podAffinity": _pod_affinity,
                "podAntiAffinity": _pod_affinity,
            }
        ),
        "tolerations": tolerations,
        "topologySpreadConstraints": list_of(_spread_constraint),
        "schedulerName": text,
        "schedulingGates": list_of(fields({"name": text}, required="name")),
        "priority": priority,
        "priorityClassName": text,
        "preemptionPolicy": preemption_policy,
        "restartPolicy": one_of("", "Always", "OnFailure", "Never"),
        "activeDeadlineSeconds": integer(1),
        "terminationGracePeriodSeconds": integer(-(2**63), 2**63 - 1),
        "runtimeClassName": text,
        "hostNetwork": boolean,
        "hostUsers": boolean,
        "volumes": list_of(pod_volume),
        "resourceClaims": pod_claims,
        "schedulingGroup": fields({"podGroupName": object_name}, required="podGroupName"),
        "workloadRef": fields(
            dict.fromkeys(("name", "podGroup", "podGroupReplicaKey"), object_name),
            required="name podGroup",
        ),
    },
    required="containers",
    unread="automountServiceAccountToken dnsConfig dnsPolicy "
    "enableServiceLinks evictionResponders hostAliases hostIPC hostPID hostname "
    "hostnameOverride imagePullSecrets os readinessGates "
    "securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace "
    "subdomain",
    check=_check_spec,
)

pod_template = fields({"metadata": template_metadata, "spec": pod_spec}, required="spec")

_SIZES = {"resources": fields(_RESOURCES, unread="*"), "allocatedResources": pod_resources}
_container_statuses = list_of(fields(_SIZES, unread="*"))
pod_status = fields(
    {"containerStatuses": _container_statuses, "initContainerStatuses": _container_statuses}
    | _SIZES,
    unread="*",
)
