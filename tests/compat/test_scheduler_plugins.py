import os
import re

import pytest

from moorage import app
from moorage.compat.scheduler_plugins import FLAGS, main, translate
from moorage.controllers.registry import choose
from moorage.errors import UserError
from moorage.kube import kubeconfig
from moorage.runtime import logs
from tests.support.controllers import ports


def translated(line, warn=pytest.fail):
    return translate(FLAGS.parse(line.split()), warn)


def test_defaults():
    settings = translated("")
    assert (settings.client.qps, settings.client.burst) == (5, 10)
    assert not settings.leader_election.enabled
    assert not settings.scheduler.enabled
    assert ports(settings) == [("0.0.0.0", 8080, "metrics"), ("0.0.0.0", 8081, "health")]
    assert [(each.scope, each.workers) for each in choose(settings.controllers)] == [("all", 1)] * 4


def test_the_flags_of_both_eras():
    former = translated("--kubeConfig k --masterUrl=https://m --qps=-1 --burst 0 --workers=3")
    assert (former.client.kubeconfig, former.client.server) == ("k", "https://m")
    assert (former.client.qps, former.client.burst, former.controllers.workers) == (-1, 10, 3)
    present = translated("--kubeconfig=k --metricsAddr=0 --probeAddr=[::1]:9")
    assert (present.client.kubeconfig, ports(present)) == ("k", [("::1", 9, "health")])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--workers=-1", "--workers: must be >= 1"),
        ("--burst=-1", "--burst: must be >= 0"),
        ("--metricsAddr=8080", "--metricsAddr: write it like :8080"),
        ("--probeAddr=:99999", "--probeAddr: must be <= 65535"),
        ("--probeAddr=host:1", '--probeAddr "host" is not an IP address'),
        ("--probeAddr=:8080", "--metricsAddr and --probeAddr both have port 8080"),
        ("--kubeconfig=a --kubeConfig=b", "--kubeconfig and --kubeConfig name different files"),
    ],
)
def test_a_bad_flag_is_named(line, message):
    with pytest.raises(UserError, match=f"^{re.escape(message)}"):
        translated(line)


def test_incluster_overrides_every_other_way_to_connect(monkeypatch, tmp_path):
    warnings, seen = [], []
    client = translated("--incluster --kubeConfig=k --masterUrl=m", warnings.append).client
    assert (client.kubeconfig, client.server, len(warnings)) == ("", "", 2)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(logs, "configure", lambda _: None)
    monkeypatch.setattr(app, "run", lambda *_, **__: seen.append(os.environ.copy()))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    monkeypatch.setenv("KUBECONFIG", "elsewhere")
    with pytest.raises(UserError, match="--incluster: this is not a pod"):
        main(["--incluster"])
    (tmp_path / "token").touch()
    main(["--incluster"])
    assert "KUBECONFIG" not in seen[0]
