"""The five drop-in commands. Register each with `app.command(**GO_FLAGS)`."""

from importlib import import_module
from typing import Any

import typer

# A drop-in reads its own command line, `--help` included.
GO_FLAGS: dict[str, Any] = {
    "add_help_option": False,
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
}


def kube_scheduler(context: typer.Context) -> None:
    """Take kube-scheduler's place, with its flags and files."""
    _start(context, "kube_scheduler.flags", "kube_scheduler.command")


def volcano_scheduler(context: typer.Context) -> None:
    """Take the place of Volcano's scheduler, with its flags and conf file."""
    _start(context, "volcano.flags", "volcano.command")


def scheduler_plugins_controller(context: typer.Context) -> None:
    """Take the place of the scheduler-plugins controller, with its flags."""
    _start(context, "scheduler_plugins_flags", "scheduler_plugins")


def gardener_scheduler(context: typer.Context) -> None:
    """Take the place of Gardener's scheduler, with its configuration file."""
    _start(context, "gardener.flags", "gardener.command")


def katalyst_controller(context: typer.Context) -> None:
    """Take the place of katalyst-controller, with its flags."""
    _start(context, "katalyst.flags", "katalyst.command")


DROP_INS = (
    kube_scheduler,
    volcano_scheduler,
    scheduler_plugins_controller,
    gardener_scheduler,
    katalyst_controller,
)


def _start(context: typer.Context, flags: str, command: str) -> None:
    """Given its two modules in `compat`. Only the second brings in the engine."""
    if context.args in (["--help"], ["-h"]):
        print(import_module(f"moorage.compat.{flags}").FLAGS.help())
    else:
        import_module(f"moorage.compat.{command}").main(context.args)
