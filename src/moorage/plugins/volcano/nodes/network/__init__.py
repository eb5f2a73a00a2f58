"""The plugin network-topology-aware: gangs that stay in one rack, block or zone.

HyperNodes, or else node labels, define the network's domains, each in a tier. All pods of a job in
hard mode must be in one domain of a tier that it allows, even those that come later. Soft mode only
prefers that, and never makes a job wait.
"""
