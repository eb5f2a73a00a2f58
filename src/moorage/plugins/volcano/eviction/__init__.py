"""Volcano's actions that evict, and its plugins that name or protect victims."""
