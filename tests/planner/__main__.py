"""`make exact`: the same as the test, for thousands of seeds."""

from pathlib import Path
from typing import Annotated

import typer

from moorage.files.writer import dump_yaml, dump_yaml_documents
from tests.planner.cluster import Cluster
from tests.planner.generator import scenario
from tests.planner.judge import verdict_on
from tests.planner.show import describe
from tests.planner.totals import Totals


def main(
    seeds: Annotated[int, typer.Option(min=1, help="How many.")] = 2000,
    first: Annotated[int, typer.Option(help="The first of them.")] = 0,
    show: Annotated[
        int | None, typer.Option(metavar="SEED", help="Print one cluster, with both plans.")
    ] = None,
    dump: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each cluster that has a fault, or is shown."),
    ] = None,
) -> None:
    totals = Totals()
    for seed in range(first, first + seeds) if show is None else [show]:
        verdict = totals.add(seed)
        if dump and (verdict is None or verdict.fault or show is not None):
            _dump(seed, dump / str(seed))
    if show is None:
        print(*totals.report(), sep="\n")
    else:
        made = scenario(show)
        print(*made.tags)
        print(*describe(Cluster(made.manifests), verdict_on(made, show)), sep="\n")
    raise typer.Exit(not totals.passed)


def _dump(seed, folder):
    """In the form that `moorage simulate` and `moorage explain` take."""
    made = scenario(seed)
    scheduler = {key: value for key, value in made.settings.items() if key != "version"}
    configuration = {"apiVersion": "moorage/v1", "kind": "Configuration", "scheduler": scheduler}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "moorage.yaml").write_text(dump_yaml(configuration))
    (folder / "cluster.yaml").write_text(dump_yaml_documents(made.manifests))


if __name__ == "__main__":
    typer.run(main)
