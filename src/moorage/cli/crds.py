"""`moorage crds`."""

from typing import Annotated, Any

import typer

from moorage.cli.options import Context, Kubeconfig
from moorage.cli.snapshot import connect


def crds(
    families: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FAMILY]...",
            help="scheduler-plugins (the default), volcano, katalyst or resource-topology.",
        ),
    ] = None,
    install: Annotated[
        bool,
        typer.Option("--install", help="Create those that are missing. None is ever overwritten."),
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print moorage's CustomResourceDefinitions, or install them."""
    import asyncio

    from moorage.crds import DEFAULT_FAMILIES, crd_manifests
    from moorage.files.writer import dump_yaml_documents

    manifests = crd_manifests(families or DEFAULT_FAMILIES)
    if not install:
        typer.echo(dump_yaml_documents(manifests), nl=False)
        return
    for name, created in asyncio.run(_install(manifests, kubeconfig, context)).items():
        typer.echo(f"{name} {'created' if created else 'exists and is left as it is'}")


async def _install(
    manifests: list[dict[str, Any]], kubeconfig: str | None, context: str | None
) -> dict[str, bool]:
    from moorage import __version__
    from moorage.crds import install_crds
    from moorage.kube.client import Client

    connection = connect(kubeconfig, context)
    async with Client(connection, user_agent=f"moorage/v{__version__}") as client:
        await client.check_reachable()
        return await install_crds(client, manifests)
