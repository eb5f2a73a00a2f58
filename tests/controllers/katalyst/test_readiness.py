import pytest

from moorage.api.katalyst.nodes import CNC, CNR
from moorage.controllers.katalyst.writes import Outcomes
from moorage.kube.errors import ApiError, Conflict, Forbidden, TimedOut
from tests.controllers.katalyst.nodes import add_node, expect
from tests.controllers.katalyst.stock_role import STOCK_ROLES
from tests.support.controllers import grant, through
from tests.support.managers import readiness
from tests.support.waiting import eventually

ERRORS = {
    "ok": None,
    "invalid": ApiError(422),
    "stale": Conflict(409),
    "late": TimedOut("", may_have_been_sent=True),
    "role": Forbidden(403, "Forbidden", 'User "u" cannot patch resource "pods" in API group ""'),
}


def record(outcomes, writes):
    for pod, outcome in (each.split(":") for each in writes.split()):
        outcomes.record("PATCH", f"/api/v1/namespaces/secret/pods/{pod}", ERRORS[outcome])


@pytest.mark.parametrize(
    ("writes", "trouble"),
    [
        ("a:invalid a:invalid", ""),
        ("a:invalid a:invalid a:invalid", "patch pods (status 422)"),
        ("a:invalid a:invalid a:invalid b:ok", ""),
        ("a:stale b:stale c:stale", ""),
        ("a:ok b:invalid b:invalid b:invalid b:invalid", ""),
        ("a:ok b:invalid c:invalid a:stale d:late", "patch pods (no answer)"),
        ("a:ok a:role a:role a:role", "patch pods (status 403)"),
    ],
)
def test_when_all_writes_count_as_failing(writes, trouble):
    outcomes = Outcomes()
    record(outcomes, writes)
    assert outcomes.trouble == trouble


def test_failures_that_are_no_longer_retried_are_forgotten():
    now = 0
    outcomes = Outcomes(lambda: now)
    record(outcomes, "a:invalid a:invalid a:invalid")
    now = 1000
    assert outcomes.trouble
    now = 1300
    assert not outcomes.trouble


async def test_refused_taints_make_the_process_unready_until_one_is_taken(
    crds, katalyst, client, proxy
):
    await add_node(client, "n1")
    refusal = proxy.answer("PATCH", "/customnoderesources/n1$", 422, times=None)
    refusal.applies = lambda request: "dryRun" not in request.query
    health = {"enabled": True, "checkPeriod": "20ms", "unhealthyPeriod": "0s", "taintQps": 50}
    async with katalyst(lifecycle={"agentHealth": health}, top=through(proxy)) as manager:
        why = f"[-]writes failed: agent-health cannot patch {CNR!r} (status 422)\n"
        await eventually(lambda: why in readiness(manager)[1])
        assert readiness(manager)[0] == 500
        refusal.remove()
        await eventually(lambda: readiness(manager)[0] == 200)
        assert (await client.get(CNR, "n1")).spec.taints


async def test_a_right_counts_only_if_a_controller_can_do_nothing_without_it(
    crds, katalyst, client, sandbox, namespace
):
    hidden = ("node.katalyst.kubewharf.io", "apps")
    await grant(client, namespace, [rule for rule in STOCK_ROLES["0.5.0"] if rule[0] not in hidden])
    await add_node(client, "n1", labels={"a": "1"})
    limited = {"client": {"kubeconfig": str(sandbox.kubeconfig_for(namespace))}}
    async with katalyst("lifecycle", "overcommit", top=limited) as manager:
        await expect(client, CNC, "n1", "metadata.labels", {"a": "1"})
        status, text = readiness(manager)
        assert status == 200
        assert f"[+]lifecycle ok, but lacks the right to list and watch {CNR!r}\n" in text
    spd = {"resources": ["deployments.v1.apps"]}
    async with katalyst("monitor", spd=spd, top=limited) as manager:
        why = f"[-]rights failed: it lacks the right to list and watch {CNR!r}, deployments.apps\n"
        await eventually(lambda: why in readiness(manager)[1])
