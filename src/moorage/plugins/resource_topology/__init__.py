"""Pods go where the kubelet can align their CPUs, memory and devices to a NUMA zone."""
