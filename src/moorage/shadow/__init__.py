"""Runs beside another scheduler, the incumbent, and compares its decisions with moorage's.

The engine here sees the real cluster and is only asked to propose. Nothing writes to the cluster.
"""
