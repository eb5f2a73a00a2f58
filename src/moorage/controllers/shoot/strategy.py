"""Which Seeds a strategy accepts for a Shoot, and how near each is."""

from moorage.api.gardener import releases
from moorage.api.gardener.profiles import REGION_CONFIG
from moorage.api.gardener.seed import Seed
from moorage.api.gardener.shoot import Shoot
from moorage.controllers.shoot.distance import OTHER_PROVIDER, configured_distances, name_distance
from moorage.controllers.shoot.garden import Garden, Profile

# Lower is nearer. Any configured distance comes before any that is guessed from names.
Nearness = tuple[int, int]

_CONFIGURED, _GUESSED = 0, 1
_SAME: Nearness = (_CONFIGURED, 0)


def rank(
    shoot: Shoot, profile: Profile, seeds: list[Seed], garden: Garden
) -> list[tuple[Nearness, Seed]]:
    region, provider = shoot.spec.region, shoot.spec.provider.type
    testing = shoot.spec.purpose == "testing"
    if testing or garden.args.strategy == "SameRegion":
        return [
            (_SAME, seed)
            for seed in seeds
            if seed.spec.provider.type == provider
            and (testing or seed.spec.provider.region == region)
        ]
    if REGION_CONFIG in garden.forbidden and _distances_could_decide(seeds, garden):
        garden.require(REGION_CONFIG)
    config = None if garden.args.old_rules else garden.region_config(profile)
    configured = configured_distances(*config, region) if config else {}

    def nearness(seed: Seed) -> Nearness:
        there = seed.spec.provider
        if there.region in configured:
            return _CONFIGURED, configured[there.region]
        penalty = 0 if there.type == provider else OTHER_PROVIDER
        return _GUESSED, name_distance(region, there.region) + penalty

    return [(nearness(seed), seed) for seed in seeds]


def _distances_could_decide(seeds: list[Seed], garden: Garden) -> bool:
    """An earlier release reads no ConfigMap, and so its role forbids them."""
    if any(garden.release_of(seed) < releases.REGION_CONFIGS for seed in seeds):
        return False
    return any(seed.spec.provider.region != seeds[0].spec.provider.region for seed in seeds)


def demand(shoot: Shoot, profile: Profile, garden: Garden) -> str:
    """What `rank` asked of the Seeds, for a refusal."""
    spec = shoot.spec
    place = "any region" if spec.purpose == "testing" else f'region "{spec.region}"'
    return (
        f'have provider "{spec.provider.type}" in {place} '
        f"({profile}, strategy {garden.args.strategy}, purpose {spec.purpose})"
    )
