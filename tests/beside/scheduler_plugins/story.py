"""Seeded steps for a scheduler and a controller, and what the cluster shows after each."""

import time
from collections import Counter
from itertools import pairwise

from moorage.api.elastic_quota import ELASTIC_QUOTA
from moorage.api.node import NODE
from moorage.api.pod import POD
from moorage.api.pod_group import POD_GROUP
from moorage.api.quantity import nanos
from moorage.api.resource_topology import RESOURCE_TOPOLOGIES
from tests.differential.cluster_api import key_of
from tests.support.builders import GROUP, gang, node, owned, pod, quota
from tests.support.scheduler_plugins import NAME
from tests.support.topology import aligned, sized, topology
from tests.support.waiting import eventually

TEAMS = ("red", "green", "blue")
OURS = {"schedulerName": NAME}
QUIET_SECONDS = 2.5  # longer than a pod's first backoff


class Story:
    """Pods have one size, so what fits does not turn on which node each was given."""

    def __init__(self, api, random):
        self.seen = {}  # by step
        self._api, self._random = api, random

    async def tell(self):
        for chapter in (self._gangs, self._quotas, self._zones):
            await chapter()
            for kind in (POD, POD_GROUP, ELASTIC_QUOTA, RESOURCE_TOPOLOGIES[0], NODE):
                await self._api.delete(*await self._api.list(kind))

    async def _gangs(self):
        api, random = self._api, self._random
        await self._add_nodes()
        for number in range(8):
            size = random.randint(2, 5)
            least = random.choice([size, size, size - 1, size + 1])
            group, *pods = gang(f"g{number}", size, "2", min_member=least, **OURS)
            await api.create(group, *(owned(each, name=f"job{number}") for each in pods))
            await self._note(f"gang {number}: {size} pods, of which it needs {least}")
            if random.random() < 0.4:
                phase = random.choice(["Succeeded", "Succeeded", "Failed"])
                members = [p for p in await api.list(POD) if _owner(p) == f"g{number}"]
                for member in members:
                    await api.patch(member, {"status": {"phase": phase}}, "status")
                await self._note(f"gang {number} ends as {phase}")

    async def _quotas(self):
        api, random = self._api, self._random
        slots = await self._add_nodes()
        cuts = [0, *sorted(random.sample(range(1, slots), len(TEAMS) - 1)), slots]
        ceilings = []
        for team, low, high in zip(TEAMS, cuts, cuts[1:], strict=False):
            ceilings.append(most := random.randint(high - low, slots))
            await api.create(quota(team, {"cpu": 2 * (high - low)}, {"cpu": 2 * most}))
        await self._note("quotas")
        # One team borrows, and then each takes its own back: no other could be the victim.
        first, *others = TEAMS
        await api.create(*(pod(f"p{n}", "2", namespace=first, **OURS) for n in range(slots)))
        await self._note(f"{first} asks for all {slots} places")
        assert self.seen[f"{first} asks for all {slots} places"][f"bound {first}"] == ceilings[0]
        for team, low, high in zip(others, cuts[1:], cuts[2:], strict=False):
            for number in range(high - low):
                await api.create(pod(f"p{number}", "2", namespace=team, **OURS))
                await self._note(f"{team} asks for place {number + 1} of its {high - low}")
        await api.create(*(pod("more", "2", namespace=team, **OURS) for team in TEAMS))
        await self._note("each asks for one more")
        bound = [self.seen["each asks for one more"][f"bound {team}"] for team in TEAMS]
        assert bound == [high - low for low, high in pairwise(cuts)], "each has its min"

    async def _zones(self):
        api, four = self._api, {"cpu": 4, "memory": "8Gi"}
        await api.create(node("small", "8"), node("middle", "16"), node("large", "64"))
        await api.create(topology("small", four, four), topology("middle", four | {"cpu": 8}))
        on_small = {"nodeSelector": {"kubernetes.io/hostname": "small"}, **OURS}
        sidecar = sized("side", 3, restartPolicy="Always")
        steps = {
            "no zone is needed": [pod("a", "1", **OURS)],
            "a zone of the smallest node will do": [aligned("a", 1, **OURS)],
            "only a larger zone will do": [aligned("a", 5, **OURS)],
            "no zone will do": [aligned("a", 9, **OURS)],
            "a burst overfills the zones": [
                aligned(name, cpu, **on_small) for name, cpu in zip("abc", (3, 3, 2), strict=True)
            ],
            "a sidecar fills a zone": [aligned("a", 3, 2, initContainers=[sidecar], **on_small)],
        }
        for title, pods in steps.items():
            for each in pods:
                await api.create(each)
            await self._note(title, by_node=True)
            await api.delete(*await api.list(POD))
        await api.patch(unlisted := topology("small", {"cpu": 4}), {"zones": unlisted["zones"]})
        await api.create(aligned("a", 1, **on_small))
        await self._note("no zone lists memory", by_node=True)

    async def _add_nodes(self):
        slots = [self._random.randint(1, 4) for _ in range(4)]
        await self._api.create(*(node(f"n{i}", str(2 * n)) for i, n in enumerate(slots)))
        return sum(slots)

    async def _note(self, title, *, by_node=False):
        """Once all is quiet. Pods that are left waiting go, so that no step bears on the next."""
        last, since = None, time.monotonic()

        async def quiet():
            nonlocal last, since
            pods = await self._api.list(POD)
            state = await self._state(pods, by_node)
            if state != last or not all(map(_is_decided, pods)):
                last, since = state, time.monotonic()
            return time.monotonic() - since > QUIET_SECONDS

        await eventually(quiet, 90, interval=0.2, message=title)
        self.seen[title] = last
        await self._api.delete(*(p for p in await self._api.list(POD) if not _node_of(p)))

    async def _state(self, pods, by_node):
        bound = (_node_of(p) if by_node else _owner(p) for p in pods if _node_of(p))
        state = {f"bound {where}": count for where, count in Counter(bound).items()}
        for group in await self._api.list(POD_GROUP):
            state[f"status {group['metadata']['name']}"] = _comparable(group.get("status", {}))
        for each in await self._api.list(ELASTIC_QUOTA):
            used = each.get("status", {}).get("used", {})
            state[f"used {key_of(each)}"] = {name: nanos(amount) for name, amount in used.items()}
        return state


def _comparable(status):
    """Upstream stops counting members when a group ends."""
    has_ended = status.get("phase") in ("Finished", "Failed")
    return {key: status.get(key) for key in ("phase", "occupiedBy")} if has_ended else status


def _owner(pod):
    return pod["metadata"].get("labels", {}).get(GROUP, pod["metadata"]["namespace"])


def _node_of(pod):
    return pod["spec"].get("nodeName")


def _is_decided(pod):
    status = pod["status"]
    if _node_of(pod):
        return status["phase"] != "Pending" and "deletionTimestamp" not in pod["metadata"]
    return status["phase"] != "Pending" or bool(status.get("conditions"))
