"""The plugin tdm (time-division multiplexing): nodes that are lent for part of each day.

Such a node is in a revocable zone. Outside the zone's hours it takes no pod, and its preemptable
pods are evicted, but no faster than their jobs' disruption budgets allow.
"""
