import json
import re

import pytest
from typer.testing import CliRunner

from moorage import __version__
from moorage.cli import app as cli
from moorage.compat.any_config import load_any_config
from moorage.compat.gardener import command
from moorage.compat.gardener.model import API_VERSION, KIND
from moorage.controllers.registry import choose
from moorage.errors import UserError
from tests.support.controllers import ports

TWO_PORTS = [("0.0.0.0", 10251, "health"), ("0.0.0.0", 19251, "metrics")]
ONE_PORT = [("0.0.0.0", 10251, "health", "metrics")]


@pytest.fixture
def saved(tmp_path):
    def save(document):
        path = tmp_path / "config.json"
        path.write_text(json.dumps({"apiVersion": API_VERSION, "kind": KIND} | document))
        return path

    return save


@pytest.fixture
def configured(saved, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "from-the-environment")

    def configure(document, *flags, warn=pytest.fail):
        return command.configure(command.FLAGS.parse([f"--config={saved(document)}", *flags]), warn)

    return configure


def shoot_section(**keys):
    return {"schedulers": {"shoot": keys}}


def test_defaults(configured):
    zeros = {"clientConnection": {"qps": 0}, "leaderElection": {"leaseDuration": "0s"}}
    settings = configured({})
    assert configured(zeros | shoot_section(concurrentSyncs=0)) == settings
    [chosen], election = choose(settings.controllers), settings.leader_election
    assert (chosen.name, chosen.workers, chosen.args.strategy) == ("shoot", 5, "SameRegion")
    assert (settings.client.qps, settings.client.burst) == (50, 100)
    assert (election.enabled, election.lease_duration) == (True, "15s")
    assert election.lease_namespace == "garden"
    assert election.lease_name == "gardener-scheduler-leader-election"
    assert not settings.scheduler.enabled


@pytest.mark.parametrize(
    ("document", "flags", "rules", "log", "listeners"),
    [
        ({}, [], "auto", "json", TWO_PORTS),
        ({}, ["--rules=v1.24"], "v1.24", "text", ONE_PORT),
        ({"server": {"http": {}}}, [], "auto", "text", ONE_PORT),
        ({"server": {"http": {}}}, ["--rules", "current"], "current", "text", ONE_PORT),
        ({"leaderElection": {"lockObjectName": ""}}, [], "auto", "text", ONE_PORT),
        (shoot_section(retrySyncPeriod="1s"), [], "auto", "text", ONE_PORT),
        ({"server": {"http": {}}, "logFormat": "json"}, [], "auto", "json", ONE_PORT),
        ({"logFormat": "text"}, [], "auto", "text", TWO_PORTS),
        ({"server": {"metrics": {}}}, ["--rules=v1.24"], "v1.24", "json", TWO_PORTS),
    ],
)
def test_the_spelling_picks_no_rules(configured, document, flags, rules, log, listeners):
    settings = configured(document, *flags)
    [chosen] = choose(settings.controllers)
    assert (chosen.args.rules, settings.logging.format, ports(settings)) == (rules, log, listeners)


@pytest.mark.parametrize(("section", "first"), [({}, 0.005), ({"retrySyncPeriod": "2m"}, 120)])
def test_an_old_shoot_block_never_retries_without_a_wait(configured, section, first):
    keys = {"concurrentSyncs": 9, "candidateDeterminationStrategy": "MinimalDistance"} | section
    lock = {"leaderElection": {"lockObjectName": "n", "lockObjectNamespace": "ns"}}
    settings = configured(shoot_section(**keys) | lock | {"logLevel": "debug"})
    [chosen], election = choose(settings.controllers), settings.leader_election
    assert (chosen.args.backoff[0], chosen.workers) == (first, 9)
    assert (chosen.args.strategy, settings.logging.verbosity) == ("MinimalDistance", 4)
    assert (election.lease_namespace, election.lease_name) == ("ns", "n")


@pytest.mark.parametrize(
    ("document", "warning"),
    [
        ({"featureGates": {"HAControlPlanes": True}}, "HAControlPlanes is ignored"),
        ({"featureGates": {"CachedRuntimeClients": False}}, "CachedRuntimeClients is ignored"),
        ({"debugging": {"enableProfiling": True}}, "debugging is ignored"),
        ({"logLevel": "error"}, "error is taken as info"),
        ({"clientConnection": {"qsp": 1}}, 'qsp is ignored: unknown key; did you mean "qps"?'),
    ],
)
def test_warnings(configured, document, warning):
    warnings = []
    configured(document, warn=warnings.append)
    assert [warning in each for each in warnings] == [True]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"apiVersion": "v1"}, "apiVersion: this is not Gardener's"),
        ({"kind": "Configuration"}, "kind: this is not Gardener's"),
        ({"logLevel": "warn"}, 'logLevel: "warn" is not allowed'),
        ({"featureGates": {"Other": True}}, 'featureGates: feature gate "Other" is not known'),
        ({"clientConnection": {"burst": -1}}, "clientConnection.burst: must be >= 0"),
        ({"leaderElection": {"leaseDuration": "5s"}}, "leaderElection.leaseDuration (5s) must be"),
        ({"leaderElection": {"lockObjectName": "A"}}, 'leaderElection.lockObjectName "A" is not'),
        ({"server": {"http": {"port": 70000}}}, "server.http.port: must be <= 65535"),
        ({"server": {"metrics": {"port": 10251}}}, "server.healthProbes and server.metrics both"),
        (shoot_section(concurrentSyncs=-1), "schedulers.shoot.concurrentSyncs: must be >= 0"),
        (shoot_section(concurrentSyncs=9999), "schedulers.shoot.concurrentSyncs: must be <= 1024"),
        (shoot_section(retrySyncPeriod="soon"), 'schedulers.shoot.retrySyncPeriod: "soon" is not'),
        (
            shoot_section(candidateDeterminationStrategy="Minimal"),
            'schedulers.shoot.candidateDeterminationStrategy: "Minimal" is not allowed; did you',
        ),
    ],
)
def test_a_bad_field_is_named_with_its_file(configured, document, message):
    with pytest.raises(UserError, match=re.escape(f"config.json: {message}")):
        configured(document)


def test_where_credentials_come_from(configured, monkeypatch):
    named = {"clientConnection": {"kubeconfig": "from-the-file"}}
    assert configured(named).client.kubeconfig == "from-the-environment"
    monkeypatch.setenv("KUBECONFIG", "")
    assert configured(named).client.kubeconfig == "from-the-file"
    monkeypatch.setattr(command, "in_a_pod", lambda: True)
    assert configured({}).client.kubeconfig == ""
    monkeypatch.setattr(command, "in_a_pod", lambda: False)
    with pytest.raises(UserError, match="no cluster to connect to"):
        configured({})


def test_the_command_line(capsys):
    for arguments, message in (([], "--config is required"), (["file"], "takes only flags")):
        with pytest.raises(UserError, match=message):
            command.main(arguments)
    command.main(["--version"])
    assert __version__ in capsys.readouterr().out
    assert "--rules" in CliRunner().invoke(cli, ["gardener-scheduler", "--help"]).stdout


@pytest.mark.parametrize(
    ("era", "listeners"),
    [
        ("v1.24.0", ONE_PORT),
        ("head", [TWO_PORTS[0], ("0.0.0.0", 19252, "metrics")]),
    ],
)
def test_upstreams_files_load_and_convert(upstream, tmp_path, era, listeners):
    path, warnings = upstream / "gardener" / "examples" / f"{era}-scheduler-config.yaml", []
    settings = load_any_config(path, warnings.append)
    assert (choose(settings.controllers)[0].args.rules, ports(settings)) == ("auto", listeners)
    assert (settings.client.qps, settings.client.burst) == (100, 130)
    assert [each for each in warnings if "CachedRuntimeClients is ignored" not in each] == []
    native = tmp_path / "native.yaml"
    native.write_text(CliRunner().invoke(cli, ["config", "convert", str(path)]).stdout)
    assert load_any_config(native) == settings
