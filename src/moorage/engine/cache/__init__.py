"""The cluster as the engine knows it: a row for each node, the pods on them, and indexes.

Everything here changes synchronously and can be undone, so a what-if may add and remove pods
freely. Row numbers are reused: whatever outlives a decision holds a node's name instead.
"""
