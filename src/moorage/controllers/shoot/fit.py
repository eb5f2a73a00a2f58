"""The checks that each remaining Seed passes or fails alone, apart from its room."""

from moorage.api.gardener.common import GARDEN_NAMESPACE, Taint
from moorage.api.gardener.seed import Seed
from moorage.api.gardener.shoot import Shoot
from moorage.api.versions import Version
from moorage.controllers.shoot.networks import network_fault

_PROTECTED = Taint("seed.gardener.cloud/protected")


def why_unfit(shoot: Shoot, seed: Seed, release: Version) -> str:
    """The first reason, or nothing."""
    if fault := network_fault(shoot, seed.spec.networks, release):
        return fault
    if not seed.spec.settings.shoot_dns.enabled and _needs_dns(shoot):
        return "it has shootDNS off, and the Shoot's DNS is not unmanaged"
    return _untolerated(shoot, seed.spec.taints) if seed.spec.taints else ""


def _needs_dns(shoot: Shoot) -> bool:
    dns = shoot.spec.dns
    return dns is not None and not (dns.providers and dns.providers[0].type == "unmanaged")


def _untolerated(shoot: Shoot, taints: tuple[Taint, ...]) -> str:
    tolerations = shoot.spec.tolerations
    if shoot.metadata.namespace == GARDEN_NAMESPACE and _PROTECTED not in tolerations:
        tolerations += (_PROTECTED,)
    values = {each.key: each.value or "" for each in tolerations}
    for taint in taints:
        if taint.key not in values or taint.value not in (None, values[taint.key]):
            shown = taint.key if taint.value is None else f"{taint.key}={taint.value}"
            return f"its taint {shown} is not tolerated"
    # Gardener's API server repeats this test on binding, so a laxer one would only be refused.
    if len(taints) > len(tolerations):
        return "it has more taints than the Shoot has tolerations"
    return ""
