"""Scheduling by Volcano's Queues and PodGroups, with the plugins that its conf lists in tiers.

`framework` has the jobs, the cycles and the tiers, and the other packages have the plugins, which
`registry.py` names. The engine knows none of them: it sees one plugin that combines their votes. A
reloaded conf makes new plugins, and may yet be refused, so making one must not change any decision.
"""
