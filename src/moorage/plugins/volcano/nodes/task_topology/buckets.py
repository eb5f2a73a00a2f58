"""Sorts a job's pods into buckets, each of which should get a node of its own."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from moorage.api.requests import Amounts

_PREFIX = "volcano.sh/task-topology-"

# The annotations for affinity, anti-affinity and order.
Texts = tuple[str, ...]


def texts_of(annotations: Mapping[str, str]) -> Texts:
    names = ("affinity", "anti-affinity", "task-order")
    return tuple(annotations.get(_PREFIX + name, "") for name in names)


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name for part in text.split(",") if (name := part.strip())))


class Rules:
    """What the annotations say of the roles that they name."""

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self._near, self._apart = ([_names(part) for part in text.split(";")] for text in texts[:2])
        self._order = {role: place for place, role in enumerate(_names(texts[2]))}
        # The most constrained roles go first: those with anti-affinity to themselves, then with
        # affinity to others, then with affinity to themselves, then the rest.
        urgency = {role: 3 for roles in self._apart for role in roles}
        urgency |= {roles[0]: 2 for roles in self._near if len(roles) == 1}
        urgency |= {role: 1 for roles in self._near if len(roles) > 1 for role in roles}
        urgency |= {roles[0]: 0 for roles in self._apart if len(roles) == 1}
        self.ranks = {r: (self._order.get(r, len(self._order)), n) for r, n in urgency.items()}

    def relations(self, roles: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
        """For numbered roles, which attract each other and which repel."""
        tables = np.zeros((2, len(roles), len(roles)), np.int64)
        for table, sets in zip(tables, (self._near, self._apart), strict=True):
            for names in sets:
                present = [roles[name] for name in names if name in roles]
                if len(present) > 1:
                    own = table[present, present]
                    table[np.ix_(present, present)] = 1
                    table[present, present] = own
                elif present and len(names) == 1:
                    table[present[0], present[0]] = 1
        return tables[0], tables[1]


class Task(NamedTuple):
    uid: str
    role: str
    requests: Amounts
    size: float
    row: int | None  # None while it waits


class Buckets:
    """Its arrays have an entry for each of `tasks`."""

    def __init__(self, rules: Rules, tasks: Sequence[Task]) -> None:
        self.tasks = sorted(tasks, key=lambda t: (t.row is None, rules.ranks[t.role], t.role))
        self.places = {task.uid: place for place, task in enumerate(self.tasks)}
        numbers = {role: n for n, role in enumerate(dict.fromkeys(t.role for t in tasks))}
        self._roles = np.array([numbers[task.role] for task in self.tasks], np.intp)
        near, self._apart = rules.relations(numbers)
        self.bucket_of = np.zeros(len(tasks), np.intp)
        self._counts = np.zeros((len(tasks), len(numbers)), np.int64)  # by bucket and role
        self._fill(near - self._apart)
        self.sizes = self._counts.sum(axis=1)

    def rivals(self, place: int) -> np.ndarray:
        """The tasks that repel this one, or whose bucket has one that repels any in its own.

        A gang is not placed bucket by bucket, so a bucket's first pod must choose a node that suits
        the rest.
        """
        own = self.bucket_of[place]
        clashing = self._counts @ (self._apart @ self._counts[own]) > 0
        clashing[own] = False
        rivals: np.ndarray = clashing.take(self.bucket_of)
        rivals |= self._apart[self._roles[place]].take(self._roles) > 0
        return rivals

    def _fill(self, pull: np.ndarray) -> None:
        loads, on_row, used = np.zeros(len(self.tasks)), dict[int, int](), 0
        for place, task in enumerate(self.tasks):
            role, bucket = self._roles[place], used
            if task.row is not None:
                bucket = on_row.setdefault(task.row, used)
            elif used and (pulls := self._counts[:used] @ pull[role]).max() >= 0:
                bucket = int(np.where(pulls == pulls.max(), loads[:used], np.inf).argmin())
            used = max(used, bucket + 1)
            self.bucket_of[place] = bucket
            self._counts[bucket, role] += 1
            loads[bucket] += task.size
