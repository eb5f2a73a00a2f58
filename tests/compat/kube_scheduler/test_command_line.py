import pytest

from moorage.api.versions import V1_36, V1_37, Features
from moorage.compat.minimal import without_defaults
from moorage.errors import UserError
from moorage.kube import kubeconfig
from tests.compat.kube_scheduler.inputs import scheduler_file


def test_no_flags_mean_upstreams_defaults(load):
    result = load()
    assert result.warnings == []
    settings = without_defaults(result.configuration)
    assert [p["schedulerName"] for p in settings["scheduler"].pop("profiles")] == [
        "default-scheduler"
    ]
    assert settings == {
        "apiVersion": "moorage/v1",
        "kind": "Configuration",
        "featureGates": {"GenericWorkload": False, "CompositePodGroup": False},
        "client": {"qps": 50},
        "leaderElection": {"leaseName": "kube-scheduler"},
        "serving": {
            "address": "0.0.0.0",
            "port": 10259,
            "authentication": {"delegate": False},
            "authorization": {"delegate": False},
        },
        "scheduler": {"evictForeignPods": True},
        "controllers": {"run": []},
    }


def test_serving_flags(load):
    line = """--bind-address=127.0.0.1 --secure-port=9 --tls-cert-file=c --tls-private-key-file=k
        --tls-min-version=VersionTLS13 --authentication-kubeconfig=n --authorization-kubeconfig=z
        --client-ca-file=ca --requestheader-client-ca-file=proxy --requestheader-allowed-names=p
        --authorization-always-allow-paths=/healthz,/metrics --address=127.0.0.1"""
    assert without_defaults(load(*line.split()).configuration.serving) == {
        "port": 9,
        "tls": {"certFile": "c", "keyFile": "k", "minVersion": "VersionTLS13"},
        "authentication": {
            "kubeconfig": "n",
            "clientCaFile": "ca",
            "requestHeader": {"clientCaFile": "proxy", "allowedNames": ["p"]},
        },
        "authorization": {"kubeconfig": "z", "alwaysAllowPaths": ["/healthz", "/metrics"]},
        "extraListeners": [{"port": 10251, "access": "open"}],
    }


def test_a_pods_service_account_makes_the_reviews(load, monkeypatch, tmp_path):
    (tmp_path / "token").touch()
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.delenv("KUBERNETES_SERVICE_PORT", raising=False)
    assert not load().configuration.serving.authentication.delegate  # it could not connect
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    serving = load().configuration.serving
    assert (serving.authentication.delegate, serving.authorization.delegate) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "ports"),
    [
        (["--secure-port=0"], []),
        (["--port=0", "--address=127.0.0.1"], [10259]),
        (["--secure-port=0", "--port=8"], [8]),
        ([scheduler_file("v1beta1", healthzBindAddress="127.0.0.1:8")], [10259, 8]),
        ([scheduler_file("v1beta1", healthzBindAddress=":8", metricsBindAddress=":8")], [10259, 8]),
        ([scheduler_file("v1beta2", metricsBindAddress="0.0.0.0:0")], [10259]),
        ([scheduler_file("v1beta1", healthzBindAddress=":8"), "--port=0"], [10259]),
    ],
)
def test_ports(load, arguments, ports):
    assert [each.port for each in load(*arguments).configuration.serving.listeners] == ports


def test_with_a_file_client_flags_lose_and_election_flags_win(load):
    file = scheduler_file(
        clientConnection={"kubeconfig": "file", "qps": 7},
        leaderElection={"leaderElect": False, "resourceName": "file", "leaseDuration": "30s"},
    )
    result = load(file, "--kubeconfig=flag", "--leader-elect", "--leader-elect-resource-name=flag")
    client, election = result.configuration.client, result.configuration.leader_election
    assert (client.kubeconfig, client.qps, client.burst) == ("file", 7, 100)
    assert (election.enabled, election.lease_name, election.lease_duration) == (True, "flag", "30s")
    assert result.warnings == ["--kubeconfig is ignored: with --config, set it in the file"]


def test_old_flags(load):
    result = load(
        "--scheduler-name=mine",
        "--lock-object-name=lock",
        "--hard-pod-affinity-symmetric-weight=0",
        "--failure-domains=kubernetes.io/hostname",
        "--logtostderr",
    )
    assert result.profile.name == "mine"
    assert result.configuration.leader_election.lease_name == "lock"
    assert result.profile.plugins["InterPodAffinity"].args.hard_pod_affinity_weight == 0
    assert [each.split()[0] for each in result.warnings] == ["--failure-domains", "--logtostderr"]


def test_gates_with_no_bearing_share_a_warning(load):
    result = load(
        "--feature-gates=kube:WatchList=false,PodLevelResources=true",
        "--feature-gates=TTLAfterFinished=true",
    )
    assert result.configuration == load().configuration
    assert result.warnings == [
        "--feature-gates: ignored, as not known to bear on placement: WatchList, TTLAfterFinished"
    ]


def test_gates_and_the_emulated_version_decide_the_rules(load):
    result = load(
        "--feature-gates=StorageCapacityScoring=true,kube:DRADeviceTaints=false,OfNextYear=true",
        "--emulated-version=kube=1.36",
        "--min-compatibility-version=1.35",
    )
    gates = {"StorageCapacityScoring": True, "DRADeviceTaints": False, "GenericWorkload": False}
    assert result.configuration.features(V1_37) == Features.of(V1_36, gates)
    assert [warning.rpartition(" ")[2] for warning in result.warnings] == ["OfNextYear"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--feature-gates=VolumeCapacityPriority=true", "VolumeCapacityPriority=true would change"),
        ("--feature-gates=PodLevelResources=false", "PodLevelResources=false would change"),
        ("--feature-gates=AllAlpha=true", "AllAlpha=true would change"),
        ("--feature-gates=AllBeta=false", "AllBeta=false would change"),
        ("--emulated-version=1.38", "'1.38' is not supported; give a version from 1.34 to 1.37"),
        ("--min-compatibility-version=soon", "'soon' is not a version up to 1.37"),
        ("--feature-gates=WatchList", "write WatchList=true or"),
        ("--emulated-version=1.32", "--emulated-version: '1.32' is not supported"),
        ("--hard-pod-affinity-symmetric-weight=101", "symmetric-weight: must be <= 100"),
        ("--failure-domains=a b", '--failure-domains: "a b" is not a label key'),
        ("--algorithm-provider=Default", 'did you mean "DefaultProvider"'),
        ("--secure-port=70000", "^--secure-port: must be <= 65535"),
        ("--port=10259", "^--secure-port: 10259 is the plain port too"),
        ("--bind-address=here", '^--bind-address "here" is not an IP address;'),
        ("--tls-cert-file=c", "^--tls-cert-file and --tls-private-key-file go together"),
        ("--leader-elect-renew-deadline=20s", r"^--leader-elect-lease-duration \(15s\) must be"),
        ("--kube-api-burst=-1", "^--kube-api-burst: must be >= 0"),
        ("-v=-1", "^--v: must be >= 0"),
    ],
)
def test_refusals_name_the_flag(load, flag, message):
    with pytest.raises(UserError, match=message):
        load(flag)
