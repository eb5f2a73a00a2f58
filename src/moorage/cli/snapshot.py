"""`moorage snapshot`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.options import Config, Context, Kubeconfig, PluginsDir

if TYPE_CHECKING:
    from moorage.config.model import Configuration
    from moorage.kube.connection import Connection
    from moorage.snapshot.format import Heading

Target = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="Where to write: a name that ends in .gz is compressed, - is standard output.",
        readable=False,
    ),
]
KeepAnnotation = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY", help="Keep this annotation too. It may hold * and be repeated."),
]


def snapshot(
    file: Target,
    keep_annotation: KeepAnnotation = None,
    config: Config = None,
    plugins_dir: PluginsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Save what the scheduler sees of a cluster, for simulate and explain. It only reads."""
    from moorage.snapshot.save import check_target, encode, save
    from moorage.snapshot.take import snapshot_of

    piped = file == Path("-")
    if not piped:
        check_target(file)
    settings = settings_to_read_for(config, plugins_dir)
    taken = snapshot_of(connect(kubeconfig, context), settings, keep_annotation or ())
    if piped:
        typer.echo(encode(taken), nl=False)
    else:
        save(taken, file)
    note_forbidden(taken)
    counts = ", ".join(f"{len(each.items):,} {each.kind}" for each in taken.lists if each.items)
    print(f"moorage: saved {counts or 'no objects'}", file=sys.stderr)


def settings_to_read_for(config: Path | None, plugins_dir: Path | None) -> "Configuration":
    from moorage.compat.any_config import load_any_config
    from moorage.config.plugins import with_every_plugin

    configuration = load_any_config(config, plugins_dir=plugins_dir)
    if config is None:
        configuration = with_every_plugin(configuration, plugins_dir)
    return configuration


def note_forbidden(taken: "Heading") -> None:
    if taken.forbidden:
        kinds = ", ".join(taken.forbidden)
        print(f"moorage: note: left out, as you may not list them: {kinds}", file=sys.stderr)


def connect(kubeconfig: str | None, context: str | None) -> "Connection":
    """As the user, not as the scheduler, whose own kubeconfig its configuration may name."""
    from moorage.kube.kubeconfig import load_connection
    from moorage.runtime import logs
    from moorage.runtime.settings import LogSettings

    logs.configure(LogSettings())  # or warnings would go to standard output
    return load_connection(kubeconfig or "", context=context or "")
