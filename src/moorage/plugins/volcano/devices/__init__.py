"""Volcano's plugins that hand out parts of a node: shared GPU cards, and CPUs in NUMA nodes.

A node's totals cannot tell whether such a pod fits, so a `PartLedger` tracks which pod has which
parts. No part may be given twice, whether its pod is bound, assumed or only placed on trial.
"""
