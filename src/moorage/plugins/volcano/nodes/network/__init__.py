"""The plugin network-topology-aware: how the network's domains are ranked and filled."""
