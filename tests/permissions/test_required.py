"""`required_permissions` against what components really watch, and against the settings."""

import json

import pytest

from moorage import app
from moorage.api.versions import NEWEST, V1_34, V1_35, V1_36
from moorage.controllers.registry import CONTROLLERS
from moorage.kube.informer import Informer
from moorage.permissions import required_permissions
from moorage.permissions.rules import Permission, rbac_rules, roles
from tests.support.controllers import alone, configuration
from tests.support.permissions import undeclared

VOLUME_PLUGINS = ["VolumeBinding", "VolumeZone", "VolumeRestrictions", "NodeVolumeLimits"]
SOURCES = ["Coscheduling", "CapacityScheduling", "VolcanoJobs", "GangScheduling"]
PROMETHEUS = {"prometheus": {"address": "http://127.0.0.1:9090"}}


def without(*plugins):
    off = {name: {"enabled": False} for name in plugins}
    return {"scheduler": {"profiles": [{"plugins": off}]}, "controllers": {"run": []}}


def needed(document):
    return set(map(str, required_permissions(configuration(**document))))


SETUPS = {
    "default": {},
    "no volumes": without(*VOLUME_PLUGINS),
    "queues": {"scheduler": {"volcano": {"schedulerNames": ["moorage"]}}},
    "shadow": {"shadow": {"enabled": True}},
    "own quotas": {"scheduler": {"enabled": False}, "controllers": {"run": ["*"]}},
    "distances": alone("shoot", strategy="MinimalDistance"),
    "old gardener": alone("shoot", rules="v1.24"),
    "agent health": alone("lifecycle", agentHealth={"enabled": True}, customNodeConfigs=False),
    "no node lists": alone("spd", cncCache=False, resources=["replicasets.v1.apps"]),
    **{name: alone(name) for name in CONTROLLERS},
}


@pytest.mark.parametrize("setup", SETUPS)
async def test_it_may_watch_just_what_the_components_do(setup, tmp_path, monkeypatch):
    kubeconfig = tmp_path / "kubeconfig"
    cluster = {"name": "c", "cluster": {"server": "http://127.0.0.1:1"}}
    context = {"name": "c", "context": {"cluster": "c"}}
    document = {"clusters": [cluster], "contexts": [context], "current-context": "c"}
    kubeconfig.write_text(json.dumps(document))
    settings = configuration(client={"kubeconfig": str(kubeconfig)}, **SETUPS[setup])
    watched, make = set(), Informer.__init__

    def record(informer, client, kind, *args, **options):
        watched.add((kind.group, kind.plural))
        make(informer, client, kind, *args, **options)

    monkeypatch.setattr(Informer, "__init__", record)
    manager = app.build_manager(settings)
    manager.features = settings.features(None)
    app.add_components(manager, settings)
    permissions = [each for each in required_permissions(settings, NEWEST) if each.resource != "*"]
    for verb in ("list", "watch"):
        assert {(p.group, p.resource) for p in permissions if p.verb == verb} == watched


@pytest.mark.parametrize(
    ("less", "more", "added"),
    [
        (
            without("DefaultPreemption", *SOURCES),
            without(*SOURCES),
            {"delete pods", *(f"{v} poddisruptionbudgets.policy" for v in ("list", "watch"))},
        ),
        (alone("vpa"), alone("vpa", resizePods=True), {"patch pods/resize"}),
        (alone("vpa"), alone("vpa", evictPods=True), {"create pods/eviction"}),
        (
            alone("vpa"),
            alone("vpa", **PROMETHEUS),
            {
                "create configmaps in kube-system",
                *(f"{v} configmaps named oom-record in kube-system" for v in ("get", "patch")),
            },
        ),
        (
            alone("lifecycle", agentHealth={"enabled": True}),
            alone("lifecycle", agentHealth={"enabled": True, "evict": True}),
            {"create pods/eviction"},
        ),
        (
            {},
            {"leaderElection": {"enabled": True, "leaseName": "a", "leaseNamespace": "b"}},
            {
                "create leases.coordination.k8s.io in b",
                *(f"{v} leases.coordination.k8s.io named a in b" for v in ("get", "update")),
            },
        ),
        ({}, {"serving": {"port": 1, "access": "open"}}, set()),
        (
            {},
            {"serving": {"port": 1, "authentication": {"kubeconfig": "another"}}},
            {"create subjectaccessreviews.authorization.k8s.io"},
        ),
    ],
)
def test_a_feature_adds_only_its_own(less, more, added):
    assert needed(more) == needed(less) | added
    assert not needed(less) & added


@pytest.mark.parametrize(
    ("server", "read"),
    [
        (V1_34, ""),
        (V1_35, "workloads"),
        (V1_36, "podgroups"),
        (None, "compositepodgroups podgroups workloads"),
    ],
)
def test_a_role_for_an_unknown_version_reads_the_gangs_of_each(server, read):
    permissions = required_permissions(configuration(), server)
    found = {p.resource for p in permissions if (p.group, p.verb) == ("scheduling.k8s.io", "list")}
    assert found == set(read.split())


@pytest.mark.parametrize("mode", [{"dryRun": True}, {"shadow": {"enabled": True}}])
def test_what_only_looks_needs_no_write_and_no_lease(mode):
    permissions = needed(mode | {"leaderElection": {"enabled": True}})
    assert {each.split()[0] for each in permissions} <= {"get", "list", "watch"}
    assert not [each for each in permissions if "leases" in each]


def test_rules_are_merged_without_granting_more():
    permissions = [
        Permission("v1", "pods", "watch", ""),
        Permission("v1", "pods", "list", ""),
        Permission("v1", "nodes", "list", ""),
        Permission("v1", "nodes", "watch", "again"),
        Permission("v1", "pods/binding", "create", ""),
        Permission("v1", "configmaps", "get", "", namespace="n", name="one"),
        Permission("v1", "configmaps", "create", "", namespace="n"),
    ]
    assert rbac_rules(permissions) == [
        {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["pods/binding"], "verbs": ["create"]},
    ]
    cluster_role, role = roles(permissions, "x")
    assert (cluster_role["kind"], role["kind"]) == ("ClusterRole", "Role")
    assert role["metadata"] == {"name": "x", "namespace": "n"}
    maps = {"apiGroups": [""], "resources": ["configmaps"]}
    assert role["rules"] == [
        maps | {"verbs": ["create"]},
        maps | {"resourceNames": ["one"], "verbs": ["get"]},
    ]


def test_the_live_tests_would_notice_an_undeclared_request():
    asked = {"patch nodes", 'delete pods in namespace "a"', "get /version", "list nodes"}
    assert undeclared(asked, configuration(**alone("monitor"))) == {
        "patch nodes",
        'delete pods in namespace "a"',
    }
