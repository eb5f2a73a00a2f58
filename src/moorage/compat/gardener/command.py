"""`moorage gardener-scheduler`, from its command line to a running process."""

import os
from collections.abc import Sequence
from pathlib import Path

import structlog
from msgspec.structs import replace

from moorage import app
from moorage.compat.flags import Flags, Warn
from moorage.compat.gardener.flags import FLAGS, PROGRAM
from moorage.compat.gardener.model import decode_file
from moorage.compat.gardener.translate import translate
from moorage.compat.shadow import apply_shadow_flags
from moorage.compat.startup import read_command_line
from moorage.config.model import Configuration
from moorage.errors import UserError
from moorage.files.documents import read_document
from moorage.kube.kubeconfig import in_a_pod
from moorage.runtime import logs


def main(arguments: Sequence[str]) -> None:
    if not (flags := read_command_line(FLAGS, arguments, in_place_of="Gardener's scheduler")):
        return
    warnings: list[str] = []  # held back until the file has said what form the log has
    configuration = configure(flags, warnings.append)
    logs.configure(configuration.logging)
    for warning in warnings:
        structlog.get_logger().warning(warning)
    app.run(configuration, component=PROGRAM)


def configure(flags: Flags, warn: Warn) -> Configuration:
    if not (source := flags["config"]):
        raise UserError("--config is required; name a SchedulerConfiguration file")
    file = decode_file(read_document(Path(source), strict=True), source, warn)
    configuration = translate(file, source, warn, flags["rules"])
    kubeconfig = os.environ.get("KUBECONFIG") or configuration.client.kubeconfig
    if not kubeconfig and not in_a_pod():
        # Gardener never reads ~/.kube/config, which could well name some other cluster.
        raise UserError(
            f"{source}: no cluster to connect to; set clientConnection.kubeconfig or KUBECONFIG, "
            "or run in a pod with a service account"
        )
    configuration = apply_shadow_flags(configuration, flags)
    return replace(configuration, client=replace(configuration.client, kubeconfig=kubeconfig))
