"""Quotas: trees of guarantees and limits, and what pods have taken of them.

Each API that defines one is a `QuotaSource` plugin with a tree of its own, and a pod must pass in
every tree that charges it. The accounting is here. Who may borrow or reclaim is each plugin's rule.
"""
