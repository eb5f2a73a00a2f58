"""Volcano's plugins that say which queue, job and pod goes first, and who may preempt whom.

A sort key is computed when its job or queue changes, and is then kept in a heap. So a key may
depend only on its subject, unless the plugin sets `orders_queues_jointly`.
"""
