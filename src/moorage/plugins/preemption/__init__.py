"""The one search for victims, which preemption by priority and every kind of reclaim use.

A `VictimPolicy` says who may be evicted. From `victim_index.py`, the search in `plugin.py` gets a
lower bound on the cost of each node, and tries the nodes from the cheapest up. On a node,
`victims.py` supposes all possible victims gone and then reprieves as many as it can, as
kube-scheduler does. The search only proposes, and leaves the cluster as it found it. It takes
either a gang's surplus members or the whole gang, and breaks a PodDisruptionBudget only when it
has found no other way.
"""
