"""Feasible nodes, messages and the very allocations, against the real kube-scheduler."""

from collections import Counter

from msgspec.structs import replace

from moorage.api.decode import convert
from moorage.api.devices import RESOURCE_CLAIM
from moorage.api.pod import POD
from moorage.api.quantity import nanos
from tests.differential import device_cluster, device_feature_cluster
from tests.differential.cluster_api import key_of
from tests.differential.edits import change, drop
from tests.differential.harness import compare
from tests.differential.scenario import Difference, Scenario, others_matter, reported, scaled
from tests.support.cel_cases import HOLDING
from tests.support.devices import GATES

_CLAIM, _SLICE = "ResourceClaim", "ResourceSlice"
_RULE, _DEVICES = "DeviceTaintRule", "spec.devices.*"
_PROFILES = [{"schedulerName": "moorage"}]
_REQUESTS = "spec.devices.requests.*"
_DEALLOCATED = "deallocation of ResourceClaim completed"
# kube-scheduler 1.34.3 may take a device for free while its allocation is being written
# (kubernetes/kubernetes#136269). An allocation begins with this write, of a finalizer.
_ALLOCATING = "/resourceclaims/[^/]+$"

RULES = {
    "class selectors": others_matter("DeviceClass", drop("spec.selectors")),
    "request selectors": others_matter(_CLAIM, drop(f"{_REQUESTS}.exactly.selectors")),
    "count": others_matter(_CLAIM, drop(f"{_REQUESTS}.exactly.count")),
    "All": others_matter(_CLAIM, drop(f"{_REQUESTS}.exactly.allocationMode")),
    "adminAccess": others_matter(_CLAIM, drop(f"{_REQUESTS}.exactly.adminAccess")),
    "prioritised lists": others_matter(
        _CLAIM, change(f"{_REQUESTS}.firstAvailable", lambda options: options[:1])
    ),
    "constraints": others_matter(_CLAIM, drop("spec.devices.constraints")),
    "a constraint's requests": others_matter(_CLAIM, drop("spec.devices.constraints.*.requests")),
    "generations": others_matter(_SLICE, drop("spec.pool.generation")),
    "a slice's nodes": others_matter(
        _SLICE, change("spec.nodeSelector.**.values", lambda zones: [*zones, "b"])
    ),
    "a selector's error": lambda case: case.outcome.error,
    **{
        text: reported(text)
        for text in (
            "cannot allocate all claims",
            "still not schedulable, preemption",
            "resourceclaim not available on the node",
            "device class absent does not exist",
        )
    },
}

FEATURE_RULES = {
    "taints": others_matter(_SLICE, drop(f"{_DEVICES}.taints")),
    "tolerations": others_matter(_CLAIM, drop(f"{_REQUESTS}.exactly.tolerations")),
    "taint rules": others_matter(_RULE, drop("spec.deviceSelector")),
    "a rule's device": others_matter(_RULE, drop("spec.deviceSelector.device")),
    "a rule's class": others_matter(
        _RULE, change("spec.deviceSelector.deviceClassName", lambda _: "mig")
    ),
    "a rule's selectors": others_matter(
        _RULE, change("spec.deviceSelector.selectors.*.cel.expression", lambda _: "false")
    ),
    "counters": others_matter(_SLICE, drop(f"{_DEVICES}.consumesCounters")),
    "a device's node": others_matter(_SLICE, change(f"{_DEVICES}.nodeName", lambda _: "directed")),
    "sharing": others_matter(_SLICE, drop(f"{_DEVICES}.allowMultipleAllocations")),
    "capacity requests": others_matter(_CLAIM, drop(f"{_REQUESTS}.exactly.capacity")),
    "shares in use": others_matter(_CLAIM, drop("status.**.consumedCapacity")),
    **{
        part: others_matter(_SLICE, drop(f"{_DEVICES}.**.{part}"))
        for part in ("default", "validValues", "validRange")
    },
    "distinctAttribute": others_matter(_CLAIM, drop("spec.devices.constraints")),
    "extended resources": others_matter("DeviceClass", drop("spec.extendedResourceName")),
    "a device plugin's amount": reported(f"Insufficient {device_feature_cluster.SERVED}"),
}


def _goes_on_to_preempt(case):
    ours = case.outcome.message
    return ours.endswith(_DEALLOCATED) and case.attempt.outcome.message.startswith(f"{ours}, pre")


DIFFERENCES = [Difference("no preemption beside a deallocation", waives=_goes_on_to_preempt)]


def _essence(allocation):
    """kube-scheduler 1.34.3 copies no tolerations, and its share IDs are random."""
    results = [
        replace(
            each,
            tolerations=(),
            share_id=bool(each.share_id),
            consumed_capacity={name: nanos(n) for name, n in each.consumed_capacity.items()},
        )
        for each in allocation.devices.results
    ]
    return results, allocation.devices.config, allocation.node_selector


def _allocations_are_equal(compared):
    async def check(api, placements):
        written = {key_of(each): each for each in await api.list(RESOURCE_CLAIM)}
        pods = {key_of(each): convert(each, POD.model) for each in await api.list(POD)}
        for pod, work in ((pods[p.pod.key], w) for p in placements for w in p.pre_bind_writes):
            keys = [booking.claim.key for booking in work.bookings]
            status = pod.status.extended_resource_claim_status
            assert set(work.mappings) == set(status.request_mappings if status else ())
            if status:
                keys[-1] = f"{pod.metadata.namespace}/{status.resource_claim_name}"
                compared["extended"] += 1
            for key, booking in zip(keys, work.bookings, strict=True):
                theirs, spec = convert(written[key], RESOURCE_CLAIM.model), written[key]["spec"]
                assert booking.claim.spec == theirs.spec
                assert booking.claim.metadata.annotations == theirs.metadata.annotations
                assert booking.claim.metadata.controller == theirs.metadata.controller
                assert _essence(booking.allocation) == _essence(theirs.status.allocation), spec
                assert theirs.is_reserved_for(booking.pod_uid)
                compared[theirs.metadata.name.partition("-")[0]] += 1
                booking.close()

    return check


async def test_devices_agree_with_kube_scheduler(fresh_sandbox):
    compared = Counter()
    scenario = Scenario(
        device_cluster.prepare,
        scaled(2),
        RULES,
        DIFFERENCES,
        _PROFILES,
        check=_allocations_are_equal(compared),
        held_writes=_ALLOCATING,
    )
    report = await compare(fresh_sandbox, scenario)
    assert report.excused[DIFFERENCES[0].name] == report.compared["rounds"] >= scenario.rounds
    assert compared["cel"] == len(HOLDING)
    assert compared["pod"] >= 10 * scenario.rounds


async def test_the_features_behind_gates_agree_with_kube_scheduler(fresh_sandbox):
    compared = Counter()
    scenario = Scenario(
        device_feature_cluster.prepare,
        scaled(2),
        FEATURE_RULES,
        profiles=_PROFILES,
        check=_allocations_are_equal(compared),
        held_writes="/resourceclaims/[^/]+(/status)?$",
        gates=GATES,
    )
    await compare(fresh_sandbox, scenario)
    assert compared["extended"] >= scenario.rounds
    assert compared["pod"] >= 10 * scenario.rounds
