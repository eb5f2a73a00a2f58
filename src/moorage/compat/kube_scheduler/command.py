"""`moorage kube-scheduler`, from its command line to a running process."""

from collections.abc import Sequence
from pathlib import Path

import structlog

from moorage import app
from moorage.api.selectors import is_label_key
from moorage.api.versions import NEWEST
from moorage.compat.flags import Flags, Warn
from moorage.compat.kube_scheduler import gates
from moorage.compat.kube_scheduler.export import write_config
from moorage.compat.kube_scheduler.flags import FLAGS
from moorage.compat.kube_scheduler.model import SchedulerFile
from moorage.compat.kube_scheduler.policy import apply_policy
from moorage.compat.kube_scheduler.policy_source import asks_for_policy, find_policy
from moorage.compat.kube_scheduler.translate import read_file, translate
from moorage.compat.shadow import apply_shadow_flags
from moorage.compat.startup import read_command_line, start_log
from moorage.config.model import Configuration
from moorage.errors import UserError

log = structlog.get_logger()


def main(arguments: Sequence[str]) -> None:
    original = f"Kubernetes v{NEWEST}"
    if not (flags := read_command_line(FLAGS, arguments, in_place_of=original)):
        return
    configuration, file = configure(flags, start_log(flags))
    if path := flags["write-config-to"]:
        write_config(Path(path), configuration, file, from_policy=bool(asks_for_policy(flags)))
        log.info("Wrote configuration", file=path)
    else:
        app.run(configuration, component="kube-scheduler")


def configure(flags: Flags, warn: Warn) -> tuple[Configuration, SchedulerFile]:
    """The native configuration, and the file that it came from."""
    for key in flags["failure-domains"] or ():
        if not is_label_key(key):
            raise UserError(f'--failure-domains: "{key}" is not a label key; remove the flag')
    flags.warn_of_ignored(warn)
    file = read_file(flags, warn)
    configuration = translate(file, flags, warn)
    if policy_flag := asks_for_policy(flags):
        has_plugins = any(profile.plugins or profile.plugin_config for profile in file.profiles)
        if flags["config"] and (has_plugins or len(file.profiles) > 1):
            raise UserError(
                f"{policy_flag} and the profiles in {flags['config']} both choose the plugins; "
                "remove one of them"
            )
        policy, source = find_policy(flags, configuration.client, warn)
        configuration = apply_policy(configuration, policy, source, warn)
    configuration = gates.apply_versions(apply_shadow_flags(configuration, flags), flags)
    # Its stock role may not read PodGroups until this gate is on.
    off_upstream = dict.fromkeys(("GenericWorkload", "CompositePodGroup"), False)
    chosen = off_upstream | gates.read_gates(flags["feature-gates"])
    return gates.apply_gates(configuration, chosen, warn), file
