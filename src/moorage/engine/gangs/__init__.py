"""Gangs: sets of pods that start together or not at all.

Each API that defines one is a `GangSource` plugin, which turns its objects into the same `Gang`.
Only that class says how many members a gang lacks or can spare.
"""
