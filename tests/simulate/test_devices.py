from collections import Counter

import msgspec
import pytest

from moorage.api.decode import convert
from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE, TAINT_RULES
from moorage.compat.any_config import load_any_config
from moorage.errors import UserError
from moorage.simulate.findings import Findings
from moorage.simulate.run import simulate
from moorage.snapshot.format import Snapshot
from moorage.snapshot.scrub import Scrubber
from tests.simulate.inputs import documents, node, pod, workload
from tests.support.builders import GPU, container, taint
from tests.support.devices import (
    allocated,
    claim,
    claim_template,
    counter_set,
    device,
    device_class,
    drawing,
    gpus,
    leftover,
    request,
    resource_slice,
    same,
    shared,
    slow_device,
    taint_rule,
    using,
)

CLUSTER = [
    device_class(),
    *(each for name in "ab" for each in (node(name), resource_slice(name, gpus(4)))),
]


def run(*objects, findings=None):
    return simulate(
        documents(*CLUSTER, *objects), load_any_config(None), findings or Findings(), seed=0
    )


def test_each_pod_gets_a_claim_of_its_own_from_a_template():
    pods = {"resourceClaims": using(template="pair")}
    outcome = run(
        claim_template("pair", request("r", 2)), workload("Job", "j", pods, parallelism=5)
    )
    assert Counter(outcome.placements.values()) == {"a": 2, "b": 2}
    [message] = outcome.unschedulable.values()
    assert "2 cannot allocate all claims" in message


def test_pods_that_share_a_claim_share_a_node():
    outcome = run(
        claim("c"), workload("Deployment", "d", {"resourceClaims": using("c")}, replicas=6)
    )
    assert list(Counter(outcome.placements.values()).values()) == [6]


def test_a_stranded_claim_is_allocated_afresh():
    outcome = run(allocated(claim("c"), "gone", "gpu-0"), pod("p", resourceClaims=using("c")))
    assert (list(outcome.placements), outcome.unschedulable) == (["default/p"], {})


def test_a_preempted_pod_gives_up_its_devices():
    victim = pod("victim", {"uid": "v"}, cpu="4", nodeName="a", resourceClaims=using("old"))
    on_a = {"nodeSelector": {"kubernetes.io/hostname": "a"}}
    outcome = run(
        allocated(claim("old"), "a", "gpu-0", users=["v"]),
        victim,
        pod("urgent", cpu="1", priority=9, **on_a),
        claim("new", request("r", 4)),
        pod("next", resourceClaims=using("new"), **on_a),
    )
    assert outcome.placements == {"default/urgent": "a", "default/next": "a"}


def test_a_missing_template_is_noted_and_its_pod_waits():
    findings = Findings()
    outcome = run(pod("p", resourceClaims=using(template="absent")), findings=findings)
    assert "ResourceClaim not created yet" in outcome.unschedulable["default/p"]
    assert findings.notes == [
        "pods name ResourceClaimTemplates that the input lacks: default/absent"
    ]


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
def test_a_taint_rule_is_read_in_each_version(version):
    pods = {"resourceClaims": using(template="one")}
    rule = taint_rule("broken", taint("broken", "NoExecute"), version, pool="a")
    outcome = run(rule, claim_template("one"), workload("Job", "j", pods, parallelism=5))
    assert Counter(outcome.placements.values()) == {"b": 4}


def test_a_preempted_pod_gives_up_the_devices_of_its_extended_resource():
    on_a = {"nodeSelector": {"kubernetes.io/hostname": "a"}}
    whole = {"containers": [container(cpu="4", more={GPU: "4"})]}
    held = leftover("victim", *(f"gpu-{n}" for n in range(4)))
    held["status"] = allocated(held, "a", *(f"gpu-{n}" for n in range(4)))["status"]
    outcome = run(
        device_class("serving", extendedResourceName=GPU),
        held,
        pod("victim", {"uid": "uid-default-victim"}, nodeName="a", **whole),
        pod("urgent", cpu="1", priority=9, **on_a),
        pod("next", containers=[container(more={GPU: "4"})], **on_a),
    )
    assert outcome.placements == {"default/urgent": "a", "default/next": "a"}


def snapshot_of(*manifests):
    kinds = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM, TAINT_RULES[0])
    lists = [
        {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "items": [
                Scrubber([])(convert(m, kind.model)) for m in manifests if m["kind"] == kind.name
            ],
        }
        for kind in kinds
    ]
    return msgspec.to_builtins(Snapshot(taken_at="2026-01-31T09:00:00Z", lists=[])) | {
        "lists": lists
    }


def test_a_snapshot_keeps_all_that_bears_on_allocation():
    cards = [shared("gpu-0", "4"), shared("gpu-1", "4", {"default": "1"}) | drawing("s", x=1)]
    cards += [device("overlaps") | drawing("s", x=1), device("left")]
    snapshot = snapshot_of(
        device_class(extendedResourceName=GPU),
        resource_slice("n", cards, sharedCounters=[counter_set("s", x=1)]),
        taint_rule("r", taint("k"), device="gpu-0"),
        allocated(claim("c"), "n", "gpu-1", share={"memory": "2"}),
        leftover("p0", "left"),
    )
    pods = [
        pod(f"p{n}", {"uid": f"uid-default-p{n}"}, containers=[container(more={GPU: "1"})])
        for n in range(5)
    ]
    outcome = simulate(documents(snapshot, node("n"), *pods), load_any_config(None), Findings())
    assert (len(outcome.placements), len(outcome.unschedulable)) == (3, 2)


def test_a_bad_quantity_in_an_edited_snapshot_is_named():
    with pytest.raises(UserError, match=r'items\[0\].*"\?" is not a quantity'):
        run(snapshot_of(allocated(claim("c"), "a", "gpu-0", share={"memory": "?"})))


def slice_of(**fields):
    return resource_slice("c", [device("d") | fields])


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (claim("c", request("r", 1, "1 +")), "selectors[0].cel.expression: is not valid CEL"),
        (claim("c", {"name": "r"}), "requests[0]: needs exactly one of: exactly, firstAvailable"),
        (claim("c", {"name": "r", "deviceClassName": "gpu"}), "needs exactly one of: exactly"),
        (claim("c", request(), request()), "requests[1].name: is used twice"),
        (claim("c", request(alocationMode="All")), 'did you mean "allocationMode"?'),
        (claim("c", request(allocationMode="All")), "count: has no meaning"),
        (
            claim("c", constraints=[same("numa", "typo")]),
            '"typo" is not a request; use one of: gpu',
        ),
        (claim_template("t", constraints=[{"matchAttribute": "numa"}]), '"numa" has no domain'),
        (resource_slice(None, [], pool="p"), "spec: needs exactly one of: nodeName, nodeSelector"),
        (resource_slice("c", [device("d", v={"version": "1.0"})]), "is not a semantic version"),
        (resource_slice("c", [device("d", v={})]), "needs one int, bool, string or version"),
        (resource_slice("c", [device("d", "lots")]), '"lots" is not a quantity'),
        (slice_of(taints=[{"key": "k", "effect": "Never"}]), "taints[0].effect: "),
        (slice_of(**drawing("s", x="many")), 'counters.x.value: "many" is not a quantity'),
        (slice_of(nodeName="a"), "devices[0].nodeName: needs perDeviceNodeSelection"),
        (
            resource_slice(None, gpus(1), pool="p", perDeviceNodeSelection=True),
            "spec.devices[0]: needs exactly one of: nodeName, nodeSelector, allNodes",
        ),
        (slice_of(**shared("d", "4", {"validValues": ["1"]})), "requestPolicy.default: is missing"),
        (
            slice_of(capacity=shared("d", "4", {"default": "1"})["capacity"]),
            "requestPolicy: needs allowMultipleAllocations",
        ),
        (claim("c", request(capacity={"requests": {"m": "?"}})), '"?" is not a quantity'),
        (claim("c", request(tolerations=[{"operator": "Gt"}])), "tolerations[0].operator: "),
        (allocated(claim("c"), "a", "gpu-0", share={"m": "?"}), '"?" is not a quantity'),
        (taint_rule("r", {"key": "k"}), "spec.taint.effect: is required"),
        (taint_rule("r", taint("k"), devise="a"), 'did you mean "device"?'),
        (device_class("c", extendedResourceName="gpu"), "like example.com/gpu"),
        (pod("p", resourceClaims=[{"name": "c"}]), "resourceClaims[0]: needs exactly one of"),
    ],
)
def test_a_mistake_is_named(manifest, complaint):
    with pytest.raises(UserError) as caught:
        run(manifest)
    assert complaint in str(caught.value)


def test_binding_conditions_are_taken_to_be_met():
    devices = resource_slice("slow", [slow_device("gpu")], driver="fabric.example.com")
    wanted = claim("c", request(of="fabric"))
    users = [pod(name, resourceClaims=using("c")) for name in "pq"]
    outcome = run(
        node("slow"), device_class("fabric", "fabric.example.com"), devices, wanted, *users
    )
    assert outcome.placements == {"default/p": "slow", "default/q": "slow"}


@pytest.mark.parametrize(
    "asks",
    [{"resourceClaims": using(template="four")}, {"containers": [container(more={GPU: "4"})]}],
)
def test_a_bound_pod_has_devices_though_the_input_lacks_its_claim(asks):
    objects = [device_class("served", extendedResourceName=GPU), claim_template("one")]
    objects += [claim_template("four", request("r", 4))]
    objects += [pod(f"on-{name}", nodeName=name, **asks) for name in "ab"]
    outcome = run(*objects, pod("p", resourceClaims=using(template="one")))
    assert "cannot allocate all claims" in outcome.unschedulable["default/p"]


def test_a_bound_pod_whose_claim_is_unknown_is_noted():
    findings = Findings()
    run(pod("p", nodeName="a", resourceClaims=using("absent")), findings=findings)
    assert any("devices are not counted" in note for note in findings.notes)


def test_a_shared_card_is_reported_as_its_shares():
    card = shared("card", "80Gi", {"default": "20Gi"})
    objects = [device_class("served", extendedResourceName=GPU), node("c")]
    outcome = run(*objects, resource_slice("c", [card]))
    assert [each.status.allocatable[GPU] for each in outcome.nodes] == [4, 4, 4]
