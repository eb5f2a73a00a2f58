"""The score for free storage, which is on by default from 1.37, against the real kube-scheduler."""

from tests.differential.harness import compare
from tests.differential.scenario import Scenario
from tests.support import storage
from tests.support.builders import HOST, node

NODES = ("a", "b", "c", "d")


async def prepare(api, random, _):
    def size(least, most):
        return f"{random.randint(least, most)}Gi"

    objects = [
        storage.csi_driver(),
        storage.storage_class("local", "kubernetes.io/no-provisioner"),
        storage.storage_class("made"),
    ]
    for name in NODES:
        objects += [node(name), storage.capacity(name, "made", size(10, 60), {HOST: name})]
        objects += [
            storage.volume(f"{name}{n}", "local", size(9, 40), at=storage.on(name))
            for n in range(5)
        ]
    for number, classes in enumerate(
        [["local"], ["made"], ["local", "local"], ["made", "made"], ["local", "made"]] * 2
    ):
        claims = [f"c{number}-{index}" for index in range(len(classes))]
        objects += [storage.claim(*each, size(1, 9)) for each in zip(claims, classes, strict=True)]
        objects.append(storage.user(f"p{number}", *claims))
    await api.create(*objects)


def _tells_nodes_apart(pod):
    def decided(case):
        scores = case.outcome.scores.get("VolumeBinding", {})
        return case.pod["metadata"]["name"] == pod and len(set(scores.values())) > 1

    return decided


async def test_storage_scores_agree_with_kube_scheduler(fresh_sandbox):
    rules = {
        "volumes that exist": _tells_nodes_apart("p0"),
        "volumes to be made": _tells_nodes_apart("p1"),
    }
    profiles = [{"schedulerName": "moorage"}]
    scenario = Scenario(
        prepare,
        1,
        rules,
        profiles=profiles,
        binds=lambda _: False,
        gates=["StorageCapacityScoring"],
    )
    await compare(fresh_sandbox, scenario)
