"""The plugin network-topology-aware: gangs that stay in one rack, block or zone."""
