"""The queues of `scheduler.queues`: quotas that are lent and taken back, and fair shares."""
