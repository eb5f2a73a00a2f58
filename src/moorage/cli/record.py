"""`moorage record`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.options import Config, Context, Kubeconfig, PluginsDir
from moorage.cli.snapshot import (
    KeepAnnotation,
    Target,
    connect,
    note_forbidden,
    settings_to_read_for,
)
from moorage.errors import UserError

if TYPE_CHECKING:
    from moorage.snapshot.recording.format import Recording
    from moorage.snapshot.recording.recorder import Summary


def record(
    file: Target,
    period: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="How long. Ctrl-C ends it sooner.")
    ] = "24h",
    keep_annotation: KeepAnnotation = None,
    config: Config = None,
    plugins_dir: PluginsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Save when a cluster's pods arrive and end, for simulate --replay. It only reads."""
    import asyncio
    import signal

    from moorage.api.duration import seconds
    from moorage.runtime import logs
    from moorage.snapshot.recording import recorder
    from moorage.snapshot.recording.draft import Draft
    from moorage.snapshot.take import client_for

    try:
        length = seconds(period.strip(), "--for")
    except ValueError as error:
        raise UserError(str(error)) from None
    if not length:
        raise UserError("--for: is zero; give a period such as 24h, or take a snapshot")
    settings = settings_to_read_for(config, plugins_dir).scheduler
    connection = connect(kubeconfig, context)
    logs.keep_only_warnings()

    async def run(write: Callable[[bytes], None], place: object) -> "Summary":
        def on_start(heading: "Recording") -> None:
            note_forbidden(heading)
            if kinds := ", ".join(heading.unwatched):
                _say(f"note: kept only as they are now, as you may not watch them: {kinds}")
            _say(f"recording to {place} for {period}; Ctrl-C ends it sooner")

        stop, kept = asyncio.Event(), keep_annotation or ()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with client_for(connection) as client:
            return await recorder.record(
                client, settings, length, write, stop, keep_annotations=kept, on_start=on_start
            )

    if file == Path("-"):
        summary = asyncio.run(run(lambda lines: typer.echo(lines, nl=False), "standard output"))
    else:
        with Draft(file) as draft:
            summary = asyncio.run(run(draft.append, draft.path))
            draft.finish()
    _report(summary, "FILE" if file == Path("-") else str(file))


def _report(summary: "Summary", file: str) -> None:
    import shlex

    from moorage.files.wording import counted, duration

    if summary.is_full:
        _say("note: ended early, as a recording holds no more; go on in another file")
    if summary.unseen:
        _say(f"note: pods could not be watched for {duration(summary.unseen)}")
    at_start = f"{counted(summary.pods_at_start, 'pod')} at the start"
    later = f"{counted(summary.arrivals, 'arrival')} and {counted(summary.ends, 'end')}"
    _say(f"recorded {duration(summary.seconds)}: {at_start}, then {later}")
    _say(f"replay it with: moorage simulate {shlex.quote(file)} --replay")


def _say(text: str) -> None:
    print(f"moorage: {text}", file=sys.stderr, flush=True)
