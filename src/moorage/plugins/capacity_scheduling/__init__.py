"""scheduler-plugins' ElasticQuotas: each has a guaranteed `min`, a `max`, and borrows in between.

`ledger.py` counts what each namespace uses, `plugin.py` admits pods by those counts, and
`reclaim.py` tells preemption whom a pod may evict. A quota loses pods to another only while it is
above its `min`, and only to pods that stay within theirs, so two quotas never evict each other in
turn. No step for one pod loops over all quotas: each sum across them is a `QuotaSum`.
"""
