"""Gangs without PodGroups: a pod's owner says which pods start together."""
