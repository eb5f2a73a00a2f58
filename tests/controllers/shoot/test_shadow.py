import json

from moorage.api.gardener.shoot import SHOOT
from tests.controllers.shoot.objects import seed, shoot
from tests.support.controllers import configuration, running
from tests.support.waiting import eventually


async def test_a_shadow_compares_seeds_and_writes_nothing(garden, proxy, tmp_path):
    report = tmp_path / "report"
    # The first two are ties only if the dry run's own choices do not count.
    chosen = {"tie": "b", "least": "a", "again": "b", "crowded": "b", "far": "a"}
    await garden.create(seed("a"), seed("b"), shoot("far", region="nowhere"))
    await garden.create(*(shoot(name) for name in chosen if name != "far"))
    settings = configuration(
        client={"kubeconfig": str(proxy.kubeconfig)},
        leaderElection={"enabled": True},
        shadow={"enabled": True, "report": str(report)},
        scheduler={"enabled": False},
        controllers={"scope": "all", "run": ["shoot"]},
    )
    async with running(settings):
        for name, there in chosen.items():
            await garden.client.patch(SHOOT, name, {"spec": {"seedName": there}}, garden.namespace)
        await eventually(lambda: "wouldRefuse" in report.read_text())
    crowded, far, summary = map(json.loads, report.read_text().splitlines())
    assert (crowded["incumbent"], crowded["moorage"]) == ({"seed": "b"}, {"seed": "a"})
    assert '"nowhere"' in far["moorage"]["reason"]
    assert summary["counts"] == {"shoot": {"agree": 3, "otherSeed": 1, "wouldRefuse": 1}}
    assert {request.method for request in proxy.seen()} == {"GET", "WATCH"}
