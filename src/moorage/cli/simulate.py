"""`moorage simulate`."""

import enum
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from moorage.cli.options import KubernetesVersion, PluginsDir
from moorage.errors import UserError

UNSCHEDULABLE_EXIT_STATUS = 3  # 1 is bad input and 2 a bad command line

_WHAT_IF = "What if"


class Format(enum.StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"


def _what_if(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_WHAT_IF, readable=False)


def simulate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE",
            help="YAML or JSON files, folders of them, or - for standard input. "
            "With --replay, also histories of jobs in .csv or .swf files.",
            show_default=False,
            readable=False,
        ),
    ] = None,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="wide lists every pod and node.")
    ] = Format.TABLE,
    seed: Annotated[
        int | None, typer.Option(help="Break ties between nodes the same way on every run.")
    ] = None,
    fail_on_unschedulable: Annotated[
        bool,
        typer.Option(
            "--fail-on-unschedulable",
            help=f"Exit with status {UNSCHEDULABLE_EXIT_STATUS} if a pod or Shoot is not placed, "
            "a workload is not simulated, a drain would block or a Job fails.",
        ),
    ] = False,
    config: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="The scheduler's configuration. Give several to compare them.",
            readable=False,
        ),
    ] = None,
    plugins_dir: PluginsDir = None,
    kubernetes_version: KubernetesVersion = None,
    node_selector: Annotated[
        str | None,
        typer.Option(metavar="SELECTOR", help="Use only these nodes, such as pool=batch."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page with charts.", readable=False),
    ] = None,
    add_nodes: Annotated[
        list[str] | None,
        _what_if("LIKE=COUNT", "Add nodes like this node, or this file's. Repeatable."),
    ] = None,
    remove_nodes: Annotated[
        list[str] | None,
        _what_if("NODES", "Lose nodes outright, by name or selector. Repeatable."),
    ] = None,
    drain: Annotated[
        list[str] | None, _what_if("NODES", "Drain nodes, by name or selector. Repeatable.")
    ] = None,
    add: Annotated[
        list[Path] | None, _what_if("FILE", "Add workloads after the input's. Repeatable.")
    ] = None,
    how_many: Annotated[
        Path | None, _what_if("FILE", "Count how many more of this pod, workload or gang fit.")
    ] = None,
    replay: Annotated[
        bool,
        typer.Option(
            "--replay",
            help="Play arrivals and durations on a virtual clock.",
            rich_help_panel=_WHAT_IF,
        ),
    ] = False,
    until: Annotated[str | None, _what_if("DURATION", "End the replay then, such as 8h.")] = None,
    how_many_nodes: Annotated[
        str | None,
        _what_if("LIKE", "Count the nodes like this node, or this file's, that make all fit."),
    ] = None,
    max_wait: Annotated[
        str | None,
        _what_if("DURATION", "Count them so that jobs wait no longer, such as 2h or p95=10m."),
    ] = None,
) -> None:
    """Place the pods of manifests or a cluster dump on their nodes, with no cluster."""
    from moorage.simulate.run import simulate_files
    from moorage.simulate.whatif.comparison import to_json
    from moorage.simulate.whatif.questions import parse_questions

    if not files and (sys.stdin is None or sys.stdin.isatty()):
        raise UserError("name the files or folders that hold the nodes and pods, or pipe them in")
    if report:
        from moorage.simulate.page.build import check_destination, write_page

        if how_many_nodes and config and len(config) > 1:
            fix = "give one --config, or leave out --report"
            raise UserError(
                f"--report compares runs on the same nodes, not --how-many-nodes; {fix}"
            )
        check_destination(report)
    questions = parse_questions(
        add_nodes=add_nodes or (),
        remove_nodes=remove_nodes or (),
        drain=drain or (),
        add=add or (),
        how_many=how_many,
        replay=replay,
        until=until,
        how_many_nodes=how_many_nodes,
        max_wait=max_wait,
    )
    runs, seed, notes = simulate_files(
        files or [Path("-")],
        config or (),
        node_selector,
        seed,
        plugins_dir,
        version=kubernetes_version,
        questions=questions,
        measured=report is not None,
    )
    for note in notes:
        print(f"moorage: note: {note}", file=sys.stderr)
    if output is Format.JSON:
        typer.echo(to_json(runs, seed))
    else:
        from moorage.simulate.printing import print_runs

        print_runs(runs, seed, complete=output is Format.WIDE)
    if report:
        write_page(report, runs, seed)
    if fail_on_unschedulable and any(run.outcome.falls_short for run in runs):
        raise typer.Exit(UNSCHEDULABLE_EXIT_STATUS)
