"""`moorage run` elects a leader with no setting, and says so when it can never lead."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

from moorage import app
from moorage.config.load import default_configuration
from moorage.kube.errors import NotFound
from moorage.runtime.election import LEASE
from moorage.runtime.settings import ClientSettings
from tests.support.builders import node, pod
from tests.support.live import Live
from tests.support.schedulers import Schedulers
from tests.support.waiting import eventually


@pytest.fixture
async def run(clean_cluster, client):
    """Starts `moorage run` with no word on election."""
    with Schedulers(clean_cluster) as schedulers:

        def start(*flags, **settings):
            kubeconfig = clean_cluster.kubeconfig
            return schedulers.moorage_run(kubeconfig, *flags, leaderElection=None, **settings)

        yield start
    with suppress(NotFound):
        await client.delete(LEASE, "moorage", "kube-system")


async def says(process, text):
    await eventually(lambda: text in process.output(), 60, message=text)


async def test_of_two_copies_one_works_and_the_other_takes_over(run, client, namespace):
    first = run()
    await says(first, "Became the leader")
    second = run()
    await says(second, "Another replica leads")
    first.terminate()
    await says(second, "Became the leader")
    live = Live(client, namespace)
    await live.create(node("a"), pod("p"))
    assert await live.node_of("p") == "a"
    assert "can't lead" not in second.output()


@pytest.mark.parametrize("flag", ["--no-leader-elect", "--dry-run", "--shadow"])
async def test_these_take_no_lease(run, client, flag):
    process = run(flag)
    await says(process, "The caches are filled")
    process.terminate()
    assert process.wait(60) == 0
    with pytest.raises(NotFound):
        await client.get(LEASE, "moorage", "kube-system")


async def test_an_install_with_other_names_is_told_to_take_a_lease_of_its_own(run):
    await says(run(), "Became the leader")
    other = run(scheduler={"profiles": [{"schedulerName": "batch"}]})
    await says(other, "its holder does not serve the pods of batch")
    assert "set leaderElection.leaseName" in other.output()


async def test_the_default_configuration_waits_for_the_lease(sandbox):
    client = ClientSettings(str(sandbox.kubeconfig))
    manager = app.build(replace(default_configuration(), client=client))
    assert manager.health.answer_one("readyz", "lease")[0] == 500
