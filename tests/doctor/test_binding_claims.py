"""The right to bind claims, which a policy on the real API server demands as 1.36 would."""

from moorage.api.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from moorage.api.versions import V1_35
from moorage.doctor.account import Account
from moorage.kube.errors import ApiError
from moorage.permissions import required_permissions
from tests.doctor.support import diagnose
from tests.support.accounts import apply_rbac
from tests.support.admission import NO_RIGHT_TO_BIND, right_to_bind_claims
from tests.support.builders import node
from tests.support.cluster import connect
from tests.support.controllers import configuration
from tests.support.devices import claim, claimant, device_class, gpus, resource_slice
from tests.support.live import Live, running
from tests.support.waiting import eventually


async def test_the_role_for_1_35_binds_no_claim_until_it_has_what_doctor_prints(
    fresh_sandbox, tmp_path
):
    sandbox = fresh_sandbox()
    own = sandbox.kubeconfig_for("scheduler")
    file = tmp_path / "moorage.yaml"
    file.write_text('{apiVersion: moorage/v1, kind: Configuration, emulatedVersion: "1.36"}')

    async with (
        connect(sandbox.kubeconfig) as client,
        connect(own) as as_scheduler,
        right_to_bind_claims(client, "default"),
    ):
        live = Live(client, "default")
        older = required_permissions(configuration(), V1_35)
        await apply_rbac(client, Account("scheduler").grant(older))
        await client.create(DEVICE_CLASS, device_class())
        await client.create(RESOURCE_SLICE, resource_slice("n", gpus(1)))
        await client.create(RESOURCE_CLAIM, claim("a"), "default")
        await live.create(node("n"), claimant("p", "a"))

        async def is_in_force():
            try:
                await as_scheduler.patch(RESOURCE_CLAIM, "a", {}, "default", subresource="status")
            except ApiError as error:
                return NO_RIGHT_TO_BIND in str(error)

        await eventually(is_in_force)
        async with running(own):
            await live.refusal("p", NO_RIGHT_TO_BIND)

        report = await diagnose(own, f"--config={file}")
        lacking = report.said("permissions", "warning")
        assert "patch resourceclaims.resource.k8s.io/binding" in lacking
        assert "create, delete resourceclaims.resource.k8s.io" in lacking
        assert "binding" not in str(report.checks["crds"])
        await apply_rbac(client, report.document["manifests"])
        async with running(own, initialBackoff="100ms", maxBackoff="200ms"):
            assert await live.node_of("p") == "n"
