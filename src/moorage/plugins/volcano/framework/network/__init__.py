"""The network that a PodGroup's `networkTopology` speaks of.

HyperNodes, or else node labels, define its domains, each in a tier. `GangTopology` keeps gangs in
them, under every profile.
"""
