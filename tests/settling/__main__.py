"""`make chaos`: the same as the test, for thousands of seeds."""

import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from moorage.files.writer import dump_yaml, dump_yaml_documents
from tests.settling import checks, families
from tests.settling.cluster import Cluster
from tests.settling.families import BASIC
from tests.settling.queues import checks as queue_checks
from tests.settling.queues.families import FAMILIES as QUEUES
from tests.settling.streams import checks as stream_checks
from tests.settling.streams.families import FAMILIES as STREAMS

FAMILIES = (*families.FAMILIES, *QUEUES, *STREAMS)


def main(
    seeds: Annotated[int, typer.Option(min=1, help="How many.")] = 3000,
    first: Annotated[int, typer.Option(help="With --seeds 1, this repeats one.")] = 0,
    family: Annotated[
        str | None,
        typer.Option(help=f"One of {', '.join(FAMILIES)}. Else {BASIC}, and a tenth of the rest."),
    ] = None,
    dump: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Play the first seed alone, and write how it ended."),
    ] = None,
) -> None:
    if family not in (None, *FAMILIES):
        raise typer.BadParameter(f"--family is one of {', '.join(FAMILIES)}")
    if dump:
        _dump(family or BASIC, first, dump)
        return
    counts = {family: seeds} if family else dict.fromkeys(FAMILIES, seeds // 10) | {BASIC: seeds}
    failures = [_play(name, range(first, first + count)) for name, count in counts.items() if count]
    raise typer.Exit(any(failures))


def _game(family, seed):
    """A cluster, and the function that plays and judges it."""
    if family in QUEUES:
        return queue_checks.cluster_for(family, seed), queue_checks.check
    if family in STREAMS:
        return stream_checks.cluster_for(family, seed), stream_checks.check
    return Cluster(families.scenario(family, seed), seed), checks.check


def _outcome(family, seed):
    """How often pods were evicted, or else what went wrong."""
    try:
        cluster, check = _game(family, seed)
        check(cluster)
    except AssertionError as error:
        return str(error)
    except Exception:
        return traceback.format_exc()
    return len(cluster.evictions)


def _play(family, seeds):
    evictions = failures = 0
    with ProcessPoolExecutor() as pool:
        results = pool.map(_outcome, [family] * len(seeds), seeds, chunksize=20)
        for seed, result in zip(seeds, results, strict=True):
            if isinstance(result, int):
                evictions += result
            else:
                failures += 1
                print(f"{family}, seed {seed}: {result}", flush=True)
    passed = f"{len(seeds) - failures:,} of {len(seeds):,}"
    print(f"{family}: {passed} clusters settled, after {evictions:,} evictions.", flush=True)
    return failures


def _dump(family, seed, folder):
    """In the form that `moorage simulate` and `moorage explain` take."""
    cluster, check = _game(family, seed)
    try:
        check(cluster)
    except AssertionError as error:
        print(f"At {cluster.now:.1f}s: {error}")
    for key, message in cluster.refusals().items():
        print(f"{key}: {message}")
    kind = {"apiVersion": "moorage/v1", "kind": "Configuration"}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "moorage.yaml").write_text(dump_yaml(kind | {"scheduler": cluster.settings}))
    (folder / "cluster.yaml").write_text(dump_yaml_documents(list(cluster.manifests.values())))
    print(f"Wrote cluster.yaml and moorage.yaml in {folder}")


if __name__ == "__main__":
    typer.run(main)
