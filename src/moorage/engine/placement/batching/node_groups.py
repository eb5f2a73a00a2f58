"""Nodes in groups of interchangeable ones, each group in order of merit."""

from collections.abc import Iterable
from random import Random

import numpy as np

from moorage.engine.cache.arrays import Ints, RowList, gathered, highest, lowest


class NodeGroups:
    """A group's leaders are its rows of the highest merit. Its head is one of them."""

    def __init__(
        self, rows: RowList, traits: Iterable[Ints], apart: Iterable[RowList], merit: Ints
    ) -> None:
        """`rows` ascend, and form a group if they agree in every trait.

        Those `apart` are each a group alone. `traits` and `merit` have an entry for each of `rows`.
        """
        groups = _groups(rows, traits, apart)
        keys = _refined(groups, -merit)
        keys = keys.astype(np.min_scalar_type(highest(keys)))  # short integers sort by radix
        order = keys.argsort(kind="stable")
        self._rows, self._keys = gathered(rows, order), gathered(keys, order)
        sizes = np.bincount(groups)
        sizes = sizes[sizes > 0]
        self._count = count = len(sizes)
        # By group: where in `_rows` it starts, where its leaders end, and where it ends.
        self._starts, self._lead_ends, self._ends = np.empty((3, len(rows)), np.intp)
        self._ends[:count] = sizes.cumsum()
        self._starts[:count] = starts = self._ends[:count] - sizes
        self._lead_ends[:count] = self._keys.searchsorted(self._keys[starts], "right")

    @property
    def heads(self) -> RowList:
        """A row for each group. Groups go by their positions here."""
        return gathered(self._rows, self._starts[: self._count])

    def draw(self, groups: RowList, random: Random) -> int:
        """Pick one of these groups' leaders, counted in order of row, and set it apart."""
        if len(groups) == 1:
            group = groups.item(0)
            place = random.randrange(self._starts.item(group), self._lead_ends.item(group))
            return self._set_apart(group, place)
        ends = self._lead_ends[groups]
        sizes = ends - self._starts[groups]
        totals = sizes.cumsum()
        places = (ends - totals).repeat(sizes)
        places += np.arange(len(places))
        leaders, drawn = gathered(self._rows, places), random.randrange(len(places))
        index = (leaders == np.partition(leaders, drawn)[drawn]).argmax()
        return self._set_apart(groups.item(totals.searchsorted(index, "right")), places.item(index))

    def _set_apart(self, group: int, place: int) -> int:
        """The row keeps the group's position, and the others take a new one."""
        start, row = self._starts.item(group), self._rows.item(place)
        if (rest := start + 1) < self._ends[group]:
            self._rows[rest : place + 1] = self._rows[start:place]
            self._rows[start] = row
            new, self._count = self._count, self._count + 1
            self._starts[new], self._ends[new] = rest, self._ends[group]
            self._lead_ends[new] = self._keys.searchsorted(self._keys[rest], "right")
            self._lead_ends[group] = self._ends[group] = rest
        return row


def _groups(rows: RowList, traits: Iterable[Ints], apart: Iterable[RowList]) -> Ints:
    groups = np.zeros(len(rows), np.int64)
    for trait in traits:
        groups = _refined(groups, trait)
        if highest(groups) > len(rows):  # or a few more traits would overflow
            groups = np.unique(groups, return_inverse=True)[1]
    for some in apart:
        places = rows.searchsorted(some)
        places = places[rows.take(places, mode="clip") == some]
        groups[places] = highest(groups) + 1 + np.arange(len(places))
    return groups


def _refined(numbers: Ints, trait: Ints) -> Ints:
    """Numbers that sort by the old ones, and then by the trait."""
    least = lowest(trait)
    return numbers * (highest(trait) - least + 1) + (trait - least)
