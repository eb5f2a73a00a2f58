"""Volcano's actions that evict, and its plugins that name or protect victims.

Preempt and reclaim use the search in `plugins/preemption`, each as a `VictimPolicy` that puts
candidates to the tiers' vote. A guard's refusal holds whatever the other tiers say. Evictions must
come to an end: no victim's replacement may be able to evict its preemptor in return.
"""
