"""Edits of the native configuration, as a running process sees them."""

import asyncio
import json
import time

import pytest
from prometheus_client import CollectorRegistry
from structlog.testing import capture_logs

from moorage.config.engine import build_engine
from moorage.config.load import load_configuration
from moorage.config.reload import ConfigurationFile
from moorage.errors import UserError
from moorage.plugins.queues.ledger import QueueLedger
from moorage.runtime.engine_lock import EngineLock
from moorage.runtime.tasks import cancel
from moorage.scheduler.conf_watch import ConfWatch, reload_gauge
from tests.plugins.queues.support import team
from tests.support.waiting import eventually

A, B = team("a", 1), team("b", 1)
POOLS = {"x": "model=x", "y": "size=y"}


def text(**scheduler):
    return json.dumps({"apiVersion": "moorage/v1", "kind": "Configuration", "scheduler": scheduler})


class Running:
    def __init__(self, path, **scheduler):
        path.write_text(text(**scheduler))
        loaded = load_configuration(path)
        self.file = ConfigurationFile(path, None, loaded)
        self.cluster = build_engine(loaded.scheduler, clock=time.monotonic).cluster
        self.ledger = self.cluster.index(QueueLedger)

    def edit(self, content):
        self.file.path.write_text(content)
        return self.file.reload(self.cluster)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "moorage.yaml"


def test_queues_pools_and_the_half_life_apply_and_other_keys_wait(path):
    running = Running(path, queues=[A], nodePools=POOLS)
    assert running.edit(text(queues=[A], nodePools=POOLS) + "\n") is None
    assert running.edit(text(queues=[A], nodePools=dict(reversed(POOLS.items())))) == []
    assert list(running.ledger.tree.pools) == ["y", "x"]
    assert running.edit(text(queues=[A, B], usageHalfLife="1h", maxBackoff="20s")) == [
        f"{path}: scheduler.maxBackoff has changed; restart moorage to apply it"
    ]
    tree = running.ledger.tree
    assert (list(tree.queues), tree.pools) == (["a", "b"], {})
    assert running.ledger.recent.half_life == 3600
    assert running.edit(text(queues=[A, B], usageHalfLife="1h")) == []
    assert running.ledger.tree is tree


def test_the_first_queue_needs_a_restart(path):
    running = Running(path)
    [warning] = running.edit(text(queues=[A]))
    assert "scheduler.queues has changed; restart" in warning
    assert not running.ledger.tree.queues


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "is empty"),
        (text(queues=[A, B])[:-20], "moorage.yaml:1"),
        ("apiVersion: moorage/v1\nkind: Configuration\nscheduler:\n  queues:\n", "none left"),
        (text(queues=[A, B | {"parent": "c"}]), 'there is no queue "c"'),
        (text(queues=[A, B], nodeSelecter=""), "nodeSelecter"),
    ],
)
def test_a_bad_edit_keeps_the_old_queues(path, content, why):
    running = Running(path, queues=[A])
    with pytest.raises(UserError, match=why):
        running.edit(content)
    assert list(running.ledger.tree.queues) == ["a"]


async def test_a_mounted_config_map_is_followed_and_a_bad_edit_shows(path, monkeypatch):
    monkeypatch.setattr(ConfWatch, "pause", 0.001)
    folder, registry = path.parent, CollectorRegistry()

    def publish(version, content):
        """As the kubelet does."""
        (folder / version).mkdir()
        (folder / version / path.name).write_text(content)
        (folder / "..data_tmp").symlink_to(version)
        (folder / "..data_tmp").rename(folder / "..data")

    def is_sound():
        return registry.get_sample_value(
            "moorage_config_last_reload_successful", {"file": str(path)}
        )

    publish("..1", "")
    path.symlink_to(f"..data/{path.name}")
    running = Running(path, queues=[A])
    lock, gauge = running.cluster.shared(EngineLock), reload_gauge(registry)
    watch = ConfWatch(path, lock, lambda _: running.file.reload(running.cluster), list, gauge)
    with capture_logs() as logged:
        task = asyncio.create_task(watch.keep_warm())
        publish("..2", text(queues=[A, A]))
        await eventually(lambda: is_sound() == 0)
        assert '"a" is used twice' in logged[-1]["err"]
        publish("..3", text(queues=[B]))
        await eventually(lambda: is_sound() == 1)
        await cancel(task)
    assert list(running.ledger.tree.queues) == ["b"]
