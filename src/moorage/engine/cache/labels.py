"""Node labels as integer columns."""

from collections.abc import KeysView, Mapping

import numpy as np

from moorage.api.selectors import Requirement, as_int64
from moorage.engine.cache.arrays import Ints, Mask, RowList, gathered, grown, mask_of

MISSING = 0

_FEW_ROWS = 4  # with a key; up to here a requirement needs no column


class LabelColumn:
    """One label key. Each value has a small id, which is also its topology domain."""

    def __init__(self, size: int) -> None:
        self.ids: RowList = np.zeros(size, np.intp)
        self._id_of: dict[str, int] = {}
        self._users = [0]
        self._spare: list[int] = []
        self._labelled = 0  # how many rows have the key
        self._numbers: tuple[RowList, Ints] | None = None  # the ids and values that are integers

    @property
    def domains(self) -> int:
        """The length of an array that is indexed by id."""
        return len(self._users)

    @property
    def is_unique(self) -> bool:
        """Whether each row with the label has a domain to itself, as with host names."""
        return self._labelled == len(self._id_of)

    def assign(self, row: int, value: str) -> None:
        if value not in self._id_of:
            if not self._spare:
                self._spare.append(len(self._users))
                self._users.append(0)
            self._id_of[value] = self._spare.pop()
            self._numbers = None
        self.ids[row] = value_id = self._id_of[value]
        self._users[value_id] += 1
        self._labelled += 1

    def unassign(self, row: int, value: str) -> None:
        self.ids[row] = MISSING
        value_id = self._id_of[value]
        self._users[value_id] -= 1
        self._labelled -= 1
        if not self._users[value_id]:
            self._spare.append(self._id_of.pop(value))

    def accepting(self, requirement: Requirement) -> Mask:
        """The rows whose label meets the requirement."""
        by_id = np.full(self.domains, requirement.accepts(None))
        match requirement.operator:
            case "In" | "NotIn":
                listed = [self._id_of[v] for v in requirement.values if v in self._id_of]
                by_id[listed] = requirement.operator == "In"
            case "Exists" | "DoesNotExist":
                by_id[1:] = requirement.operator == "Exists"
            case _:
                (ids, numbers), bound = self._as_numbers(), int(requirement.values[0])
                by_id[ids] = numbers > bound if requirement.operator == "Gt" else numbers < bound
        return by_id.take(self.ids)

    def sums(self, rows: RowList, counts: Ints) -> Ints:
        """Add up counts by domain. Rows that lack the label belong to no domain."""
        sums = np.zeros(self.domains, np.int64)
        np.add.at(sums, self.ids.take(rows), counts)
        sums[MISSING] = 0
        return sums

    def sharing_a_domain(self, rows: RowList) -> Mask:
        """The rows that are in the same domain as any of the given ones."""
        ids = self.ids.take(rows)
        if self.is_unique:
            sharing = np.zeros(len(self.ids), np.bool_)
            sharing[rows] = ids != MISSING
            return sharing
        occupied = mask_of(ids, self.domains)
        occupied[MISSING] = False
        return gathered(occupied, self.ids)

    def _as_numbers(self) -> tuple[RowList, Ints]:
        if self._numbers is None:
            read = {i: n for text, i in self._id_of.items() if (n := as_int64(text)) is not None}
            self._numbers = np.fromiter(read, np.intp), np.fromiter(read.values(), np.int64)
        return self._numbers


class NodeLabels:
    """Nodes carry many keys that no pod asks about, so a column is built on first use."""

    def __init__(self) -> None:
        self._values: dict[str, dict[int, str]] = {}
        self._columns: dict[str, LabelColumn] = {}
        self._unused = LabelColumn(0)

    def __getitem__(self, key: str) -> LabelColumn:
        column = self._columns.get(key)
        if column is None:
            if key not in self._values:
                return self._unused
            column = self._columns[key] = LabelColumn(len(self._unused.ids))
            for row, value in self._values[key].items():
                column.assign(row, value)
        return column

    @property
    def keys(self) -> KeysView[str]:
        return self._values.keys()

    def narrow(self, mask: Mask, requirement: Requirement) -> None:
        """Clear the rows whose label does not meet the requirement."""
        values = self._values.get(requirement.key, {})
        if len(values) > _FEW_ROWS:
            mask &= self[requirement.key].accepting(requirement)
            return
        answers = [(row, mask[row] and requirement.accepts(value)) for row, value in values.items()]
        if not requirement.accepts(None):
            mask.fill(False)
        for row, answer in answers:
            mask[row] = answer

    def resize(self, size: int) -> None:
        for column in (self._unused, *self._columns.values()):
            column.ids = grown(column.ids, size)

    def relabel(self, row: int, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        for key, value in old.items() - new.items():
            del self._values[key][row]
            if key in self._columns:
                self._columns[key].unassign(row, value)
            if not self._values[key]:
                del self._values[key]
                self._columns.pop(key, None)
        for key, value in new.items() - old.items():
            self._values.setdefault(key, {})[row] = value
            if key in self._columns:
                self._columns[key].assign(row, value)
