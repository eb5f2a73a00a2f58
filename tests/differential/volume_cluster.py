"""A small cluster with every kind of storage, and pods that mount a few volumes each."""

from moorage.api.pod import POD
from moorage.api.storage import CLAIM, PERSISTENT_VOLUME, SELECTED_NODE
from moorage.plugins.volumes.migration import BETA_ZONE_LABEL
from tests.differential.chance import chance, maybe, some
from tests.support.builders import HOST, ZONE, node, pod
from tests.support.storage import (
    DRIVER,
    NO_PROVISIONER,
    RWO,
    RWOP,
    RWX,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    mounts,
    named,
    on,
    storage_class,
    volume,
)

DELAYED = "delayed"  # the label of pods that wait for a volume controller

_NODES = [f"node-{number}" for number in range(6)]
_ZONES = ["east", "west", "north"]
EBS, _LVM = "ebs.csi.aws.com", "lvm.example.com"
_PODS = 120


async def prepare(api, random, number):
    if number == 0:
        await api.create(*_fixtures())
    await api.delete(*(each for each in await api.list(POD) if each["spec"].get("nodeName")))
    await _remove_storage(api, f"round-{number - 2}-")
    maker = _Maker(random, number)
    pods = [maker.pod(f"pod-{number}-{n}") for n in range(_PODS)]
    await api.create(*sorted(maker.objects, key=lambda each: each["kind"]), *pods)


async def _remove_storage(api, prefix):
    """Or every round would take longer than the last."""
    for kind in (CLAIM, PERSISTENT_VOLUME):
        for each in await api.list(kind):
            if each["metadata"]["name"].startswith(prefix):
                await api.patch(each, {"metadata": {"finalizers": None}})
                if not each["metadata"].get("deletionTimestamp"):  # or it is gone now
                    await api.delete(each)


def _fixtures():
    for number, name in enumerate(_NODES):
        zone = _ZONES[number % 3]
        labels = {BETA_ZONE_LABEL if number == 4 else ZONE: zone} if number < 5 else {}
        yield node(name, "64", labels=labels | {"topology.ebs.csi.aws.com/zone": zone})
    for number, name in enumerate(_NODES[:5]):
        migrated = ["kubernetes.io/aws-ebs"] * (number % 2 == 0)
        yield csi_node(name, {DRIVER: 4 + 3 * number, EBS: 1 + number % 2}, migrated=migrated)
    yield from (
        csi_node(_NODES[5], {DRIVER: 30}, migrated=["kubernetes.io/aws-ebs"]),
        csi_driver(_LVM),
    )
    yield storage_class("cloud", allowed={ZONE: _ZONES[:2]})
    yield storage_class("lvm", _LVM)
    yield storage_class("in-tree", "kubernetes.io/aws-ebs")
    yield storage_class("immediate", delayed=False)
    yield capacity("host", "lvm", "9Gi", {HOST: _NODES[0]}, maximumVolumeSize="2Gi")
    yield capacity("zone", "lvm", "3Gi", {ZONE: _ZONES[1]})
    yield capacity("nowhere", "lvm", "9Gi", None)


class _Maker:
    """Each round has volumes of its own, since kube-scheduler is stopped amid its writes."""

    def __init__(self, random, number):
        self._random = random
        self._prefix = f"round-{number}"
        self._serial = 0
        self.objects = [storage_class(self._prefix, NO_PROVISIONER)]
        for extra in range(24):
            size = f"{1024 * random.randint(1, 4) + extra}Mi"  # distinct, so no choice is a tie
            labels = maybe(random, 0.3, fast="yes")
            traits = maybe(random, 0.15, volumeMode="Block") | maybe(
                random, 0.3, accessModes=[RWO, RWX]
            )
            self.objects.append(
                volume(self._name(), self._prefix, size, at=self._at(), labels=labels, **traits)
            )
        self._shared = [self._bound(mode=mode) for mode in (RWO, RWO, RWOP, RWOP)]
        for name in _NODES[:2]:
            left_behind = attachment(f"pv-{self._bound()}", name)
            if "csi" not in self.objects[-2]["spec"]:
                left_behind["spec"]["attacher"] = EBS
            self.objects.append(left_behind)

    def pod(self, name):
        random = self._random
        makers = [self._bound, self._static, self._provisioned, self._faulty, self._reused]
        chosen = random.choices(makers, [4, 4, 3, 1, 2], k=random.choice([1, 1, 2, 3]))
        volumes = mounts(*dict.fromkeys(make() for make in chosen))
        if chance(random, 0.25):
            volumes.append({"name": "inline", **self._inline()})
        if chance(random, 0.03):
            volumes.append(ephemeral("scratch", "cloud"))
        labels = {DELAYED: "yes"} if {self._static, self._provisioned} & set(chosen) else {}
        selector = maybe(random, 0.3, nodeSelector={HOST: random.choice(_NODES)})
        return pod(name, "100m", labels=labels, volumes=volumes, **selector)

    def _name(self):
        self._serial += 1
        return f"{self._prefix}-{self._serial}"

    def _claim(self, *args, **options):
        self.objects.append(claim(name := self._name(), *args, **options))
        return name

    def _at(self):
        random = self._random
        return random.choice([on(*some(random, _NODES, 1, 2)), on(random.choice(_ZONES), key=ZONE)])

    def _bound(self, **options):
        random, name = self._random, self._name()
        zones = {random.choice([ZONE, BETA_ZONE_LABEL]): "__".join(some(random, _ZONES, 1, 2))}
        in_tree = {"awsElasticBlockStore": {"volumeID": f"vol-{self._serial}"}}
        options |= random.choice(
            [
                {},
                {"at": self._at()},
                {"at": named(random.choice(_NODES))} if chance(random, 0.3) else {},
                {"labels": zones},
                {"at": on(random.choice(_ZONES), key=ZONE), "source": in_tree},
            ]
        )
        self.objects += bound(name, **options)
        return name

    def _reused(self):
        return self._random.choice(self._shared)

    def _static(self):
        random = self._random
        return self._claim(
            self._prefix,
            f"{1024 * random.randint(0, 3) + self._serial + 1}Mi",
            **maybe(random, 0.15, volumeMode="Block"),
            **maybe(random, 0.15, mode=RWX),
            **maybe(random, 0.15, selector={"matchLabels": {"fast": "yes"}}),
        )

    def _provisioned(self):
        random = self._random
        selected = {"annotations": {SELECTED_NODE: random.choice(_NODES)}}
        return self._claim(
            random.choice(["cloud", "lvm", "lvm", "in-tree"]),
            f"{1024 * random.randint(0, 3) + self._serial + 1}Mi",
            **maybe(random, 0.15, metadata=selected),
        )

    def _faulty(self):
        fault = self._random.choice(["absent", "immediate", "no volume", "lost", "deleted"])
        if fault == "absent":
            return self._name()
        if fault in ("immediate", "deleted"):
            leaving = {"deletionTimestamp": "2025-01-01T00:00:00Z"} if fault == "deleted" else {}
            return self._claim("immediate", metadata=leaving)
        name = self._claim("", bound_to="absent")
        if fault == "lost":
            self.objects[-1]["status"] = {"phase": "Lost"}
        return name

    def _inline(self):
        random = self._random
        read_only = maybe(random, 0.4, readOnly=True)
        target = {"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0}
        return random.choice(
            [
                {"awsElasticBlockStore": {"volumeID": random.choice(["vol-a", "vol-b"])}},
                {"gcePersistentDisk": {"pdName": "disk", **read_only}},
                {"iscsi": target | read_only},
                {"rbd": {"monitors": some(random, "mno", 1, 2), "image": "disk", **read_only}},
            ]
        )
