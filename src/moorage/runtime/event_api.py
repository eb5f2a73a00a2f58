"""Writing an event through events.k8s.io/v1 or core/v1, whichever the role allows."""

import socket
import time
import uuid
from typing import Any, Literal

from moorage.api.meta import Kind, Object, format_micro_time, format_time
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.runtime.correlation import Event
from moorage.runtime.settings import OBJECT_NAME

EventApi = Literal["events.k8s.io/v1", "v1"]

MODERN = Kind("events.k8s.io/v1", "Event", "events", Object)
CORE = Kind("v1", "Event", "events", Object)

_NOTE_BYTES = 1024
_FIELD_BYTES = 128


def truncate(text: str, limit: int) -> str:
    """Cut to `limit` bytes of UTF-8, because the API server rejects a longer field."""
    if len(text) <= limit and text.isascii():
        return text
    encoded = text.encode(errors="replace")
    if len(encoded) <= limit:
        return encoded.decode()
    return encoded[: limit - 4].decode(errors="ignore") + " ..."


class EventWriter:
    def __init__(self, client: Client, api: EventApi) -> None:
        self.kind = MODERN if api == MODERN.api_version else CORE
        self._client = client
        self._host = socket.gethostname()
        self._last_stamp = 0

    async def write(self, event: Event) -> None:
        """Bring the cluster's copy up to date. Safe to repeat after an error."""
        kind = self.kind
        try:
            await self._write(kind, event)
        except (errors.Forbidden, errors.NotFound) as error:
            if errors.namespace_has_gone(error):
                raise
            other = CORE if kind is MODERN else MODERN
            await self._write(other, event)
            self.kind = other

    async def _write(self, kind: Kind[Object], event: Event) -> None:
        namespace = event.regarding.namespace or "default"
        count = event.count
        if event.written_count:
            try:
                await self._client.patch(kind, event.name, _repeats(kind, event), namespace)
            except errors.NotFound:
                event.written_count = 0  # it has expired
        if not event.written_count:
            count = event.count
            event.name = event.name or self._new_name(event.regarding.name)
            body = self._modern(event) if kind is MODERN else self._core(event)
            body["metadata"] = {"name": event.name, "namespace": namespace}
            try:
                await self._client.create(kind, body, namespace)
            except errors.AlreadyExists:
                count = 1  # an earlier try got through, and counted at least this
        event.written_count = count

    def _new_name(self, object_name: str) -> str:
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        name = f"{object_name}.{self._last_stamp:x}"
        return name if OBJECT_NAME.fullmatch(name) else str(uuid.uuid4())

    def _modern(self, event: Event) -> dict[str, Any]:
        body = self._shared(MODERN, event)
        body["eventTime"] = format_micro_time(event.first_at)
        body["reportingController"] = event.controller
        body["regarding"] = event.regarding
        body["note"] = truncate(event.note, _NOTE_BYTES)
        return body | _repeats(MODERN, event) if event.count > 1 else body

    def _core(self, event: Event) -> dict[str, Any]:
        body = self._shared(CORE, event)
        body["firstTimestamp"] = format_time(event.first_at)
        body["reportingComponent"] = event.controller
        body["source"] = {"component": event.controller}
        body["involvedObject"] = event.regarding
        return body | _repeats(CORE, event)

    def _shared(self, kind: Kind[Object], event: Event) -> dict[str, Any]:
        return {
            "apiVersion": kind.api_version,
            "kind": "Event",
            "type": event.type,
            "reason": truncate(event.reason, _FIELD_BYTES),
            "action": truncate(event.action, _FIELD_BYTES),
            "related": event.related,
            "reportingInstance": truncate(f"{event.controller}-{self._host}", _FIELD_BYTES),
        }


def _repeats(kind: Kind[Object], event: Event) -> dict[str, Any]:
    """The fields that change when an event happens again."""
    if kind is MODERN:
        last = format_micro_time(event.last_at)
        return {"series": {"count": event.count, "lastObservedTime": last}}
    return {
        "count": event.count,
        "lastTimestamp": format_time(event.last_at),
        "message": truncate(event.note, _NOTE_BYTES),
    }
