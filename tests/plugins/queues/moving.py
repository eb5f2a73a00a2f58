"""A world in which controllers replace the pods that are moved."""

from moorage.engine import MOVE
from tests.plugins.queues.support import QueueWorld, gpu_nodes, gpu_pods, placed, team
from tests.support.moves import replacement

TEAMS = [team("a", 8), team("b", 8)]
BORROWING = [team("a", 0), team("b", 8)]
BIG = gpu_pods("b", 1, 8)[0]


class Controlled(QueueWorld):
    def __init__(self, *manifests, **scheduler):
        super().__init__(*manifests, **scheduler)
        self.moved = {}  # when, by name

    def act(self, decision, **how):
        is_move = any(each.action == MOVE for each in getattr(decision, "rejections", ()))
        old = [self.manifests["Pod", each.key] for each in decision.victims] if is_move else []
        parts = super().act(decision, **how)
        for each in old:
            name = each["metadata"]["name"]
            self.evicted.remove(name)
            self.moved[name] = self.now
            self.apply(replacement(each, f"{name}-new"))
        return parts

    def outcome(self):
        """The pods that were moved, and those that were evicted."""
        self.settle()
        return sorted(self.moved), sorted(self.evicted)


def pair(x, *others, queues=TEAMS, **scheduler):
    """`x` is in the way on n0. On n1 is a pod that nothing can shift."""
    rock = placed("rock", "nobody", "n1", kind=None)
    return Controlled(*gpu_nodes(2), rock, x, *others, queues=queues, **scheduler)
