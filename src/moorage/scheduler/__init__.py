"""Runs the engine against a live cluster: feeds it from watches, and writes what it decides.

A pod's room is freed only once the pod is known not to be bound, and no write may land after a
binding that it would contradict.
"""
