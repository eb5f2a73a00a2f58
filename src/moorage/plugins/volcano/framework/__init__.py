"""Volcano's model on the engine: jobs, queues, cycles, and tiers of plugins.

The engine sees an `Order` (`cycles`) and one plugin (`rules`), which combines the tiers' votes.
A ledger keeps every sum current as pods come and go, so a cycle starts from no snapshot.
"""
