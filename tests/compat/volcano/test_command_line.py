import re

import pytest

from moorage.compat.volcano.command import main
from moorage.compat.volcano.flags import FLAGS
from moorage.compat.volcano.translate import translate
from moorage.errors import UserError
from tests.support.builders import node
from tests.support.storage import bound, csi_node, mounts
from tests.support.volcano import JobWorld, job


def translated(line="", **environment):
    warnings = []
    return translate(FLAGS.parse(line.split()), environment, warnings.append), warnings


def test_the_defaults():
    configuration, warnings = translated()
    election, scheduler = configuration.leader_election, configuration.scheduler
    assert (election.enabled, election.retry_period) == (True, "5s")
    assert (configuration.client.qps, configuration.client.burst) == (2000, 2000)
    assert (scheduler.scheduler_names, scheduler.volcano.oversubscription) == (["volcano"], True)
    assert (configuration.serving.listeners, configuration.controllers.run) == ([], ())
    assert warnings == []


def test_the_newest_charts_command_line():
    configuration, warnings = translated(
        "--logtostderr --scheduler-conf=/c/s.conf --enable-healthz=true --enable-metrics=true "
        "--enable-pprof=true --leader-elect=true --leader-elect-resource-namespace=batch "
        "--kube-api-qps=50 --kube-api-burst=60 --schedule-period=2s --node-worker-threads=20 "
        "--percentage-nodes-to-find=5 --plugins-dir=/p --feature-gates=A=true "
        "--ignored-provisioners=x,y --scheduler-sharding-mode=none -v=3",
        BATCH_BIND_NUM="5",
    )
    volcano = configuration.scheduler.volcano
    assert (volcano.conf_file, configuration.scheduler.plugins_dir) == ("/c/s.conf", "/p")
    assert (volcano.schedule_period, configuration.client.burst) == ("2s", 60)
    assert [(each.port, each.endpoints, each.tls) for each in configuration.serving.listeners] == [
        (8080, ("metrics",), None),
        (11251, ("health",), None),
    ]
    assert [warning.split()[0] for warning in warnings] == [
        "--logtostderr",
        "--enable-pprof",
        "--node-worker-threads",
        "--percentage-nodes-to-find",
        "BATCH_BIND_NUM",
        "--feature-gates:",
    ]


def test_feature_gates_of_volcano_and_of_kubernetes():
    configuration, [warning] = translated(
        "--feature-gates=SchedulingGatesQueueAdmission=true,PriorityClass=false "
        "--feature-gates=DRAConsumableCapacity=true,ResourceTopology=false"
    )
    assert configuration.feature_gates == {"DRAConsumableCapacity": True}
    assert not configuration.scheduler.volcano.priority_classes
    assert "ResourceTopology=false is ignored; leave numa-aware out" in warning


@pytest.mark.parametrize(
    ("line", "lease"),
    [
        ("", "volcano-system/volcano"),
        ("--scheduler-name=gpu --lock-object-namespace=a", "a/gpu"),
        ("--scheduler-name=gpu --scheduler-name=cpu", "volcano-system/volcano"),
        ("--leader-elect-resource-name=x --leader-elect-resource-namespace=b", "b/x"),
    ],
)
def test_the_lease(line, lease):
    election = translated(line)[0].leader_election
    assert f"{election.lease_namespace}/{election.lease_name}" == lease


def test_names_are_not_split_but_selectors_are():
    configuration, _ = translated(
        "--scheduler-name=a,b --node-selector=x.io/role:train,k: --node-selector z:1 "
        "--admit-for-scale-up --gang-starvation-seconds=7 --priority-class=false --leader-elect=0"
    )
    volcano = configuration.scheduler.volcano
    assert volcano.scheduler_names == ("a,b",)
    assert volcano.node_selectors == ("x.io/role=train", "k=", "z=1")
    assert (volcano.admit_for_scale_up, volcano.priority_classes) == (True, False)
    assert volcano.gangs.starvation_seconds == 7


@pytest.mark.parametrize(
    ("line", "driver", "placed"),
    [
        ("", "disk.example.com", {}),
        ("--ignored-provisioners=x,disk.example.com", "disk.example.com", {"j": 1}),
        ("--ignored-provisioners=x", "hostpath.csi.k8s.io", {"j": 1}),
        ("", "rancher.io/local-path", {"j": 1}),
    ],
)
def test_ignored_provisioners_have_no_attach_limit(line, driver, placed):
    ignored = translated(line)[0].scheduler.volcano.ignored_provisioners
    disk = bound("data", source={"csi": {"driver": driver, "volumeHandle": "data"}})
    manifests = [node("n"), csi_node("n", {driver: 0}), *disk]
    manifests += job("j", 1, pods={"volumes": mounts("data")})
    assert JobWorld(*manifests, ignoredProvisioners=list(ignored)).placed() == placed


def test_part_of_the_tls_flags_means_plain_http():
    configuration, [warning] = translated("--enable-healthz --tls-cert-file=a --ca-cert-file=b")
    assert configuration.serving.listeners[0].tls is None
    assert "--tls-private-key-file" in warning


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--node-selector=pool=batch", '--node-selector: "pool=batch" is no label'),
        ("--feature-gates=PodOverhead=false", "PodOverhead=false would change where pods go"),
        ("--node-selector=a:b:c", "--node-selector"),
        ("--node-selector=a:=b", "--node-selector"),
        ("--lock-object-namespace=", "--lock-object-namespace"),
        ("--scheduler-name=", "--scheduler-name"),
        ("--schedule-period=0s", "--schedule-period must be more than 0"),
        ("--gang-max-hold-seconds=-1", "--gang-max-hold-seconds: must be >= 0"),
        ("--scheduler-sharding-mode=hard", "--node-selector"),
        ("--disable-default-scheduler-config", "needs --scheduler-conf"),
        ("--enable-metrics --enable-healthz --healthz-address=:8080", "--healthz-address"),
        ("--enable-metrics --listen-address=8080", "--listen-address: write it like"),
        (
            "--enable-healthz --ca-cert-file=/no --tls-cert-file=a --tls-private-key-file=b",
            "--ca-cert-file: /no: No such file",
        ),
    ],
)
def test_mistakes(line, complaint):
    with pytest.raises(UserError, match=re.escape(complaint)):
        translated(line)


def test_replicas_that_would_split_by_hash_do_not_start():
    with pytest.raises(UserError, match="MULTI_SCHEDULER_ENABLE=true is not supported"):
        translated(MULTI_SCHEDULER_ENABLE="true")


@pytest.mark.parametrize(
    ("flag", "text"),
    [("--help", "--scheduler-conf"), ("--version", "v1.9"), ("--version=true", "v1.9")],
)
def test_questions(flag, text, capsys):
    main([flag, "2>&1"])
    assert text in capsys.readouterr().out
