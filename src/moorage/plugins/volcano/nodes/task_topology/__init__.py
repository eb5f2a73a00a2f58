"""The plugin task-topology: which roles of a job should share nodes, and which should not.

A job's pods are sorted into buckets, and each bucket is drawn to one node. It only orders and
scores, so it never keeps a pod from running.
"""
