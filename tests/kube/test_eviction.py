import pytest

from moorage.api.pod import POD
from moorage.kube.errors import Conflict
from moorage.kube.eviction import evict
from tests.support.builders import pod
from tests.support.cluster import connect


async def created(client, namespace):
    await client.create(POD, pod("p", namespace=namespace, schedulerName="nobody"), namespace)
    return await client.get(POD, "p", namespace)


async def test_a_pod_has_gone_if_its_name_is_free_or_anothers(client, namespace):
    first = await created(client, namespace)
    assert await evict(client, first)
    assert not await evict(client, first)
    second = await created(client, namespace)
    assert not await evict(client, first)
    assert await client.get(POD, "p", namespace) == second


async def test_any_other_conflict_is_a_refusal(client, namespace, proxy):
    staying = await created(client, namespace)
    proxy.answer("POST", "/eviction$", 409)
    async with connect(proxy.kubeconfig) as proxied:
        with pytest.raises(Conflict):
            await evict(proxied, staying)
        assert await evict(proxied, staying)
