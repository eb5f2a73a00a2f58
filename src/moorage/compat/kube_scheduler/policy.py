"""A Policy as a native profile."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from moorage.compat.flags import Warn
from moorage.compat.kube_scheduler import policy_names as names
from moorage.compat.kube_scheduler.extenders import translate_extenders
from moorage.compat.kube_scheduler.plugin_args import strategy_args
from moorage.compat.kube_scheduler.policy_model import (
    Policy,
    Predicate,
    PredicateArgument,
    Priority,
    PriorityArgument,
)
from moorage.compat.minimal import ProfileDraft, without_defaults
from moorage.config.model import Configuration
from moorage.config.profiles import STAGES, PluginSettings
from moorage.errors import UserError, suggest
from moorage.files.text import printable
from moorage.plugins.registry import DEFAULT_WEIGHTS, PLUGINS

_ALL_BUT_SCORE = [stage for stage in STAGES if stage != "score"]
_DEFAULTS = names.PROVIDERS[names.DEFAULT_PROVIDER]


def apply_policy(
    configuration: Configuration, policy: Policy, source: str, warn: Warn
) -> Configuration:
    """Replace the plugins of the configuration's one profile."""
    (profile,) = configuration.scheduler.profiles
    draft = ProfileDraft()
    for plugin in names.ALWAYS:
        draft.add(plugin, _ALL_BUT_SCORE)
    draft.add_score("DynamicResources", DEFAULT_WEIGHTS["DynamicResources"], {}, "")
    predicates = _DEFAULTS.predicates if policy.predicates is None else policy.predicates
    for index, predicate in enumerate(predicates or ()):
        _add_predicate(draft, predicate, f"{source}: predicates[{index}]")
    priorities = _DEFAULTS.priorities if policy.priorities is None else policy.priorities
    _add_priorities(draft, priorities or (), source, warn)
    if weight := policy.hard_pod_affinity_symmetric_weight:
        draft.args["InterPodAffinity"] = {"hardPodAffinityWeight": weight}
    else:  # the flag's
        draft.args["InterPodAffinity"] = profile.plugins.get(
            "InterPodAffinity", PluginSettings()
        ).args
    if policy.always_check_all_predicates:
        warn(f"{source}: alwaysCheckAllPredicates is ignored: a node reports its first refusal")
    for name, plugin in draft.types.items():
        # These are idle wherever their arguments give them no work, so no stage need omit them.
        if plugin in ("NodeLabel", "ServiceAffinity", "VolumeBinding"):
            draft.add(name, STAGES)
    draft.in_native_order()
    scheduler = replace(
        configuration.scheduler,
        profiles=(draft.finish(profile.scheduler_name, profile.percentage_of_nodes_to_score),),
        extenders=translate_extenders(policy.extenders, source, warn)
        or configuration.scheduler.extenders,
    )
    return replace(configuration, scheduler=scheduler)


def _add_predicate(draft: ProfileDraft, predicate: Predicate, where: str) -> None:
    name = predicate.name
    if predicate.argument:
        if name in names.PREDICATES:
            raise UserError(_takes_no_argument(name, where))
        _add_custom_predicate(draft, predicate.argument, f"{where}.argument")
    elif name in names.PREDICATES:
        for plugin in names.PREDICATES[name]:
            draft.add(plugin, _ALL_BUT_SCORE)
    elif name in names.PREDICATES_WITH_ARGUMENT:
        raise UserError(f"{where}: {name} needs argument.{names.PREDICATES_WITH_ARGUMENT[name]}")
    elif name in names.PRIORITIES:
        raise UserError(f"{where}.name: {name} is a priority; move it to priorities, with a weight")
    else:
        fix = suggest(name, names.PREDICATES)
        raise UserError(f'{where}.name: there is no predicate "{printable(name)}"; {fix}')


def _add_custom_predicate(draft: ProfileDraft, argument: PredicateArgument, where: str) -> None:
    if form := argument.labels_presence:
        plugin, labels = "NodeLabel", form.labels
        key = "presentLabels" if form.presence else "absentLabels"
    else:
        assert argument.service_affinity
        plugin, key, labels = "ServiceAffinity", "affinityLabels", argument.service_affinity.labels
    args = dict(draft.args.get(plugin, {}))
    args[key] = list(dict.fromkeys([*args.get(key, ()), *labels]))
    try:
        msgspec.convert(args, PLUGINS[plugin].Args)
    except msgspec.ValidationError as error:
        raise UserError(f"{where}: {error}") from None
    draft.args[plugin] = args
    draft.add(plugin, _ALL_BUT_SCORE)


def _add_priorities(
    draft: ProfileDraft, priorities: Sequence[Priority], source: str, warn: Warn
) -> None:
    built_in: dict[str, int] = {}
    custom = []
    for index, priority in enumerate(priorities):
        name, where = priority.name, f"{source}: priorities[{index}]"
        if priority.argument:
            if name in names.PRIORITIES and name != names.RATIO:
                raise UserError(_takes_no_argument(name, where))
            custom.append((priority.weight, priority.argument))
        elif name in names.PRIORITIES:
            if name in built_in:
                warn(f"{where}: {name} is listed again; this later weight counts")
            built_in[name] = priority.weight
        elif name in names.PREDICATES:
            raise UserError(f"{where}.name: {name} is a predicate; move it to predicates")
        else:
            fix = suggest(name, names.PRIORITIES)
            raise UserError(f'{where}.name: there is no priority "{printable(name)}"; {fix}')
    # Where two names mean one score, the first in the alphabet sets its weight.
    for name, weight in sorted(built_in.items()):
        plugin = names.PRIORITIES[name]
        if plugin and (name in names.STRATEGY_ARGS or plugin not in draft.stages["score"]):
            draft.add_score(plugin, weight, names.STRATEGY_ARGS.get(name, {}), name)
    if names.EVEN_SPREAD in built_in and built_in.keys().isdisjoint(names.SELECTOR_SPREAD):
        draft.args["PodTopologySpread"] = {"defaultingType": "List"}
    for weight, argument in custom:
        plugin, args, spare_name = _custom_score(argument)
        draft.add_score(plugin, weight, args, spare_name)


def _custom_score(argument: PriorityArgument) -> tuple[str, dict[str, Any], str]:
    if preference := argument.label_preference:
        key = "presentLabelsPreference" if preference.presence else "absentLabelsPreference"
        return "NodeLabel", {key: [preference.label]}, "LabelPreference"
    if apart := argument.service_anti_affinity:
        args = {"antiAffinityLabelsPreference": [apart.label]}
        return "ServiceAffinity", args, "ServiceAntiAffinity"
    ratio = without_defaults(argument.requested_to_capacity_ratio_arguments)
    return "NodeResourcesFit", strategy_args("RequestedToCapacityRatio", ratio), names.RATIO


def _takes_no_argument(name: str, where: str) -> str:
    return f"{where}: {name} takes no argument; remove it, or give this entry a name of your own"
