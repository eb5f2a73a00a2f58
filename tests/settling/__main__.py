"""`make chaos`: the same as the test, for thousands of seeds."""

from concurrent.futures import ProcessPoolExecutor
from typing import Annotated

import typer

from tests.settling.checks import outcome


def main(
    seeds: Annotated[int, typer.Option(min=1, help="How many.")] = 3000,
    first: Annotated[int, typer.Option(help="With --seeds 1, this repeats one.")] = 0,
) -> None:
    evictions = failures = 0
    chosen = range(first, first + seeds)
    with ProcessPoolExecutor() as pool:
        for seed, result in zip(chosen, pool.map(outcome, chosen, chunksize=20), strict=True):
            if isinstance(result, int):
                evictions += result
            else:
                failures += 1
                print(f"Seed {seed}: {result}", flush=True)
    print(f"{seeds - failures:,} of {seeds:,} clusters settled, after {evictions:,} evictions.")
    raise typer.Exit(bool(failures))


if __name__ == "__main__":
    typer.run(main)
