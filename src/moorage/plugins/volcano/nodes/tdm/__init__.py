"""The plugin tdm: nodes that are lent to the cluster for part of each day."""
