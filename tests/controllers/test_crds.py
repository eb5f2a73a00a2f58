import asyncio
import copy

import pytest
from typer.testing import CliRunner

from moorage import cli
from moorage.api.elastic_quota import ELASTIC_QUOTA
from moorage.crds import CRD, crd_manifests, install_crds
from moorage.errors import UserError
from moorage.files.documents import parse_documents, read_document
from moorage.kube.errors import ApiError
from moorage.runtime import logs
from tests.support.cluster import connect
from tests.support.controllers import group, quota
from tests.support.waiting import eventually

QUOTAS, GROUPS = NAMES = [f"{each}.scheduling.x-k8s.io" for each in ("elasticquotas", "podgroups")]


def moorage(*arguments):
    return CliRunner().invoke(cli.app, arguments, catch_exceptions=False).stdout


def test_the_command_prints_them():
    printed = [document.value for document in parse_documents(moorage("crds"), "stdout")]
    assert printed == crd_manifests()
    assert [each["metadata"]["name"] for each in printed] == NAMES


def test_they_have_upstreams_names_and_fields(upstream):
    def outline(schema):
        fields = {name: outline(each) for name, each in schema.get("properties", {}).items()}
        return schema["type"], schema.get("format"), schema.get("minimum"), fields

    for ours in crd_manifests():
        spec = ours["spec"]
        file = f"{spec['group']}_{spec['names']['plural']}.yaml"
        theirs = read_document(upstream / "scheduler-plugins" / "crds" / file)["spec"]
        assert spec["names"].items() <= theirs["names"].items()
        schemas = [each["versions"][0]["schema"]["openAPIV3Schema"] for each in (spec, theirs)]
        for part in ("spec", "status"):
            assert outline(schemas[0]["properties"][part]) == outline(
                schemas[1]["properties"][part]
            )


@pytest.mark.usefixtures("own_crds")
async def test_the_schemas_refuse_nonsense(place):
    await place.create(quota("q", min={"cpu": 1, "memory": "1.5Gi", "a/b": "1e3", "c/d": ".5"}))
    assert len((await place.client.get(ELASTIC_QUOTA, "q", place.namespace)).spec.min) == 4
    for bad in (quota("r", max={"memory": "1GB"}), quota("r", max={"cpu": "1e1.5"}), group("g", 0)):
        with pytest.raises(ApiError, match="422"):
            await place.create(bad)


@pytest.mark.usefixtures("own_crds")
async def test_installing_creates_only_what_is_missing(sandbox, client, monkeypatch):
    monkeypatch.setattr(logs, "configure", lambda settings: None)  # `CliRunner` closes its stream
    await client.patch(CRD, GROUPS, {"spec": {"names": {"shortNames": ["gang"]}}})
    await client.delete(CRD, QUOTAS)

    async def gone():
        return QUOTAS not in {each.metadata.name for each in await client.list(CRD)}

    await eventually(gone)
    before = (await client.get(CRD, GROUPS)).metadata.generation
    output = await asyncio.to_thread(
        moorage, "crds", "--install", f"--kubeconfig={sandbox.kubeconfig}"
    )
    assert output == f"{QUOTAS} created\n{GROUPS} exists and is left as it is\n"
    assert (await client.get(CRD, GROUPS)).metadata.generation == before
    assert await client.list(ELASTIC_QUOTA) == []


@pytest.mark.usefixtures("own_crds")
async def test_a_refusal_and_a_clash_of_names_are_explained(sandbox, client):
    async with connect(sandbox.kubeconfig_for("nobody")) as nobody:
        with pytest.raises(UserError, match=f"CRD {QUOTAS}: not allowed .* cluster administrator"):
            await install_crds(nobody)
    clash = copy.deepcopy(crd_manifests()[1])
    clash["metadata"]["name"] = name = "gangs.scheduling.x-k8s.io"
    clash["spec"]["names"]["plural"] = "gangs"
    with pytest.raises(UserError, match="already in use; remove the CRD"):
        await install_crds(client, [clash])
    await client.delete(CRD, name)
