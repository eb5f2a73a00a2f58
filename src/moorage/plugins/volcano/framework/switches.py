"""The switches that a conf can set on a plugin. Their spellings are Volcano's."""

from moorage.api.meta import Settings
from moorage.plugins.volcano.framework.arguments import argument


class Switches(Settings, frozen=True):
    # Each turns off the hook or the stage of its name.
    queue_order: bool = argument("enableQueueOrder", True)
    job_order: bool = argument("enableJobOrder", True)
    task_order: bool = argument("enableTaskOrder", True)
    enqueueable: bool = argument("enableJobEnqueued", True)
    overused: bool = argument("enabledOverused", True)
    allocatable: bool = argument("enabledAllocatable", True)
    ready: bool = argument("enableJobReady", True)
    sub_job_ready: bool = argument("enabledSubJobReady", True)
    pipelined: bool = argument("enableJobPipelined", True)
    best_node: bool = argument("enableBestNode", True)
    starving: bool = argument("enableJobStarving", True)
    preemptable: bool = argument("enablePreemptable", True)
    preemptive: bool = argument("enablePreemptive", True)
    reclaimable: bool = argument("enableReclaimable", True)
    victims: bool = argument("enabledVictim", True)
    filters: bool = argument("enablePredicate", True)
    scorers: bool = argument("enableNodeOrder", True)
    # Plugins read these themselves.
    hierarchy: bool = argument("enableHierarchy", False)
    hyper_node_order: bool = argument("enabledHyperNodeOrder", True)
    hyper_node_gradient: bool = argument("enabledHyperNodeGradient", True)
    # These are accepted, and have no effect.
    target_job: bool = argument("enableTargetJob", True)
    reserved_nodes: bool = argument("enableReservedNodes", True)
    cluster_order: bool = argument("EnabledClusterOrder", False)
    sub_job_pipelined: bool = argument("enabledSubJobPipelined", True)
    sub_job_order: bool = argument("enabledSubJobOrder", True)


SWITCHES = frozenset(Switches.__struct_encode_fields__)
