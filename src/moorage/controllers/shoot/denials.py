"""Bindings that the API server has refused: what each was about, and which Seed to ask again."""

import re
from collections.abc import Collection
from typing import NamedTuple

from moorage.kube.errors import ApiError, Forbidden, KubeError
from moorage.runtime.event_api import truncate

# What admission reads, such as a policy, can change unseen, so no denial stands for good.
STALE_SECONDS = 600.0

_REASON_BYTES = 512
_NOT_DENIALS = (401, 404, 409, 429)
_WORD = re.compile(r"[\w-]+(?:[./][\w-]+)*")


class Denial(NamedTuple):
    reason: str
    is_about_seed: bool
    at: float


def denial_of(error: KubeError, shoot: str, seed: str, now: float) -> Denial | None:
    """If admission or validation refused the binding, so that another Seed might be accepted."""
    if not isinstance(error, ApiError) or error.code in _NOT_DENIALS:
        return None
    if isinstance(error, Forbidden) and error.is_of_role:
        return None
    is_about_seed = _is_about_seed(error.message, shoot, seed)
    if error.code >= 500 and not is_about_seed:  # it is, when admission cannot find the Seed
        return None
    reason = truncate(f"the binding was refused: {error.message or error}", _REASON_BYTES)
    return Denial(reason, is_about_seed, now)


def _is_about_seed(message: str, shoot: str, seed: str) -> bool:
    """Only the text can say so. Ranges count, since a Seed gives those that a Shoot lacks."""
    return any(
        word in (seed, "seed", "Seed") or word.startswith("spec.networking.")
        for word in _WORD.findall(message.replace(f'"{shoot}" is ', "", 1))
    )


class Denials:
    def __init__(self) -> None:
        self._by_shoot: dict[str, dict[str, Denial]] = {}  # then by Seed, oldest first

    def add(self, key: str, seed: str, denial: Denial) -> bool:
        """Say if it is the Seed's first."""
        denials = self._by_shoot.setdefault(key, {})
        is_first = denials.pop(seed, None) is None
        denials[seed] = denial
        return is_first

    def reasons(self, key: str, *, only_about_seeds: bool = False) -> dict[str, str]:
        return {
            seed: denial.reason
            for seed, denial in self._by_shoot.get(key, {}).items()
            if denial.is_about_seed or not only_about_seeds
        }

    def oldest(self, key: str, among: Collection[str], before: float) -> str | None:
        denials = self._by_shoot.get(key, {}).items()
        return next((seed for seed, each in denials if seed in among and each.at <= before), None)

    def forget_shoot(self, key: str) -> None:
        self._by_shoot.pop(key, None)

    def forget_seed(self, seed: str) -> list[str]:
        """Return the Shoots that it had denied."""
        return [key for key, denials in self._by_shoot.items() if denials.pop(seed, None)]

    def clear(self) -> None:
        self._by_shoot.clear()
