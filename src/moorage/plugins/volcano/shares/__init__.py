"""Volcano's plugins that divide the cluster among queues, and admit jobs."""
