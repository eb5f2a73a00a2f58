"""The scheduling queue: which waiting pod is tried next, and when a refused one is tried again.

A pod is in one place at a time: active, in backoff, unschedulable, gated, or out for an attempt.
"""
