"""What happened since waiting pods were last looked at."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from moorage.api.meta import Kind
from moorage.engine.cache.arrays import RowList
from moorage.engine.cache.shape import Shape

_MAX_SHAPES = 32  # past this, a spare retry costs less than asking about each


@dataclass
class ClusterEvents:
    nodes: bool = False  # a node came, went, or changed in a way that filters can see
    kinds: set[Kind[Any]] = field(default_factory=set)
    demand: bool = False  # what quotas deserve, or have left, may have changed
    external: bool = False  # so may something that plugins read from outside the cluster
    freed: set[int] = field(default_factory=set)  # rows that a pod or a nomination left
    shapes: set[Shape] | None = field(default_factory=set)  # came or went; None for "many"

    def __bool__(self) -> bool:
        return bool(self.nodes or self.has_objects or self.shapes is None or self.shapes)

    @property
    def has_objects(self) -> bool:
        """Whether something changed that is neither a node nor a placed pod."""
        return bool(self.kinds or self.demand or self.external)

    @cached_property
    def freed_rows(self) -> RowList:
        return np.fromiter(self.freed, np.intp, len(self.freed))

    def together_with(self, other: "ClusterEvents") -> "ClusterEvents":
        many = self.shapes is None or other.shapes is None
        shapes = set().union(self.shapes or (), other.shapes or ())
        return ClusterEvents(
            self.nodes or other.nodes,
            self.kinds | other.kinds,
            self.demand or other.demand,
            self.external or other.external,
            self.freed | other.freed,
            None if many or len(shapes) > _MAX_SHAPES else shapes,
        )

    def note_pod(self, shape: Shape, freed_row: int | None = None) -> None:
        if freed_row is not None:
            self.freed.add(freed_row)
        if self.shapes is not None:
            self.shapes.add(shape)
            if len(self.shapes) > _MAX_SHAPES:
                self.shapes = None
