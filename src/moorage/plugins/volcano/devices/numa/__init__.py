"""The plugin numa-aware: exclusive CPUs that a kubelet aligns to NUMA nodes.

The kubelet picks the CPUs, and rejects a pod that its topology policy cannot admit. This package
predicts that choice from each node's Numatopology, and writes nothing. A pod that a report does not
show yet must still be counted.
"""
