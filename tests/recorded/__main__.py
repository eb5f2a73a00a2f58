"""Rewrite the record, or write out each scenario, to compare two checkouts with `diff -r`."""

from pathlib import Path
from typing import Annotated

import typer

from tests.recorded import record
from tests.recorded.scenarios import scenarios


def main(
    write: Annotated[bool, typer.Option("--write", help="Rewrite the whole record.")] = False,
    dump: Annotated[Path | None, typer.Option(metavar="DIR", help="A file a scenario.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="With --dump: of each kind.")] = record.SEEDS,
    only: Annotated[str, typer.Option(metavar="PREFIX", help="With --dump: by name.")] = "",
) -> None:
    if write == (dump is not None):
        raise typer.BadParameter("give either --write or --dump")
    if write:
        recorded = scenarios(record.SEEDS).items()
        record.write({name: record.digest(record.text_of(each)) for name, each in recorded})
        return
    chosen = {name: each for name, each in scenarios(seeds).items() if name.startswith(only)}
    if not chosen:
        raise typer.BadParameter(f"no name starts with {only}; {record.RECORD.name} lists them")
    for name, scenario in chosen.items():
        file = dump / f"{name}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(record.text_of(scenario))


if __name__ == "__main__":
    typer.run(main)
