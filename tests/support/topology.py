"""NodeResourceTopologies, and pods that need aligning."""

from tests.support.builders import container, pod

NIC = "example.com/nic"


def topology(name, *zones, policy="single-numa-node", scope="container", distances=None, **more):
    """A zone maps each resource to its amount, or to what is (available, allocatable)."""

    def resource(name, amount):
        available, allocatable = map(str, amount if isinstance(amount, tuple) else (amount,) * 2)
        amounts = {"capacity": allocatable, "allocatable": allocatable, "available": available}
        return {"name": name, **amounts}

    settings = {"topologyManagerPolicy": policy, "topologyManagerScope": scope, **more}
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "attributes": [{"name": key, "value": value} for key, value in settings.items()],
        "zones": [
            {
                "name": f"node-{number}",
                "type": "Node",
                "resources": [resource(*each) for each in zone.items()],
                "costs": [
                    {"name": f"node-{other}", "value": value}
                    for other, value in enumerate(distances[number] if distances else ())
                ],
            }
            for number, zone in enumerate(zones)
        ],
    }


def sized(name, cpu, memory="1Gi", more=None, **fields):
    """A container whose limits equal its requests."""
    return container(name, more={"cpu": str(cpu), "memory": memory, **(more or {})}, **fields)


def aligned(name, *cpus, memory="1Gi", more=None, phase=None, **fields):
    """A Guaranteed pod, with a container for each of `cpus`."""
    containers = [sized(f"c{number}", cpu, memory, more) for number, cpu in enumerate(cpus)]
    manifest = pod(name, containers=containers, **fields)
    return manifest | ({"status": {"phase": phase}} if phase else {})
