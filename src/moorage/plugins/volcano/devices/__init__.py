"""Volcano's plugins that hand out parts of a node: shared GPUs and NUMA zones."""
