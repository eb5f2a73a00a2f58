"""What a conf's `configurations` say to its actions."""

from moorage.config.volcano import Conf
from moorage.errors import suggest
from moorage.plugins.volcano.framework.arguments import Arguments
from moorage.plugins.volcano.framework.tiers import ACTIONS

_FOR_GANGS = ("gangpreempt", "gangreclaim")
# These tune or cut short a search that is always made in full here, with every filter.
_SEARCH_FLAGS = {
    **dict.fromkeys(("allocate", "backfill", "reclaim"), ("predicateErrorCacheEnable",)),
    "preempt": ("predicateErrorCacheEnable", "enableTopologyAwarePreemption"),
}
_SEARCH_SIZES = {
    **dict.fromkeys(_FOR_GANGS, ("maxDomains",)),
    "preempt": (
        "topologyAwarePreemptWorkerNum",
        "minCandidateNodesPercentage",
        "minCandidateNodesAbsolute",
        "maxCandidateNodesAbsolute",
    ),
}


def read_configurations(conf: Conf, source: str, warnings: list[str]) -> frozenset[str]:
    """Gives the actions that may take only a gang's surplus."""
    seen, surplus_only = set(), set()
    for index, entry in enumerate(conf.configurations):
        name, args = entry.name, Arguments(entry.arguments)
        where = f"{source}: configurations[{index}]"
        if name not in ACTIONS:
            warnings.append(f'{where}: "{name}" is unknown and ignored; {suggest(name, ACTIONS)}')
            continue
        if name in seen:
            warnings.append(f'{where}: only the first entry for "{name}" counts; merge them')
            continue
        seen.add(name)
        for key in _SEARCH_FLAGS.get(name, ()):
            args.flag(key, default=True)
        for key in _SEARCH_SIZES.get(name, ()):
            args.integer(key, 0)
        if name in _FOR_GANGS and not args.flag("allowWholeBundle", default=True):
            surplus_only.add(name)
        warnings += [f"{where}: {name}: {warning}" for warning in args.warnings()]
    return frozenset(surplus_only)
