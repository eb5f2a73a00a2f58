"""Volcano's plugins that say which queue, job and pod goes first."""
