"""Why a Shoot gets no Seed."""

from collections.abc import Mapping


class Refusal(Exception):
    """Its text is the same for the same objects, so a retry has nothing new to write."""

    def __init__(
        self,
        cause: str,
        full_seeds: frozenset[str] = frozenset(),
        denied_seeds: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__(cause)
        self.full_seeds = full_seeds  # those that would do if they had room
        self.denied_seeds = denied_seeds  # those that would do if the API server agreed


def by_seed(reasons: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{name} => {reasons[name]}" for name in sorted(reasons)) + "}"
