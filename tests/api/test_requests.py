import pytest

from moorage.api.decode import convert
from moorage.api.pod import Pod
from moorage.api.requests import non_zero_requests, pod_requests
from moorage.api.versions import V1_34, V1_35, V1_36, V1_37, Features
from tests.support.builders import GPU, container, pod

MI = 1 << 20
VERSIONS = [Features.of(version) for version in (V1_34, V1_35, V1_36, V1_37)]


def sidecar(cpu):
    return container("sidecar", cpu, restartPolicy="Always")


def resizing(spec, actual, allocated, conditions=()):
    status = {
        "name": "main",
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
    }
    return pod("p", spec) | {"status": {"containerStatuses": [status], "conditions": conditions}}


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]

CASES = {
    "containers add up": (pod("p", containers=[container("a", "1"), container("b", "2")]), 3000),
    "a larger init container wins": (pod("p", "1", initContainers=[container("i", "3")]), 3000),
    "a sidecar adds": (pod("p", "1", initContainers=[sidecar("2")]), 3000),
    "an init container runs beside earlier sidecars": (
        pod("p", "1", initContainers=[sidecar("2"), container("i", "3")]),
        5000,
    ),
    "but not beside later ones": (
        pod("p", "1", initContainers=[container("i", "4"), sidecar("2")]),
        4000,
    ),
    "pod level replaces, then overhead adds": (
        pod("p", "1", resources={"requests": {"cpu": "2"}}, overhead={"cpu": "250m"}),
        2250,
    ),
    "rounding comes after the sum": (
        pod("p", containers=[container("a", "500u"), container("b", "500u")]),
        1,
    ),
    "shrinking counts the old size": (resizing("1", "3", "2"), 3000),
    "growing counts the new size": (resizing("4", "1", "1"), 4000),
    "an infeasible resize is left out": (resizing("64", "1", "2", INFEASIBLE), 2000),
}


@pytest.mark.parametrize(("manifest", "millicores"), CASES.values(), ids=CASES)
def test_cpu_request(manifest, millicores):
    for features in VERSIONS:
        assert pod_requests(convert(manifest, Pod), features) == {"cpu": millicores}


def test_pod_level_requests_leave_other_resources_to_the_containers():
    manifest = pod("p", "1", more={GPU: "2"}, resources={"requests": {"cpu": "3", GPU: "9"}})
    assert pod_requests(convert(manifest, Pod), VERSIONS[0]) == {"cpu": 3000, GPU: 2}


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (pod("p"), {"cpu": 100, "memory": 200 * MI}),
        (pod("p", "0", "0"), {"cpu": 0, "memory": 0}),
        (
            pod("p", containers=[container("a", "1"), container("b")]),
            {"cpu": 1100, "memory": 400 * MI},
        ),
        (
            pod(
                "p",
                containers=[container("a", memory="1Mi"), container("b")],
                resources={"requests": {"cpu": "1"}},
            ),
            {"cpu": 1000, "memory": MI},
        ),
    ],
)
def test_stand_ins_for_scoring(manifest, expected):
    parsed = convert(manifest, Pod)
    for features in VERSIONS:
        assert non_zero_requests(parsed, features, pod_requests(parsed, features)) == expected


def sizes(in_force=None, allocated=None, **more):
    found = {"resources": {"requests": {"cpu": in_force}}} if in_force else {}
    return found | ({"allocatedResources": {"cpu": allocated}} if allocated else {}) | more


def whole(cpu, status):
    return pod("p", resources={"requests": {"cpu": cpu}}) | {"status": status}


def two(status):
    return pod("p", containers=[container("a", "1"), container("b", "3")]) | {"status": status}


SWAPPED = [sizes("3", "3", name="a"), sizes("1", "1", name="b")]

# The cores that each takes on 1.34, 1.35, 1.36 and 1.37.
RESIZES = {
    "a whole pod shrinks": (whole("1", sizes("3", "3")), [1, 1, 3, 3]),
    "a whole pod grows": (whole("4", sizes("1", "2")), [4, 4, 4, 4]),
    "a whole pod cannot": (whole("64", sizes("1", "2", conditions=INFEASIBLE)), [64, 64, 2, 2]),
    "a whole pod reports only an allocation": (whole("1", sizes(allocated="3")), [1, 1, 1, 1]),
    "two containers swap": (two({"containerStatuses": SWAPPED}), [6, 6, 6, 4]),
    "the pod's status stands for its containers'": (
        two(sizes("5", "4", containerStatuses=SWAPPED)),
        [6, 6, 6, 5],
    ),
    "but only if it has both fields": (two(sizes("5", containerStatuses=SWAPPED)), [6, 6, 6, 4]),
    "an init container shrinks": (
        pod("p", "1", initContainers=[container("i", "1")])
        | {"status": {"initContainerStatuses": [sizes("3", "3", name="i")]}},
        [1, 1, 1, 3],
    ),
    "a container has only an allocation": (
        two({"containerStatuses": [sizes(allocated="2", name="a")]}),
        [4, 4, 4, 5],
    ),
    "an infeasible size is not taken for a missing status": (
        two({"containerStatuses": SWAPPED[1:], "conditions": INFEASIBLE}),
        [2, 2, 2, 1],
    ),
}


@pytest.mark.parametrize(("manifest", "cores"), RESIZES.values(), ids=RESIZES)
def test_a_resize_on_each_version(manifest, cores):
    parsed = convert(manifest, Pod)
    assert [pod_requests(parsed, features)["cpu"] / 1000 for features in VERSIONS] == cores


def test_the_pods_own_status_needs_its_gate():
    parsed, gate = (
        convert(whole("1", sizes("3", "3")), Pod),
        "InPlacePodLevelResourcesVerticalScaling",
    )
    assert pod_requests(parsed, Features.of(V1_35, {gate: True})) == {"cpu": 3000}
    assert pod_requests(parsed, Features.of(V1_37, {gate: False})) == {"cpu": 1000}
