"""The plugin framework: the stages that a plugin may serve, and the profile that runs them.

The stages are kube-scheduler's, with a few more for gangs and quotas. A call covers all nodes at
once, never waits, and does no I/O.
"""
