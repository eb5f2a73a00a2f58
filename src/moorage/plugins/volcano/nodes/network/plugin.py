"""Gives the tiers their fabric, and fills its domains with pods that ask for no topology."""

from moorage.api.network_topology import HYPER_NODE
from moorage.api.selectors import is_label_key
from moorage.engine.cache.arrays import Floats, RowList
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import PodInfo
from moorage.engine.framework.plugin import Score
from moorage.plugins.volcano.framework.arguments import Weight, argument, names
from moorage.plugins.volcano.framework.hooks import JobTopology
from moorage.plugins.volcano.framework.network.fabric import Fabric
from moorage.plugins.volcano.framework.switches import Switches
from moorage.plugins.volcano.nodes.network.packing import Packing, PackingArgs

_LABELS = "topology.node-labels"


class NetworkTopologyArgs(PackingArgs, frozen=True):
    weight: Weight = 1
    node_labels: str = argument(_LABELS, "")
    # It only bounds Volcano's search, and has no effect here.
    most_domains: int = argument("hypernode.gradient.evict.max-hypernodes", 0)


class NetworkTopologyAware(JobTopology, Score):
    Args = NetworkTopologyArgs
    reads = (HYPER_NODE,)

    def __init__(self, args: NetworkTopologyArgs, switches: Switches, cluster: Cluster) -> None:
        super().__init__(args, switches, cluster)
        keys = tuple(names(args.node_labels))
        for key in keys:
            if not is_label_key(key):
                raise ValueError(f'{_LABELS}: "{key}" is not a label key; put commas between keys')
        if not switches.hyper_node_gradient:
            raise ValueError(
                "enabledHyperNodeGradient: moorage never lets a hard job leave its tier; "
                "remove the switch, and give such jobs the mode soft"
            )
        self._packing = Packing(args, switches, cluster)
        weight = args.weight if switches.scorers else 0
        self._fabric = Fabric(cluster, self.LABELS_SETTING, keys, weight, self._packing.of_domains)

    def fabric(self) -> Fabric:
        return self._fabric

    def score(self, pod: PodInfo, rows: RowList) -> Floats | None:
        """A pod whose gang has a topology goes by that instead."""
        if pod.shape.has_gang_paths and (job := self.jobs.of(pod)) and job.closeness:
            return None
        scores = self._packing.of_nodes(self._fabric.domains, pod.shape.requests)
        return None if scores is None else scores.take(rows) * self._fabric.weight
