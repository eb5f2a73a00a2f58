"""Whether a Shoot's address ranges can live beside a Seed's."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from moorage.api.gardener import releases
from moorage.api.gardener.seed import SeedNetworks
from moorage.api.gardener.shoot import Networking, Shoot
from moorage.api.versions import Version

_USES = ("nodes", "pods", "services")
# Python would also take a bare address, a netmask or a scope.
_CIDR = re.compile(r"[0-9A-Fa-f:.]{2,45}/[0-9]{1,3}")


class _Range(NamedTuple):
    family: str
    first: int
    last: int


def network_fault(shoot: Shoot, seed: SeedNetworks, release: Version) -> str:
    """The first fault, or nothing."""
    return next(_faults(shoot, seed, release), "")


def _faults(shoot: Shoot, seed: SeedNetworks, release: Version) -> Iterator[str]:
    if shoot.spec.networking is None and release >= releases.WORKERLESS:
        return
    asked = shoot.spec.networking or Networking()
    workerless = not shoot.spec.provider.workers and release >= releases.WORKERLESS
    needed = ("services",) if workerless else ("pods", "services")
    any_family = release < releases.DEFAULTS_BY_FAMILY
    families = asked.ip_families or ("IPv4",)
    ranges = {use: text for use in _USES if (text := getattr(asked, use)) is not None}
    for use in needed:
        default = getattr(seed.shoot_defaults, use)
        if default is not None and (any_family or _family(default) in families):
            ranges.setdefault(use, default)
    tested = list(ranges.items())
    in_use = shoot.status.networking if release >= releases.RANGES_IN_STATUS else None
    if in_use is not None:
        tested += [(use, text) for use in _USES for text in getattr(in_use, use)]
    for use, text in tested:
        may_overlap = _family(text) == "IPv4" and _translates_ipv4(shoot, release)
        rivals = () if may_overlap else _rivals(use, release)
        yield from _clashes(use, text, seed, rivals, _reserved(release))
    for use in needed:
        # Where Gardener's scheduler does not test this, its API server does on binding.
        if use not in ranges and (any_family or "IPv4" in families):
            yield f"the Shoot has no {use} range, and the seed's shootDefaults give none"
        if in_use is not None and not getattr(in_use, use):
            yield f"the Shoot's status.networking lists no {use} range"


def _translates_ipv4(shoot: Shoot, release: Version) -> bool:
    if release >= releases.IPV4_MAY_OVERLAP_WITH_HA_VPN:
        return True
    return release >= releases.IPV4_MAY_OVERLAP and not shoot.has_ha_vpn


def _rivals(use: str, release: Version) -> tuple[str, ...]:
    """The Seed's ranges that the Shoot's range for `use` must not overlap."""
    if use != "nodes":
        return _USES if release >= releases.PODS_AND_SERVICES_AVOID_NODES else ("pods", "services")
    if release >= releases.NODES_AVOID_PODS:
        return _USES
    return ("nodes", "services") if release >= releases.NODES_AVOID_SERVICES else ("nodes",)


@lru_cache(maxsize=256)
def _reserved(release: Version) -> tuple[str, ...]:
    return tuple(
        text
        for text, since, until in releases.RESERVED_RANGES
        if since <= release and (until is None or release < until)
    )


def _clashes(
    use: str, text: str, seed: SeedNetworks, rivals: Iterable[str], reserved: tuple[str, ...]
) -> Iterator[str]:
    if (own := _parse(text)) is None:
        yield f'the Shoot\'s {use} range "{text}" is not a CIDR; write it like 10.0.0.0/16'
        return
    for rival in rivals:
        if (theirs := getattr(seed, rival)) is None:
            continue
        if _parse(theirs) is None:
            yield f'the seed\'s {rival} range "{theirs}" is not a CIDR; write it like 10.0.0.0/16'
        elif _overlaps(own, theirs):
            yield f"the Shoot's {use} range {text} overlaps the seed's {rival} range {theirs}"
    if taken := _first_overlap(own, reserved):
        yield f"the Shoot's {use} range {text} overlaps the reserved range {taken}"


@lru_cache(maxsize=256)  # the answer is the same for every Seed
def _first_overlap(one: _Range, others: tuple[str, ...]) -> str:
    return next((other for other in others if _overlaps(one, other)), "")


def _overlaps(one: _Range, text: str) -> bool:
    other = _parse(text)
    return (
        other is not None
        and one.family == other.family
        and one.first <= other.last
        and other.first <= one.last
    )


def _family(text: str) -> str:
    parsed = _parse(text)
    return parsed.family if parsed else ""


@lru_cache(maxsize=4096)
def _parse(text: str) -> _Range | None:
    if not _CIDR.fullmatch(text):
        return None
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None
    first, last = int(network.network_address), int(network.broadcast_address)
    return _Range(f"IPv{network.version}", first, last)
