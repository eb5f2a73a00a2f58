"""For `moorage explain`: finds the leader, and asks it with the user's own credentials."""

import asyncio
import ipaddress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from moorage import __version__
from moorage.api.meta import Kind, Model, Object
from moorage.errors import UserError
from moorage.explain.model import FORMAT, Explanation
from moorage.explain.subject import Subject
from moorage.kube import errors
from moorage.kube.client import Client
from moorage.kube.connection import Connection
from moorage.kube.tls import build_context, read_pem
from moorage.runtime.election import LEASE
from moorage.runtime.settings import OBJECT_NAME, LeaderElectionSettings, ServingSettings
from moorage.scheduler.explaining.route import PATH

_USUAL_PORT = 10259
_TIMEOUT_SECONDS = 10.0
_AGENT = f"moorage/v{__version__}"


class _Address(Model, frozen=True):
    pod_ip: str = msgspec.field(default="", name="podIP")


class _AddressedPod(Object, frozen=True):
    status: _Address = _Address()


_ADDRESSED_POD = Kind("v1", "Pod", "pods", _AddressedPod)


class NoAnswer(Exception):
    """Says why the leader gave none."""


@dataclass(frozen=True)
class Leader:
    """What the user has said about it. Raises `UserError`."""

    url: str = ""
    ca: Path | None = None
    server_name: str = ""
    insecure: bool = False

    def __post_init__(self) -> None:
        if self.url and not _is_plain_https(self.url):
            raise UserError("--leader: write it like https://127.0.0.1:10259")
        if self.insecure and (self.ca or not self.url):
            raise UserError("--leader-insecure needs --leader, and no --leader-ca")
        try:
            if self.ca:
                build_context(read_pem(self.ca), None, None)
        except errors.CredentialError as error:
            raise UserError(f"--leader-ca: {error}; name a file of PEM certificates") from None


async def ask_leader(
    cluster: Connection,
    leader: Leader,
    subject: Subject,
    election: LeaderElectionSettings,
    serving: ServingSettings,
) -> Explanation:
    """Raises `NoAnswer`."""
    url = leader.url.rstrip("/") or await _discover(cluster, leader, election, serving)
    connection = replace(
        cluster,
        server=url,
        ca=leader.ca or cluster.ca,
        insecure=leader.insecure,
        tls_server_name=leader.server_name,
        basic_auth="",
        impersonation=(),
    )
    query = {"podGroup" if subject.is_gang else "pod": subject.key}
    try:
        async with Client(connection, user_agent=_AGENT, timeout=_TIMEOUT_SECONDS) as client:
            async with asyncio.timeout(3 * _TIMEOUT_SECONDS):
                body = await client.request("GET", PATH, params=query)
        found = msgspec.json.decode(body, type=Explanation)
    except errors.TlsError as error:
        raise NoAnswer(f"{url} is not trusted ({error}); check --leader-ca") from None
    except (errors.KubeError, TimeoutError) as error:
        raise NoAnswer(f"{url} gave no explanation: {str(error) or 'timed out'}") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        found = None
    if found is None or found.format != FORMAT:
        raise NoAnswer(f"{url} answered in a format that this moorage does not read")
    return found


async def _discover(
    cluster: Connection, leader: Leader, election: LeaderElectionSettings, serving: ServingSettings
) -> str:
    namespace, title = election.lease_namespace, election.lease
    async with Client(cluster, user_agent=_AGENT, timeout=_TIMEOUT_SECONDS) as client:
        try:
            lease = await client.get(LEASE, election.lease_name, namespace)
        except errors.NotFound:
            raise NoAnswer(f"there is no Lease {title}, and --leader is not given") from None
        except errors.KubeError as error:
            raise NoAnswer(f"the Lease {title} cannot be read: {error}") from None
        host = lease.holder.partition("_")[0].lower()
        if not OBJECT_NAME.fullmatch(host):
            raise NoAnswer(f"the Lease {title} names no leader")
        # Whoever may write the Lease chooses the address, and the cluster's CA signs for any node.
        if leader.ca is None:
            raise NoAnswer(f"the leader is {host}, and asking it needs --leader-ca or --leader")
        try:
            pod = await client.get(_ADDRESSED_POD, host, namespace)
            address = ipaddress.ip_address(pod.status.pod_ip)
            host = f"[{address}]" if address.version == 6 else str(address)
        except (errors.KubeError, ValueError):
            pass  # it is a machine's name
    ports = (
        each.port
        for each in serving.listeners
        if each.access == "authorized" and "configz" in each.endpoints
    )
    return f"https://{host}:{next(ports, _USUAL_PORT)}"


def _is_plain_https(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_more = parts.username or parts.path.strip("/") or parts.query or parts.fragment
        is_address = bool(parts.hostname) and parts.port != 0 and url.isascii() and " " not in url
    except ValueError:
        return False
    return url.startswith("https://") and is_address and not has_more
