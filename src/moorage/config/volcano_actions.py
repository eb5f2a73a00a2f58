"""What a conf's `configurations` say to its actions."""

from moorage.config.volcano import Conf
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import TierArgs, decode_arguments
from moorage.plugins.volcano.framework.tiers import ACTIONS

# All but `allowWholeBundle` tune or cut short a search that is always made in full here.


class SearchArgs(TierArgs, frozen=True):
    predicate_error_cache_enable: bool = True


class PreemptArgs(SearchArgs, frozen=True):
    enable_topology_aware_preemption: bool = True
    topology_aware_preempt_worker_num: int = 0
    min_candidate_nodes_percentage: int = 0
    min_candidate_nodes_absolute: int = 0
    max_candidate_nodes_absolute: int = 0


class GangActionArgs(TierArgs, frozen=True):
    max_domains: int = 0
    allow_whole_bundle: bool = True


ACTION_ARGS: dict[str, type[TierArgs]] = {
    **dict.fromkeys(("allocate", "backfill", "reclaim"), SearchArgs),
    **dict.fromkeys(("gangpreempt", "gangreclaim"), GangActionArgs),
    "preempt": PreemptArgs,
}


def read_configurations(conf: Conf, source: str, warnings: list[str]) -> frozenset[str]:
    """Gives the actions that may take only a gang's surplus."""
    seen, surplus_only = set(), set()
    for index, entry in enumerate(conf.configurations):
        name, where = entry.name, f"{source}: configurations[{index}]"
        if name not in ACTIONS:
            warnings.append(f'{where}: "{name}" is unknown and ignored; {suggest(name, ACTIONS)}')
            continue
        if name in seen:
            warnings.append(f'{where}: only the first entry for "{name}" counts; merge them')
            continue
        seen.add(name)
        found: list[str] = []
        args = decode_arguments(ACTION_ARGS.get(name, TierArgs), entry.arguments, found.append)
        if isinstance(args, GangActionArgs) and not args.allow_whole_bundle:
            surplus_only.add(name)
        warnings += [f"{where}: {name}: {warning}" for warning in found]
    return frozenset(surplus_only)
