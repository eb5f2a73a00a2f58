"""Writing a Shoot's Seed, through the binding subresource where the server has one."""

from typing import Any

import msgspec

from moorage.api.gardener.shoot import SHOOT, ShootSummary
from moorage.controllers.shoot.reading import read
from moorage.kube.client import Client
from moorage.kube.discovery import is_served
from moorage.kube.errors import ApiError, Forbidden, NotFound
from moorage.kube.updates import update_or_patch

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def with_seed(document: bytes, seed: str) -> dict[str, Any]:
    """The whole Shoot, with every other field as it was read, its version included."""
    fields = _decode_fields(document)
    spec = {**_decode_fields(fields["spec"]), "seedName": seed}
    header = {"apiVersion": SHOOT.api_version, "kind": SHOOT.name}
    return {**header, **fields, "metadata": msgspec.json.decode(fields["metadata"]), "spec": spec}


class Binder:
    def __init__(self, client: Client) -> None:
        self.in_flight = 0
        self._client = client
        self._subresource: str | None = None

    async def bind(self, document: bytes, seed: str) -> None:
        """Raise `Conflict` if the Shoot has changed at all, so no other choice is overwritten."""
        self.in_flight += 1
        try:
            stored = read(await self._send(with_seed(document, seed)), ShootSummary)
        finally:
            self.in_flight -= 1
        if isinstance(stored, ShootSummary) and not stored.spec.seed_name:
            raise ApiError(422, "Invalid", "spec.seedName was dropped; check admission webhooks")

    async def subresource(self, *, afresh: bool = False) -> str:
        if afresh or self._subresource is None:
            self._subresource = "binding" if await is_served(self._client, SHOOT, "binding") else ""
        return self._subresource

    async def _send(self, body: dict[str, Any]) -> bytes:
        used = await self.subresource()
        try:
            return await update_or_patch(self._client, SHOOT, body, used)
        except (Forbidden, NotFound) as error:
            # An upgrade of Gardener adds the subresource, and then refuses the plain update.
            if error.may_have_committed or (now := await self.subresource(afresh=True)) == used:
                raise
        return await update_or_patch(self._client, SHOOT, body, now)
