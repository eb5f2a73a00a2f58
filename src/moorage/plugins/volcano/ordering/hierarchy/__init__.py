"""Hierarchical DRF: the part of the plugin drf that `enableHierarchy` turns on.

Queues' annotations describe a weighted tree (`tree`). `order` says which queue goes next, and
`balance` which may reclaim from which. A reclaim must never let the queue that lost take the room
back.
"""
