"""How far apart two regions are: as an operator has configured it, or by their names."""

from functools import lru_cache

from moorage.api.gardener.profiles import RegionConfig
from moorage.api.limits import REGION_LENGTH
from moorage.controllers.shoot.refusal import Refusal
from moorage.errors import UserError
from moorage.files.documents import parse_documents
from moorage.files.strict import decode_settings

OTHER_PROVIDER = 2

_ORIENTATIONS = ("north", "south", "east", "west", "central")


def configured_distances(key: str, config: RegionConfig, region: str) -> dict[str, int]:
    """From `region` to each that is listed. Empty if the ConfigMap has no entry for it."""
    text, source = config.data.get(region) or "", f"ConfigMap {key}: data.{region}"
    if not isinstance(text, str):
        raise Refusal(f'{source}: expected text; write "{region}: |" above its lines')
    if not text:
        return {}
    distances = _parse_distances(text, source)
    if isinstance(distances, str):
        raise Refusal(distances)
    return {region: 0} | distances


@lru_cache(maxsize=1024)
def _parse_distances(text: str, source: str) -> dict[str, int] | str:
    """A fault is returned, so that it is cached too."""
    try:
        documents = parse_documents(text, source)
        return decode_settings(documents[0].value if documents else {}, dict[str, int], source)
    except UserError as error:
        return str(error).splitlines()[0]


def name_distance(one: str, other: str) -> int:
    return _name_distance(one[:REGION_LENGTH], other[:REGION_LENGTH])


@lru_cache(maxsize=65_536)
def _name_distance(one: str, other: str) -> int:
    (one_way, one_base), (other_way, other_base) = _split(one), _split(other)
    turn = 0 if one_way == other_way else 2 if one_way and other_way else 1
    return 2 * _edits(one_base, other_base) + turn


def _split(region: str) -> tuple[str, str]:
    """The orientation, and the name with a colon in its place."""
    for word in _ORIENTATIONS:
        if word in region:
            return word, region.replace(word, ":", 1)
    return "", region


def _edits(one: str, other: str) -> int:
    """The Levenshtein distance."""
    above = list(range(len(other) + 1))
    for count, letter in enumerate(one, 1):
        row = [count]
        for column, theirs in enumerate(other):
            row.append(min(above[column] + (letter != theirs), above[column + 1] + 1, row[-1] + 1))
        above = row
    return above[-1]
