"""How close together a gang wants its pods, and the annotations that say so on any PodGroup."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from moorage.api.limits import TOPOLOGY_LEVELS, brief, over_limit
from moorage.api.selectors import is_label_key

REQUIRED_ANNOTATION = "moorage.gang/required-topology"
PREFERRED_ANNOTATION = "moorage.gang/preferred-topology"


class Closeness(NamedTuple):
    """A gang's pods should share one domain, of the lowest tier that has room."""

    limit: int | str | None  # the highest tier that may join them, by number or name; None if soft
    labels: tuple[str, ...] = ()  # the node label of each tier from 1 up; if none, the network's

    @property
    def is_hard(self) -> bool:
        return self.limit is not None


def closeness_by_labels(
    annotations: Mapping[str, str], required: Sequence[str] = ()
) -> tuple[Closeness, ...]:
    """All of these must hold. `required` are keys that the spec names. Raises `ValueError`."""
    if not (required or REQUIRED_ANNOTATION in annotations or PREFERRED_ANNOTATION in annotations):
        return ()
    annotated = _keys(annotations, REQUIRED_ANNOTATION)
    if len(annotated) > 1:
        raise ValueError(
            f"the annotation {REQUIRED_ANNOTATION} has {len(annotated)} keys; "
            f"give one, and put narrower ones in {PREFERRED_ANNOTATION}"
        )
    preferred = _keys(annotations, PREFERRED_ANNOTATION)
    if not (required or annotated):
        return (Closeness(None, tuple(preferred)),)
    *others, key = dict.fromkeys([*required, *annotated])
    levels = (*(preferred[: preferred.index(key)] if key in preferred else preferred), key)
    return *(Closeness(1, (each,)) for each in others), Closeness(len(levels), levels)


def _keys(annotations: Mapping[str, str], name: str) -> list[str]:
    if name not in annotations:
        return []
    texts, where = annotations[name].strip().removesuffix(",").split(","), f"the annotation {name}"
    if len(texts) > TOPOLOGY_LEVELS:
        raise ValueError(over_limit(where, len(texts), "keys", TOPOLOGY_LEVELS, "list fewer"))
    keys = list(dict.fromkeys(text.strip() for text in texts))
    for key in keys:
        if not is_label_key(key):
            raise ValueError(
                f'{where}: "{brief(key)}" is not a label key; name a label of the nodes, '
                "such as topology.kubernetes.io/zone, with commas between several"
            )
    return keys
