"""A process whose role lets some component do nothing is not ready, and says why."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import structlog

from moorage.api.access import Access, missing_right
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.kube.informer import Informer, Informers
from moorage.runtime.health import Health
from moorage.runtime.serving.reviews import OWN_ACCESS_REVIEW, Reviewer

_POLL_SECONDS = 1.0
_MOST_NAMESPACES = 16
_YES_SECONDS, _NO_SECONDS = 60.0, 5.0  # for which the API server's answers stand

log = structlog.get_logger()


class Rights:
    """The check `rights` of `/readyz`, and its note `kinds`."""

    def __init__(
        self, health: Health, informers: Informers, new_client: Callable[[], Client]
    ) -> None:
        self._informers = informers
        self._new_client = new_client
        self._choices: list[Callable[[], Iterable[Informer[Any]]]] = []
        self._questions: dict[str, Callable[[], Awaitable[bool]]] = {}
        self._refused: dict[str, None] = {}
        health.add("rights", self._obstacle, "readyz", public=True)
        health.add_note("kinds", self._done_without, "readyz")

    def require_any(self, *informers: Informer[Any]) -> None:
        """For dispensable kinds: if the cluster serves any of these, one must be readable."""
        self.require_any_of(lambda: informers)

    def require_any_of(self, informers: Callable[[], Iterable[Informer[Any]]]) -> None:
        """The same, for kinds that are found at run time."""
        self._choices.append(informers)

    def require(self, right: str, is_granted: Callable[[], Awaitable[bool]]) -> None:
        """For a write, such as "create pods/binding". `is_granted` is asked again and again."""
        self._questions[right] = is_granted

    def lacks(self, right: str) -> bool:
        """For one that is required, by the latest answer."""
        return right in self._refused

    async def allows_somewhere(
        self, verbs: Sequence[str], namespaces: Callable[[], Iterable[str]], **target: str
    ) -> bool:
        """Whether any of the verbs is allowed on the `target`, in the words of an access review.

        RoleBindings may give a right in just the `namespaces` that a component serves.
        """

        async def allows_in(namespace: str) -> bool:
            for verb in verbs:
                attributes = {"verb": verb, "namespace": namespace, **target}
                if (await self._reviewer.review({"resourceAttributes": attributes})).allowed:
                    return True
            return False

        if await allows_in(""):
            return True
        for namespace in sorted(set(namespaces()))[:_MOST_NAMESPACES]:
            if await allows_in(namespace):
                return True
        return False

    async def run(self) -> None:
        said = None
        while True:
            for right, is_granted in self._questions.items():
                with suppress(KubeError, TimeoutError):  # the last answer stands
                    if await is_granted():
                        self._refused.pop(right, None)
                    else:
                        self._refused[right] = None
            if (obstacle := self._obstacle()) and obstacle != said:
                log.error("Not ready", why=obstacle, fix="grant what `moorage doctor` prints")
            said = obstacle
            await asyncio.sleep(_POLL_SECONDS)

    @cached_property
    def _reviewer(self) -> Reviewer:
        return Reviewer(self._new_client(), OWN_ACCESS_REVIEW, _YES_SECONDS, _NO_SECONDS)

    def _obstacle(self) -> str | None:
        needed = [each for each in self._informers.all() if not each.is_dispensable]
        for choice in (list(informers()) for informers in self._choices):
            if all(each.access is not Access.READABLE for each in choice):
                needed += choice
        kinds = [each.kind for each in needed if each.access is Access.FORBIDDEN]
        lacking = [missing_right(kinds)] if kinds else []
        lacking += [f"the right to {right}" for right in self._refused]
        return f"it lacks {' and '.join(lacking)}" if lacking else None

    def _done_without(self) -> str | None:
        informers = (each for each in self._informers.all() if each.is_dispensable)
        kinds = [each.kind for each in informers if each.access is Access.FORBIDDEN]
        return f"lacks {missing_right(kinds)}" if kinds else None
