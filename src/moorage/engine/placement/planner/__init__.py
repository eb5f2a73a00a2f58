"""Finds nodes, and any victims, for enough members of a gang at once. Start at `planner.py`."""
