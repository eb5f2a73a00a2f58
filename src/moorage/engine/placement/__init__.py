"""Scheduling attempts, for a single pod, a gang or a resize.

An attempt first proposes, inside a `Plan` that can be rolled back, and then commits. Nothing is
evicted until the filters have passed with the victims really removed.
"""
