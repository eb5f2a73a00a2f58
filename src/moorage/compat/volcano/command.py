"""`moorage volcano-scheduler`, from its command line to a running process."""

import os
import signal
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from moorage import app
from moorage.compat.flags import Flags
from moorage.compat.startup import read_command_line, start_log
from moorage.compat.volcano import log_socket
from moorage.compat.volcano.flags import FLAGS, REDIRECTION
from moorage.compat.volcano.translate import component_name, translate
from moorage.config.model import Configuration
from moorage.plugins.volcano.framework.ledger import Jobs
from moorage.runtime import process
from moorage.runtime.manager import Manager
from moorage.scheduler.volcano.dump import dump_on_signals


def main(arguments: Sequence[str]) -> None:
    words = [word for word in arguments if word != REDIRECTION]
    flags = read_command_line(FLAGS, words, in_place_of="Volcano's scheduler v1.9 to v1.15")
    if flags is None:
        return
    configuration = translate(flags, os.environ, start_log(flags))
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # as in Go, where they never end the process
    process.run(partial(build_process, configuration, flags))


def build_process(configuration: Configuration, flags: Flags) -> Manager:
    manager = app.build_manager(configuration, component_name(flags), event_api="v1")
    manager.once_connected.append(partial(_add_components, manager, configuration, flags))
    return manager


def _add_components(manager: Manager, configuration: Configuration, flags: Flags) -> None:
    if configuration.shadow.enabled:
        app.add_shadow(manager, configuration)
        return  # the log socket and the dumps' names may be the incumbent's
    scheduler = app.add_scheduler(manager, configuration)
    if flags["cache-dumper"]:
        dump_on_signals(scheduler.engine.cluster.index(Jobs), Path(flags["cache-dump-dir"]))
    folder = Path(os.environ.get(log_socket.VARIABLE) or log_socket.DEFAULT_FOLDER)
    manager.add("the log socket", log_socket.LogSocket(folder, configuration.logging))
