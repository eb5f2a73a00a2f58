"""The filters that narrow the usable Seeds as a set. The first to leave none is the cause."""

from collections.abc import Iterable

from moorage.api import selectors
from moorage.api.gardener import releases
from moorage.api.gardener.common import SeedSelector
from moorage.api.gardener.seed import EMERGENCY_STOP, Seed
from moorage.api.gardener.shoot import HA_ANNOTATION, Shoot
from moorage.controllers.shoot.garden import Garden, Profile
from moorage.controllers.shoot.refusal import Refusal, by_seed

_ZONES_TO_SURVIVE_ONE = 3


def narrow(shoot: Shoot, profile: Profile, garden: Garden) -> list[Seed]:
    """Return at least one Seed, or raise `Refusal`."""
    seeds = list(garden.usable.values())
    if not seeds:
        reasons = by_seed(garden.unusable) if garden.unusable else "there are none"
        raise Refusal(f"0/{len(garden.unusable)} seeds are usable: {reasons}")
    seeds = _by_labels(seeds, profile.seed_selector, str(profile))
    seeds = _by_labels(seeds, shoot.spec.seed_selector, "the Shoot")
    seeds = _by_provider(seeds, shoot, profile)
    if garden.args.old_rules:
        return seeds
    if _survives_a_zone(shoot, garden):
        seeds = _by_failure_tolerance(seeds, garden)
    else:
        seeds = _by_zones(seeds, shoot)
    seeds = _by_access_restrictions(seeds, shoot)
    seeds = _by_domain(seeds, shoot, garden)
    running = [seed for seed in seeds if seed.metadata.annotations.emergency_stop != "true"]
    return _some(running, seeds, f"are free of the annotation {EMERGENCY_STOP}")


def _some(kept: list[Seed], entered: list[Seed], test: str) -> list[Seed]:
    if not kept:
        raise Refusal(f"0/{len(entered)} seeds {test}")
    return kept


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def _by_labels(seeds: list[Seed], selector: SeedSelector | None, owner: str) -> list[Seed]:
    if selector is None or not (wanted := selector.compile()):
        return seeds
    kept = [seed for seed in seeds if selectors.matches(wanted, seed.metadata.labels)]
    return _some(kept, seeds, f"match the seedSelector of {owner}")


def _by_provider(seeds: list[Seed], shoot: Shoot, profile: Profile) -> list[Seed]:
    allowed = profile.seed_selector.provider_types if profile.seed_selector else ()
    if "*" in allowed:
        return seeds
    allowed = allowed or (shoot.spec.provider.type,)
    kept = [seed for seed in seeds if seed.spec.provider.type in allowed]
    return _some(kept, seeds, f"have an allowed provider type ({_listed(allowed)})")


def _by_failure_tolerance(seeds: list[Seed], garden: Garden) -> list[Seed]:
    kept = [
        seed
        for seed in seeds
        if len(seed.spec.provider.zones) >= _ZONES_TO_SURVIVE_ONE
        or (seed.is_multi_zonal and garden.release_of(seed) < releases.SEED_ZONES)
    ]
    test = f"have the {_ZONES_TO_SURVIVE_ONE} zones that the failure tolerance zone needs"
    return _some(kept, seeds, test)


def _survives_a_zone(shoot: Shoot, garden: Garden) -> bool:
    annotated = shoot.metadata.annotations.get(HA_ANNOTATION) == "multi-zone"
    if annotated and garden.release < releases.NO_ZONE_ANNOTATION:
        return True
    return shoot.spec.control_plane.high_availability.survives_a_zone


def _by_zones(seeds: list[Seed], shoot: Shoot) -> list[Seed]:
    if wanted := set(shoot.spec.control_plane.zones):
        kept = [seed for seed in seeds if wanted.issubset(seed.spec.provider.zones)]
        return _some(kept, seeds, f"have all of the control plane's zones ({_listed(wanted)})")
    zones = {zone for pool in shoot.spec.provider.workers for zone in pool.zones}
    if not zones:
        return seeds

    def without_strangers(among: list[Seed], mode: str) -> list[Seed]:
        return [
            seed
            for seed in among
            if seed.spec.settings.zone_selection.mode != mode
            or not zones.isdisjoint(seed.spec.provider.zones)
        ]

    test = f"share a zone with the workers ({_listed(zones)}), as their mode Enforce demands"
    seeds = _some(without_strangers(seeds, "Enforce"), seeds, test)
    return without_strangers(seeds, "Prefer") or seeds


def _by_access_restrictions(seeds: list[Seed], shoot: Shoot) -> list[Seed]:
    if not (wanted := set(shoot.spec.access_restrictions)):
        return seeds
    kept = [seed for seed in seeds if wanted.issubset(seed.spec.access_restrictions)]
    names = _listed(each.name for each in wanted)
    return _some(kept, seeds, f"support all of the access restrictions ({names})")


def _by_domain(seeds: list[Seed], shoot: Shoot, garden: Garden) -> list[Seed]:
    if not (domain := shoot.spec.dns.domain if shoot.spec.dns else ""):
        return seeds
    defaults = {each for seed in seeds for each in seed.spec.dns.defaults}
    if not any(domain.endswith(f".{each.domain}") for each in defaults):
        return seeds  # the user's own domain
    prefix = f"{shoot.metadata.name}.{garden.project_of(shoot)}."
    fitting = {each for each in defaults if domain == prefix + each.domain}
    kept = [seed for seed in seeds if not fitting.isdisjoint(seed.spec.dns.defaults)]
    return _some(kept, seeds, f'have a default domain D for which "{domain}" is "{prefix}D"')
