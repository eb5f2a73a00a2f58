"""Scales a node's allocatable by its overcommit ratios, unless Katalyst's webhook has done so."""

from typing import Any

from moorage.api.katalyst.nodes import CNR
from moorage.api.katalyst.overcommit import RESOURCES, original_key, ratio, scaled
from moorage.api.meta import Kind
from moorage.api.node import Node
from moorage.api.requests import CPU, Amounts
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.framework.plugin import NoArgs, Plugin


class NodeOvercommit(Plugin):
    reads = (CNR,)  # it says how many CPUs are pinned

    def __init__(self, args: NoArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        cluster.offer_rules.append(cluster.index(_Offers).overcommitted)


class _Offers(Index):
    def overcommitted(self, node: Node, offer: Amounts) -> Amounts:
        annotations, result = node.metadata.annotations, dict(offer)
        cnr = self.cluster.objects(CNR).get(node.key)
        reported = cnr.metadata.annotations if cnr else {}
        for resource in RESOURCES:
            if resource == CPU and CNR in self.cluster.forbidden:
                continue  # any of its CPUs may be pinned
            if resource in offer and original_key("allocatable", resource) not in annotations:
                original = node.status.allocatable.get(resource, 0)
                amount = scaled(resource, original, ratio(resource, annotations), reported)
                result[resource] = max(offer[resource], amount or 0)
        return result

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        cluster = self.cluster
        row = cluster.node_row(item.key) if kind is CNR else None
        if row is not None and (node := cluster.nodes[row]):
            offered = cluster.resources[CPU].allocatable.item(row)
            if cluster.offer_of(node).get(CPU, 0) != offered:
                cluster.set_node(item.key, node)
