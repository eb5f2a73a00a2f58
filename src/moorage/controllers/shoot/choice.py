"""From a Shoot to its Seed. Live scheduling and simulations both come here, and it does no I/O."""

from collections.abc import Collection, Mapping
from types import MappingProxyType

from moorage.api import selectors
from moorage.api.gardener.seed import Seed
from moorage.api.gardener.shoot import DEFAULT_SCHEDULER, Shoot, ShootSummary
from moorage.controllers.shoot.filters import narrow
from moorage.controllers.shoot.fit import why_unfit
from moorage.controllers.shoot.garden import Garden
from moorage.controllers.shoot.reading import Document, Malformed, read
from moorage.controllers.shoot.refusal import Refusal, by_seed
from moorage.controllers.shoot.settings import ShootArgs
from moorage.controllers.shoot.strategy import demand, rank


def is_ours(shoot: ShootSummary, args: ShootArgs, selector: selectors.Selector) -> bool:
    meta, named = shoot.metadata, shoot.spec.scheduler_name or DEFAULT_SCHEDULER
    if meta.deletion_timestamp or not selectors.matches(selector, meta.labels):
        return False
    return args.old_rules or named == args.scheduler_name


def choose_seed(
    document: Document,
    garden: Garden,
    loads: Mapping[str, int],
    held: Collection[str] = (),
    *,
    denied: Mapping[str, str] = MappingProxyType({}),
    wins_ties: str = "",
) -> str | None:
    """Return the Seed's name, or None for a Shoot that hosts itself, or raise `Refusal`.

    `held` are Seeds whose loads already count this Shoot, since a write to them may yet land.
    `denied` are Seeds to which a binding was refused, with the reasons.
    """
    shoot = read(document, Shoot)
    if isinstance(shoot, Malformed):
        raise Refusal(f"it is malformed: {shoot.fault}")
    if shoot.is_self_hosted and not garden.args.old_rules:
        return None
    try:
        return _choose(shoot, garden, loads, held, denied, wins_ties)
    except Refusal as refusal:
        if not garden.malformed_seeds:
            raise
        cause = f"{refusal}; malformed seeds are left out: {by_seed(garden.malformed_seeds)}"
        raise Refusal(cause, refusal.full_seeds, refusal.denied_seeds) from None


def _choose(
    shoot: Shoot,
    garden: Garden,
    loads: Mapping[str, int],
    held: Collection[str],
    denied: Mapping[str, str],
    wins_ties: str,
) -> str:
    profile = garden.profile_of(shoot)
    seeds = narrow(shoot, profile, garden)

    def is_full(seed: Seed) -> bool:
        name, capacity = seed.metadata.name, seed.capacity
        return capacity is not None and loads.get(name, 0) - (name in held) >= capacity

    def unfit(seed: Seed) -> str:
        return why_unfit(shoot, seed, garden.release_of(seed))

    # The best Seed that fits is the one that filtering first would leave, and is found sooner.
    ranked = sorted(
        (nearness, name not in held, loads.get(name, 0), name != wins_ties, name)
        for nearness, seed in rank(shoot, profile, seeds, garden)
        for name in [seed.metadata.name]
    )
    for *_, name in ranked:
        seed = garden.usable[name]
        if name not in denied and not is_full(seed) and not unfit(seed):
            return name

    reasons, full, open_to_it = {}, set(), set()
    for seed in seeds:
        name = seed.metadata.name
        if reason := unfit(seed):
            reasons[name] = reason
        elif name in denied:
            # Never as full, or two Shoots that a Seed denies would wake each other without end.
            reasons[name] = denied[name]
            if not is_full(seed):
                open_to_it.add(name)
        elif is_full(seed):
            reasons[name] = f"it is at its capacity of {seed.capacity}"
            full.add(name)
    accepted = {name for *_, name in ranked}
    if len(reasons) == len(seeds):
        cause = f"0/{len(seeds)} seeds can take it: {by_seed(reasons)}"
    else:
        cause = f"0/{len(seeds) - len(reasons)} eligible seeds {demand(shoot, profile, garden)}"
        if accepted:
            cause += f"; those that do cannot take it: {by_seed({n: reasons[n] for n in accepted})}"
    raise Refusal(cause, frozenset(full & accepted), frozenset(open_to_it & accepted))
