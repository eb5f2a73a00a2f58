"""Pods go where the kubelet can align their CPUs, memory and devices to a NUMA zone.

A NodeResourceTopology object, here called a report, says what is free in each zone. It lags behind
the pods, and does not say which pod is in which zone. So `reading` works out which pods a report
already includes, and `ledger` corrects it for those that came or went since. Where a pod's zone is
unknown, room counts as free only if it would be free in every possible case.
"""
