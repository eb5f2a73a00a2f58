"""Volcano's plugins that filter and score nodes."""
