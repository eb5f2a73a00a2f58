"""The rules about storage, and the indexes that they share.

VolumeBinding picks volumes for a pod's delayed (WaitForFirstConsumer) claims when it reserves a
node, but the writes come later, before binding. Until the watch shows them, `Storage` keeps each
choice as a `Promise`, like kube-scheduler's assume cache. No volume may be promised to two claims,
and a promise must last for as long as its write could still land.
"""
