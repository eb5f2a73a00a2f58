"""Users' plugins: their deadline, and turning all of them on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from moorage.api.duration import seconds
from moorage.config.model import Configuration
from moorage.config.profiles import PluginSettings
from moorage.config.volcano import Tier, TierPlugin
from moorage.custom.catalogue import Catalogue
from moorage.errors import UserError


def check_deadline(configuration: Configuration) -> None:
    """The process waits out a plugin's deadline, and renews no Lease meanwhile."""
    election, scheduler = configuration.leader_election, configuration.scheduler
    slack = seconds(election.renew_deadline) - seconds(election.retry_period)
    takes_lease = election.enabled and not configuration.dry_run
    if takes_lease and seconds(scheduler.plugin_deadline) >= slack:
        raise UserError(
            f"scheduler.pluginDeadline: a plugin that stalls for {scheduler.plugin_deadline} would "
            f"cost the Lease; make it less than {slack:g}s, or raise leaderElection.renewDeadline"
        )


def with_every_plugin(
    configuration: Configuration, folder: Path | None, args: Mapping[str, Any] | None = None
) -> Configuration:
    """What `--plugins-dir` means where no file says which plugins run."""
    if folder is None:
        return configuration
    place, values = str(folder.absolute()), dict(args or {})
    sources = Catalogue(place).in_folder.values()
    if not sources:
        raise UserError(f"--plugins-dir: {folder} holds no plugin; put a .py file in it")
    for source in sources:
        source.read_args(values, source.file, "args")
    scheduler, controllers = configuration.scheduler, configuration.controllers
    of_pods = {
        source.name: PluginSettings(args=values) for source in sources if source.serves_profiles
    }
    profiles = tuple(replace(each, plugins=each.plugins | of_pods) for each in scheduler.profiles)
    volcano = scheduler.volcano
    if volcano is not None:
        own = {
            source.name: TierPlugin(source.name, arguments=values)
            for source in sources
            if source.serves_tiers
        }
        others = (
            tuple(p for p in tier.plugins if p.name not in own) for tier in volcano.conf.tiers
        )
        first, *later = others
        tiers = tuple(map(Tier, [(*first, *own.values()), *later]))
        volcano = replace(volcano, conf=replace(volcano.conf, tiers=tiers))
    names = [source.name for source in sources if source.is_controller]
    return replace(
        configuration,
        scheduler=replace(scheduler, plugins_dir=place, profiles=profiles, volcano=volcano),
        controllers=replace(controllers, run=(*controllers.run, *names)),
    )
