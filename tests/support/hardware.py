"""Nodes with GPU cards or NUMA nodes, and pods that want them."""

import copy

from moorage.api import gpu_cards
from moorage.api.numatopology import NUMATOPOLOGY, POLICY_ANNOTATION
from tests.support.builders import container, node
from tests.support.volcano import JobWorld, helm, plugin, task

SHARING, NUMBER, VGPU = "GPUSharingEnable", "GPUNumberEnable", "VGPUEnable"


def cards_conf(mode, **arguments):
    named = {f"deviceshare.{key}": value for key, value in ({mode: True} | arguments).items()}
    return helm(plugin("deviceshare", named))


def annotated(manifest, annotations):
    manifest = copy.deepcopy(manifest)
    manifest["metadata"].setdefault("annotations", {}).update(annotations)
    return manifest


def gpu_node(name, cards=2, size=16):
    more = {gpu_cards.GPU_NUMBER: str(cards), gpu_cards.GPU_MEMORY: str(cards * size)}
    return node(name, "64", more=more)


def vgpu_node(name, cards=2, size=1000, *, slots=4, model="NVIDIA-A100"):
    register = "".join(f"{name}-{n},{slots},{size},{model},true:" for n in range(cards))
    marks = {gpu_cards.REGISTER: register, gpu_cards.HANDSHAKE: "Reported 2026-01-01"}
    return annotated(node(name, "64", more={gpu_cards.VGPU_NUMBER: "100"}), marks)


def limits(**amounts):
    """`gpu_memory=3` is `volcano.sh/gpu-memory: 3`."""
    return {f"volcano.sh/{key.replace('_', '-')}": str(n) for key, n in amounts.items()}


def numatopology(name, policy="single-numa-node", *, cells=2, size=4, free=None, **spec):
    """A socket for each NUMA node of `size` CPUs, and two threads for each core."""
    detail = {
        str(cpu): {"numa": cpu // size, "socket": cpu // size, "core": cpu % size // 2}
        for cpu in range(cells * size)
    }
    cpus = {"allocatable": f"0-{len(detail) - 1}" if free is None else free}
    policies = {"CPUManagerPolicy": "static", "TopologyManagerPolicy": policy}
    return {
        "apiVersion": NUMATOPOLOGY.api_version,
        "kind": NUMATOPOLOGY.name,
        "metadata": {"name": name},
        "spec": {"policies": policies, "numares": {"cpu": cpus}, "cpuDetail": detail, **spec},
    }


def guaranteed(name, job, *cpus, policy=None, **options):
    """A container for each of `cpus`."""
    sizes = [{"cpu": str(cpu), "memory": "1Mi"} for cpu in cpus]
    containers = [container(f"c{n}", more=size) for n, size in enumerate(sizes)]
    marks = {POLICY_ANNOTATION: policy} if policy else {}
    return task(name, job, annotations=marks, containers=containers, **options)


class CardWorld(JobWorld):
    """Annotates a pod before it is bound, as the live scheduler does."""

    def act(self, decision, *, bind=True, evict=True):
        for part in getattr(decision, "placements", ()):
            for work in part.pre_bind_writes:
                self.apply(annotated(self.manifests["Pod", part.pod.key], work.annotations(10**9)))
        return super().act(decision, bind=bind, evict=evict)

    def marks(self, name):
        return self.manifests["Pod", f"default/{name}"]["metadata"]["annotations"]
