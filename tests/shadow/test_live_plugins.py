import itertools
import json

from moorage.api.pod import POD
from tests.support.builders import node, pod
from tests.support.controllers import configuration, running
from tests.support.live import Live
from tests.support.waiting import eventually

PLUGIN = """
from pathlib import Path
from moorage import policy
calls = Path(__file__).with_suffix(".calls")
@policy.fetch()
def load():
    return {"b"}
@policy.filter(reads=[])
def allow(pod, node, data):
    return node.name in data
@policy.before_bind()
def before(pod, name):
    calls.touch()
@policy.after_bind()
def after(pod, name):
    calls.touch()
"""


async def test_a_users_plugin_has_its_data_and_no_bind_hook_runs(
    clean_cluster, client, namespace, tmp_path
):
    (tmp_path / "mine.py").write_text(PLUGIN)
    live, report = Live(client, namespace), tmp_path / "report"
    await live.create(node("a"), node("b"), pod("good"), pod("bad"))
    settings = configuration(
        client={"kubeconfig": str(clean_cluster.kubeconfig)},
        shadow={"enabled": True, "report": str(report), "settleTime": "100ms"},
        scheduler={"pluginsDir": str(tmp_path), "profiles": [{"plugins": {"mine": {}}}]},
    )
    async with running(settings) as manager:

        def count(outcome):
            labels = {"subject": "pod", "outcome": outcome}
            return manager.registry.get_sample_value("moorage_shadow_comparisons_total", labels)

        async def would_place_it():
            """Not until the data has come, so the refusal is repeated."""
            said = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            status = {"status": {"conditions": [said | {"message": str(next(attempts))}]}}
            await client.patch(POD, "good", status, namespace, subresource="status")
            return count("wouldPlace")

        attempts = itertools.count()
        await eventually(would_place_it)
        for name, there in (("good", "b"), ("bad", "a")):
            body = {"metadata": {"name": name}, "target": {"name": there}}
            await client.create(POD, body, namespace, name=name, subresource="binding")
        await eventually(lambda: count("infeasibleNode"))
    assert json.loads(report.read_text().splitlines()[-1])["rules"] == {"mine": 1}
    assert not (tmp_path / "mine.calls").exists()
