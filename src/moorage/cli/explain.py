"""`moorage explain`."""

from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.options import Config, Context, Kubeconfig, KubernetesVersion, Output, PluginsDir
from moorage.cli.snapshot import connect
from moorage.errors import UserError


def explain(
    name: Annotated[
        str, typer.Argument(metavar="POD", help="A pod or a PodGroup: NAME or NAMESPACE/NAME.")
    ],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="What simulate takes. With none, the cluster is asked.",
            show_default=False,
            readable=False,
        ),
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Else the context's, or on files default.")
    ] = "",
    gang: Annotated[
        bool, typer.Option("--gang", help="It is a PodGroup, even if a pod has the name too.")
    ] = False,
    output: Output = "text",
    config: Config = None,
    plugins_dir: PluginsDir = None,
    kubernetes_version: KubernetesVersion = None,
    seed: Annotated[
        int | None, typer.Option(help="Without a leader: break ties as simulate does.")
    ] = None,
    leader: Annotated[
        str, typer.Option(metavar="URL", help="The leader's port. Else it is found from the Lease.")
    ] = "",
    leader_ca: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The CA of the leader's certificate.", readable=False),
    ] = None,
    leader_server_name: Annotated[
        str, typer.Option(metavar="NAME", help="The name in it, if not the leader's address.")
    ] = "",
    leader_insecure: Annotated[
        bool,
        typer.Option("--leader-insecure", help="Send your credentials to --leader unverified."),
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say why a pod or a gang waits, where it would go, and what would make it fit."""
    import asyncio

    import msgspec

    from moorage.compat.any_config import load_any_config
    from moorage.config.load import with_version
    from moorage.config.plugins import with_every_plugin
    from moorage.explain.model import Explanation
    from moorage.explain.subject import Subject
    from moorage.explain.text import as_text
    from moorage.files.documents import Document, read_documents
    from moorage.scheduler.explaining.asking import Leader, NoAnswer, ask_leader
    from moorage.simulate.explaining import explain_simulated
    from moorage.simulate.findings import Findings
    from moorage.simulate.recordings.opening import open_recordings
    from moorage.simulate.traces.files import is_trace
    from moorage.simulate.volcano.detection import with_volcano_if_needed
    from moorage.snapshot.take import snapshot_of

    configuration, findings = load_any_config(config, plugins_dir=plugins_dir), Findings()
    configuration = with_version(configuration, kubernetes_version, "--kubernetes-version")
    target = Leader(leader, leader_ca, leader_server_name, leader_insecure)

    def offline(documents: list[Document], subject: Subject, source: str) -> Explanation:
        rules = configuration
        if config is None:
            rules = with_volcano_if_needed(rules, documents, findings)
            rules = with_every_plugin(rules, plugins_dir)
        found = explain_simulated(documents, rules, findings, subject, seed)
        found.source = source
        return found

    if files:
        if target != Leader():
            raise UserError("files are explained with no leader; drop them or the --leader options")
        if history := next(filter(is_trace, files), None):
            raise UserError(f"{history}: is a history of jobs; give it to simulate --replay")
        subject = Subject(_key(name, namespace, "default"), gang)
        documents = open_recordings(read_documents(files, findings.error), findings)
        found = offline(documents, subject, "files")
    elif kubernetes_version is not None:
        raise UserError("--kubernetes-version is for files; name a snapshot, or drop the option")
    else:
        connection = connect(kubeconfig, context)
        subject = Subject(_key(name, namespace, connection.namespace), gang)
        where = configuration.leader_election, configuration.serving
        try:
            found = asyncio.run(ask_leader(connection, target, subject, *where))
        except NoAnswer as why:
            basis = f"a snapshot and {config or 'the default configuration'}"
            findings.note(f"this is from {basis}, not from the leader", str(why))
            reader = configuration if config else with_every_plugin(configuration, plugins_dir)
            taken = msgspec.to_builtins(snapshot_of(connection, reader))
            found = offline([Document(taken, "the snapshot", 1)], subject, "snapshot")
    if output == "json":
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
    else:
        typer.echo(as_text(found))


def _key(name: str, namespace: str, default: str) -> str:
    given, _, bare = name.rpartition("/")
    if not bare or "/" in given or not f"{name}{namespace}".isprintable():
        raise UserError(f'"{name}" is not a name; write NAME or NAMESPACE/NAME')
    if given and namespace not in ("", given):
        raise UserError(f"{name} is not in the namespace {namespace}; drop --namespace")
    return f"{given or namespace or default}/{bare}"
