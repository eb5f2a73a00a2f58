"""What some pods request, by resource and row."""

from moorage.engine.cache.resources import LARGEST_SHIFT
from moorage.engine.cache.shape import Shape, Template
from moorage.engine.cache.tally import Tallies, add_count

_MOST_UNSUMMED = 8192  # so that no reader waits for long


class RequestTallies:
    """Pods are added up when the sums are read, so one that comes and goes before costs little."""

    def __init__(self) -> None:
        self.pods = 0
        self._sums: Tallies[str] = Tallies()
        self._unsummed: dict[tuple[Template, int], int] = {}

    @property
    def sums(self) -> Tallies[str]:
        """Good until the next `add`. No request counts for more than `LARGEST_SHIFT`."""
        self._add_up()
        return self._sums

    def add(self, shape: Shape, row: int, sign: int) -> None:
        self.pods += sign
        add_count(self._unsummed, (shape.template, row), sign)
        if len(self._unsummed) > _MOST_UNSUMMED:
            self._add_up()

    def _add_up(self) -> None:
        while self._unsummed:
            (template, row), pods = self._unsummed.popitem()
            for resource, request in template.requests.items():
                self._sums.add(resource, row, pods * min(request, LARGEST_SHIFT))
