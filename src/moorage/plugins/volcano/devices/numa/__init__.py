"""Whole CPUs that a kubelet aligns to NUMA nodes."""
