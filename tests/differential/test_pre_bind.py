"""What lies between a placement and its binding, in kube-scheduler and in moorage, both live."""

import asyncio
import time

from moorage.api.devices import RESOURCE_CLAIM
from moorage.api.meta import format_time
from moorage.api.storage import CLAIM
from tests.differential.cluster_api import ClusterApi
from tests.differential.directed import namespace
from tests.support import storage
from tests.support.builders import HOST, node, pod
from tests.support.cluster import connect
from tests.support.devices import (
    allocated,
    claim,
    device,
    device_class,
    driver_report,
    gate_flags,
    resource_slice,
    slow_device,
    using,
)
from tests.support.live import Live, running
from tests.support.waiting import eventually

# The API server is not told to clear nominations, so a bound pod still shows whether it had one.
_GATES = ["DRADeviceBindingConditions", "NominatedNodeNameForExpectation"]
_THEIRS, _OURS = "default-scheduler", "moorage"


class _Story(Live):
    """One pod, with a namespace, a node and a claim of its own. `seen` gathers what users see."""

    def __init__(self, client, scheduler, title):
        super().__init__(client, f"{scheduler}-{title}")
        self.api, self.scheduler, self.seen = ClusterApi(client), scheduler, []
        self.slice = resource_slice(self.namespace, [slow_device("gpu")])
        self.claim = claim("c", namespace=self.namespace)

    async def start(self, *manifests, **spec):
        place = self.namespace
        spec |= {"schedulerName": self.scheduler, "nodeSelector": {HOST: place}}
        await self.api.create(namespace(place), node(place), *manifests)
        await self.create(pod("p", **spec))

    async def start_claiming(self):
        await self.start(self.slice, self.claim, resourceClaims=using("c"))

    async def report(self, **statuses):
        await self.api.patch(self.claim, driver_report(self.namespace, "gpu", **statuses), "status")

    async def note_pod(self):
        now = await self.pod("p")
        self.note(nominated=now.status.nominated_node_name, bound=now.spec.node_name)

    async def note_claim(self):
        status = (await self.client.get(RESOURCE_CLAIM, "c", self.namespace)).status
        given = status.allocation
        self.note(
            allocation=given
            and (given.devices, given.node_selector, bool(given.allocation_timestamp)),
            users=[each.name for each in status.reserved_for],
            reports=status.devices,
        )

    async def note_wait(self):
        event = await self.event("p", "BindingConditionsPending")
        self.note(**{key: event[key] for key in ("type", "action", "note")})
        await self.note_pod()
        await self.note_claim()

    async def note_giving_up(self):
        self.note(reason=(await self.refusal("p", "cannot allocate all claims")).reason)
        await self.note_pod()
        await self.note_claim()

    def note(self, **facts):
        self.seen.append(repr(facts).replace(self.namespace, "HERE"))


async def plain(story):
    await story.start()
    await story.node_of("p")
    await story.note_pod()


async def bound_volume(story):
    volume, own = storage.bound("v")
    volume["metadata"]["name"] = own["spec"]["volumeName"] = story.namespace
    volume["spec"]["claimRef"]["namespace"] = own["metadata"]["namespace"] = story.namespace
    await story.start(volume, own, volumes=storage.mounts("v"))
    await story.node_of("p")
    await story.note_pod()


async def unbound_volume(story):
    own = storage.claim("v", story.namespace, metadata={"namespace": story.namespace})
    await story.start(storage.storage_class(story.namespace), own, volumes=storage.mounts("v"))

    async def is_asked_for():
        return (await story.client.get(CLAIM, "v", story.namespace)).metadata.annotations

    await eventually(is_asked_for)
    await story.note_pod()


async def quick_device(story):
    story.slice["spec"]["devices"] = [device("gpu")]
    await story.start_claiming()
    await story.node_of("p")
    await story.note_pod()


async def attached(story):
    await story.start_claiming()
    await story.note_wait()
    await story.report(Attached="True", Broken="False")
    await story.node_of("p")
    await story.note_pod()


async def broken(story):
    await story.start_claiming()
    await story.note_wait()
    await story.api.delete(story.slice)  # or the device would be allocated again
    await story.report(Attached="False", Broken="True")
    await story.note_giving_up()


async def overdue(story):
    """An earlier leader has allocated it, ten minutes ago."""
    story.claim = allocated(story.claim, story.namespace, "gpu")
    allocation = story.claim["status"]["allocation"]
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
    allocation["devices"]["results"][0] |= conditions
    allocation["allocationTimestamp"] = format_time(time.time() - 601)
    await story.start(story.claim, resourceClaims=using("c"))
    await story.note_giving_up()


_PLOTS = [plain, bound_volume, unbound_volume, quick_device, attached, broken, overdue]


async def test_nominations_and_binding_conditions_agree_with_kube_scheduler(fresh_sandbox):
    sandbox = fresh_sandbox(api_server_flags=gate_flags(_GATES))
    program = [
        sandbox.binaries.path("kube-scheduler"),
        f"--kubeconfig={sandbox.kubeconfig}",
        f"--feature-gates={','.join(f'{gate}=true' for gate in _GATES)}",
        "--leader-elect=false",
        "--secure-port=0",
    ]

    async def seen_under(scheduler):
        stories = {
            plot: _Story(client, scheduler, plot.__name__.replace("_", "-")) for plot in _PLOTS
        }
        await asyncio.gather(*(plot(story) for plot, story in stories.items()))
        return {plot.__name__: story.seen for plot, story in stories.items()}

    async with connect(sandbox.kubeconfig) as client:
        await ClusterApi(client).create(device_class())
        sandbox.spawn("kube-scheduler", program)
        async with running(sandbox.kubeconfig, top={"featureGates": dict.fromkeys(_GATES, True)}):
            theirs, ours = await asyncio.gather(seen_under(_THEIRS), seen_under(_OURS))
    assert ours == theirs
    nominated = {name for name, seen in ours.items() if "'nominated': 'HERE'" in str(seen)}
    assert nominated == {"unbound_volume", "quick_device", "attached", "broken"}
