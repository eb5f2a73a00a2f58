"""What an edit of the native configuration changes in a running process."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import fields

from moorage.config.load import decode_configuration
from moorage.config.model import Configuration
from moorage.config.paths import with_absolute_paths
from moorage.config.queues import follow_queues
from moorage.engine.cache.cluster import Cluster
from moorage.errors import UserError
from moorage.files.documents import read_document

_RELOADED = frozenset({"scheduler.queues", "scheduler.nodePools", "scheduler.usageHalfLife"})


class ConfigurationFile:
    def __init__(self, path: Path, plugins_dir: Path | None, loaded: Configuration) -> None:
        """`loaded` is what the file held at the start, before any flag was laid over it."""
        self.path, self._plugins_dir = path, plugins_dir
        self._at_start = self._latest = loaded

    def reload(self, cluster: Cluster) -> list[str] | None:
        """Take up its queues and give warnings, or raise `UserError` and keep the old.

        None if it means what it did.
        """
        document = read_document(self.path, strict=True)
        document = with_absolute_paths(document, self.path, self._plugins_dir)
        edited = decode_configuration(document, str(self.path))
        if not (news := set(_differences(self._latest, edited))):
            return None
        waiting = list(_differences(self._at_start, edited))
        # Having queues at all decides which plugins run, what is watched and the rights needed.
        if self._at_start.scheduler.queues:
            if not edited.scheduler.queues:
                raise UserError(
                    f"{self.path}: scheduler.queues: there are none left; "
                    "put them back, or restart moorage to run without queues"
                )
            if news & _RELOADED:
                follow_queues(cluster, edited.scheduler)
            waiting = [key for key in waiting if key not in _RELOADED]
        self._latest = edited
        return [f"{self.path}: {key} has changed; restart moorage to apply it" for key in waiting]


def _differences(old: Struct, new: Struct, prefix: str = "") -> Iterator[str]:
    """The keys whose values differ."""
    for field in fields(old):
        before, after = getattr(old, field.name), getattr(new, field.name)
        if isinstance(before, Struct) and isinstance(after, Struct):
            yield from _differences(before, after, f"{prefix}{field.encode_name}.")
        # The order of node pools says which has a node that two select.
        elif before != after or (field.name == "node_pools" and list(before) != list(after)):
            yield prefix + field.encode_name
