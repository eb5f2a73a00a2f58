"""What the resource scores read of an extended resource that a DeviceClass serves."""

from collections.abc import Iterable

from moorage.engine.cluster import Cluster
from moorage.engine.resources import ResourceColumn
from moorage.plugins.devices.demand import class_expressions
from moorage.plugins.devices.extended import ServedResources
from moorage.plugins.devices.inventory import Inventory
from moorage.plugins.devices.selections import YES, Selections


def columns_with_devices(cluster: Cluster, names: Iterable[str]) -> dict[str, ResourceColumn]:
    """Where a node has none of a resource, the devices of its class stand in."""
    classes = cluster.index(ServedResources).classes
    inventory, selections = cluster.index(Inventory), cluster.index(Selections)
    inventory.refresh()
    columns = {name: cluster.resources[name] for name in names}
    for name in columns.keys() & classes.keys():
        expressions = class_expressions(classes[name], cluster.time_limit)
        if expressions is not None:
            slots = inventory.within_reach(~columns[name].offered)
            slots &= selections.known_for(expressions, slots) == YES
            used = inventory.count_by_row(slots & inventory.in_use)
            columns[name] = columns[name].filled_in(inventory.count_by_row(slots), used)
    return columns
