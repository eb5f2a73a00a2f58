"""Rules that kube-scheduler has dropped, and that old configurations still name.

They let an old Policy file or KubeSchedulerConfiguration place pods as it did. None is on by
default, and no other plugin may depend on them.
"""
