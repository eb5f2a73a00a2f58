"""Hierarchical DRF: the part of the plugin drf that `enableHierarchy` turns on."""
