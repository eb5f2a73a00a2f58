"""GPU cards that are shared by memory, given whole, or split into virtual GPUs.

The scheduler picks the cards, and tells the node's device plugin through the pod's annotations
before binding. For a bound pod those annotations are the truth, so the ledger can always be rebuilt
from the cluster.
"""
