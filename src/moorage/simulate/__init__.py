"""Runs the engine on manifests, with a virtual clock and no cluster.

It stands in for the API server and the controllers, as far as they bear on placement.
"""
