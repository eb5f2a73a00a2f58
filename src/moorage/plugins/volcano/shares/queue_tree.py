"""The hierarchy that Queues form through `spec.parent`."""

from collections.abc import Mapping

from moorage.api.volcano import ROOT_QUEUE
from moorage.plugins.volcano.framework.job import JobQueue


class QueueTree:
    """The queue "root" is the whole cluster, whatever it says and whether or not it exists."""

    def __init__(self, queues: Mapping[str, JobQueue]) -> None:
        self.paths: dict[JobQueue, list[JobQueue]] = {}  # each queue and those above it
        self.children: dict[JobQueue | None, list[JobQueue]] = {}  # None is the root
        self.below: dict[JobQueue, list[JobQueue]] = {}  # each queue and those under it
        self.problems: dict[JobQueue, str] = {}
        for queue in queues.values():
            if queue.name == ROOT_QUEUE:
                self.problems[queue] = (
                    f'jobs cannot be in the Queue "{ROOT_QUEUE}"; name one below it'
                )
            elif queue.item is not None:
                self._add(queue, queues)
        for parent in filter(None, self.children):
            self.problems[parent] = f"Queue {parent.name} has queues below it; name one of them"

    def _add(self, queue: JobQueue, queues: Mapping[str, JobQueue]) -> None:
        path = [queue]
        while (item := path[-1].item) and (name := item.spec.parent) not in ("", ROOT_QUEUE):
            parent = queues.get(name)
            if parent is None or parent.item is None or parent in path:
                fault = "makes a loop" if parent in path else "does not exist"
                self.problems[queue] = f'Queue {path[-1].name}: its spec.parent "{name}" {fault}'
                return
            path.append(parent)
        self.paths[queue] = path
        self.children.setdefault(path[1] if len(path) > 1 else None, []).append(queue)
        for above in path:
            self.below.setdefault(above, []).append(queue)
