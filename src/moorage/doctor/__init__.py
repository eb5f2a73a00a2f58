"""`moorage doctor`: whether a configuration would work on a cluster, and what to fix."""
