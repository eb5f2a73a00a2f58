"""The hierarchy that Queues form through `spec.parent`."""

from collections.abc import Mapping

from moorage.api.volcano import ROOT_QUEUE
from moorage.plugins.volcano.framework.job import JobQueue


class QueueTree:
    """The queue "root" is the whole cluster, whatever it says and whether or not it exists."""

    def __init__(self, queues: Mapping[str, JobQueue]) -> None:
        self.parents: dict[JobQueue, JobQueue | None] = {}  # None is the root
        self.children: dict[JobQueue | None, list[JobQueue]] = {}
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
        self.parents[queue] = path[1] if len(path) > 1 else None
        self.children.setdefault(self.parents[queue], []).append(queue)

    def below(self, queue: JobQueue) -> list[JobQueue]:
        """The queue and all that are under it."""
        found = [queue]
        for each in found:
            found += self.children.get(each, ())
        return found
